"""What a reader is asked, and the set of annotations that it gives."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList, Facts, Header, Kind, json_digest
from tmseg.core.planes import Plane
from tmseg.core.records import VOID, Record, Source, required
from tmseg.io.annotations.drawing import Drawing, Frame
from tmseg.io.annotations.numbering import Numbering
from tmseg.io.images.sources import Images
from tmseg.io.keys.listing import IMAGE_SUFFIXES, check_key, key_of, normal, walk
from tmseg.io.keys.pairing import Pairing
from tmseg.io.output.folder_index import INDEX, read_index


class Request(NamedTuple):
    """The arguments of `open_annotations`."""

    path: Path
    names: ClassList | None
    images: Source | None
    recursive: bool
    pairing: Pairing
    class_property: str | None
    truth: Callable[[], Source] | None

    def sized(self) -> Source | None:
        """Records of the images' sizes, for the formats that hold none."""
        return self.images or (self.truth() if self.truth else None)


class Entry(NamedTuple):
    """One image's annotations. `fetch` does the I/O and gives a picklable call."""

    file: Path
    fetch: Callable[[], Callable[[], Drawing]]


@dataclass(frozen=True)
class AnnotationSet:
    """Each image's shapes by key, drawn on demand."""

    numbering: Numbering
    entries: dict[str, Entry]
    has_objects: bool = True
    images: Source | None = None  # Those that the sizes come from.
    undrawn: frozenset[str] = field(default_factory=frozenset)  # A stack's planes with no shape.

    @property
    def classes(self) -> ClassList:
        return self.numbering.classes

    @property
    def void_names(self) -> tuple[str, ...]:
        return self.numbering.void_names

    @property
    def arbitrary_ids(self) -> bool:
        return self.numbering.is_arbitrary

    @property
    def keys(self) -> list[str]:
        return list(self.entries)

    @property
    def files(self) -> dict[str, Path]:
        return {key: entry.file for key, entry in self.entries.items()}

    def fetch(self, key: str) -> Callable[[], np.ndarray]:
        return partial(_labels, self.source("").fetch(key))

    def source(self, name: str, void: int | None = None) -> Source:
        """The shapes as records of labels, and of objects if they tell those apart."""
        images = self.images
        planes = {k: p for k, p in images.planes.items() if k in self.entries} if images else {}
        image_keys = set(images.keys if images else ())

        def read(key: str) -> Callable[[], Record]:
            draw = self.entries[key].fetch()
            return partial(_record, key, draw, self.has_objects, planes.get(key), void)

        def stamp(key: str) -> str:
            status = self.entries[key].file.stat()
            image = images.stamp(key) if images and key in image_keys else None
            return json_digest([status.st_size, status.st_mtime_ns, image, void])

        facts = Facts(
            arbitrary_ids=self.numbering.is_arbitrary or None, objects=self.has_objects or None
        )
        classes = tuple(each for each in self.classes if each.id != void)
        header = Header(Kind.LABELS, shared_ids=True, facts=facts, classes=classes)
        source = Source(name, header, self.keys, read, files=self.files, stamp=stamp, planes=planes)
        return replace(source, in_tiff=images.in_tiff) if images else source


def _labels(load: Callable[[], Record]) -> np.ndarray:
    return load().arrays["labels"]


def _record(
    key: str, draw: Callable[[], Drawing], has_objects: bool, plane: Plane | None, void: int | None
) -> Record:
    record = draw().record(key, has_objects, plane)
    if void is not None:
        record.arrays["labels"][record.arrays["labels"] == void] = VOID
    return record


def files_in(request: Request, suffixes: Collection[str]) -> dict[str, Path]:
    """The file, or those in the folder, by their paths less the extension."""
    path = request.path
    if not path.is_dir():
        is_one = path.suffix.lower() in suffixes and path.is_file()
        return {key_of(Path(path.name)): path} if is_one else {}
    exported = any("/" in key for key in (read_index(path) or {}).get("keys", ()))
    files = walk(path, suffixes, request.recursive or exported)
    return {key_of(file.relative_to(path)): file for file in files if file.name != INDEX}


def by_key(entries: Mapping[str, Entry], request: Request) -> dict[str, Entry]:
    """From entries by the image's path. Folders that all of them lie in are not in the keys."""
    if not entries:
        raise DataError(f"{request.path}: it lists no image")
    keys = keys_by_path(entries, request.images.keys if request.images else [], request)
    return {keys[path]: entries[path] for path in sorted(keys, key=keys.__getitem__)}


def frame_in(source: Source, key: str) -> Frame:
    """An image's header tells it. Labels must be read."""
    if isinstance(source, Images):
        return Frame((image := source.opened[key][0]).size, image.calibration)
    record = required(source.load, key)
    return Frame(record.geometry.size, record.calibration)


def image_path(name: str) -> str:
    """An image's name in an annotation file, less its extension and any way out of a folder."""
    path = PurePosixPath(normal(name).replace("\\", "/").rpartition("../")[2].lstrip("/"))
    return str(path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path)


def keys_by_path(paths: Iterable[str], wanted: Sequence[str], request: Request) -> dict[str, str]:
    """Each path's key: that of the image whose key ends it or which it ends, or else its own."""
    paths = list(paths)
    common = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    own = {path: path.removeprefix(f"{common}/") for path in paths}
    by_name = defaultdict(list)
    for path in paths:
        by_name[posixpath.basename(path)].append(path)
    exact = own.keys() & set(wanted)

    def fitting(stem: str) -> list[str]:
        alike = (path for path in by_name.get(posixpath.basename(stem), []) if path not in exact)
        return [p for p in alike if f"/{p}".endswith(f"/{stem}") or stem.endswith(f"/{p}")]

    paired: dict[str, str] = {}
    for key in wanted:
        candidates = map(fitting, request.pairing.stems(key))
        found = [key] if key in exact else next(filter(None, candidates), [])
        if len(found) > 1:
            raise DataError(
                f"{request.path}: both {found[0]} and {found[1]} could be the image '{key}'; "
                "name their parent folder with --recursive, or keep only one"
            )
        if found and paired.setdefault(found[0], key) != key:
            raise DataError(
                f"{request.path}: {found[0]} could be the image '{paired[found[0]]}' or '{key}'"
            )
    taken = set(wanted)
    rest = {path: path if key in taken else key for path, key in own.items()}
    return {path: check_key(key, request.path) for path, key in (rest | paired).items()}
