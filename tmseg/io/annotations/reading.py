"""What a reader is asked, and the set of annotations that it gives."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList, Header, HeaderFacts, Kind, json_digest
from tmseg.core.planes import Plane
from tmseg.core.records import Record, Source, required
from tmseg.io.annotations.drawing import Drawing, Frame
from tmseg.io.annotations.numbering import Numbering
from tmseg.io.images.sources import Images
from tmseg.io.keys.listing import IMAGE_SUFFIXES, key_of, normal, walk
from tmseg.io.keys.matching import Pairing, keys_by_path
from tmseg.io.output.folder_index import INDEX, read_index


class AnnotationRequest(NamedTuple):
    """The annotations to open, and what is known of them."""

    path: Path
    names: ClassList | None  # Gives the ids of the classes that it lists.
    # A record of each image's size, under the key that its annotations are to have, or under that
    # key and a `suffix`. Predictions that are being scored can take both from the `truth` instead.
    images: Source | None
    truth: Callable[[], Source] | None = None
    suffix: str | None = None
    recursive: bool = False
    class_property: str | None = None
    qupath_regions: str | None = None

    def keys_of(self, paths: Iterable[str], keys: Collection[str]) -> dict[str, str]:
        """The key of each image's path: one of `keys`, or else its own."""
        return keys_by_path(paths, keys, Pairing(self.suffix), self.path)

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
    undrawn: frozenset[str] = frozenset()  # A stack's planes with no shape.
    numbers_bodies: bool = False  # Whether shapes in different planes say that they are one object.

    @property
    def keys(self) -> list[str]:
        return list(self.entries)

    def source(self, name: str) -> Source:
        """The shapes as records of labels, and of objects if they tell those apart."""
        images = self.images or Source(name, Header(Kind.IMAGES))
        planes = {key: plane for key, plane in images.planes.items() if key in self.entries}
        files, image_keys = {key: each.file for key, each in self.entries.items()}, set(images.keys)

        def read(key: str) -> tuple[str, Callable[[], Drawing], Plane | None]:
            return key, self.entries[key].fetch(), planes.get(key)

        def stamp(key: str) -> str:
            status, image = files[key].stat(), key in image_keys and images.stamp(key)
            return json_digest([status.st_size, status.st_mtime_ns, image])

        facts = HeaderFacts(
            arbitrary_ids=self.numbering.is_arbitrary or None, objects=self.has_objects or None
        )
        header = Header(Kind.LABELS, shared_ids=True, facts=facts, classes=self.numbering.classes)
        source = Source(name, header, self.keys, read, files=files, stamp=stamp, planes=planes)
        decode = partial(_record, self.has_objects)
        in_tiff, too_large = images.in_tiff & files.keys(), images.too_large & files.keys()
        return replace(source, decode=decode, in_tiff=in_tiff, too_large=too_large)


def _record(objects: bool, data: tuple[str, Callable[[], Drawing], Plane | None]) -> Record:
    key, draw, plane = data
    return draw().record(key, objects, plane)


def files_in(request: AnnotationRequest, suffixes: Collection[str]) -> dict[str, Path]:
    """The file, or those in the folder, by their paths less the extension."""
    path = request.path
    if not path.is_dir():
        is_one = path.suffix.lower() in suffixes and path.is_file()
        return {key_of(Path(path.name)): path} if is_one else {}
    exported = any("/" in key for key in (read_index(path) or {}).get("keys", ()))
    files = walk(path, suffixes, request.recursive or exported)
    return {key_of(file.relative_to(path)): file for file in files if file.name != INDEX}


def by_key(entries: Mapping[str, Entry], request: AnnotationRequest) -> dict[str, Entry]:
    """From entries by the image's path. Folders that all of them lie in are not in the keys."""
    if not entries:
        raise DataError(f"{request.path}: it lists no image")
    keys = request.keys_of(entries, request.images.keys if request.images else [])
    return {keys[path]: entries[path] for path in sorted(keys, key=keys.__getitem__)}


def frame_in(source: Source, key: str) -> Frame:
    """An image's frame, which its header tells. Labels must be read for theirs."""
    if isinstance(source, Images):
        image = source.opened[key][0]
        channels = 1 if image.is_colour else image.stored_bands
        return Frame(image.size, image.calibration, image.orientation, channels)
    record = required(source.load, key)
    return Frame(record.geometry.size, record.calibration, record.notes.get("orientation", 1))


def image_path(name: str) -> str:
    """An image's name in an annotation file, less its extension and any way out of a folder."""
    path = PurePosixPath(normal(name).replace("\\", "/").rpartition("../")[2].lstrip("/"))
    return str(path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path)
