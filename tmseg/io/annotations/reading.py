"""What the readers share: keys, class ids, limits, and errors that name the entry."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError, TmsegError
from tmseg.core.geometry import Geometry
from tmseg.core.header import ClassList, Facts, Header, Kind, LabelClass, bytes_digest
from tmseg.core.records import VOID, Record, Source
from tmseg.core.settings.images import MAX_PIXELS
from tmseg.io.artifacts.schema import parse_classes
from tmseg.io.keys.listing import IMAGE_SUFFIXES, check_key, normal, read_text
from tmseg.io.keys.pairing import Pairing
from tmseg.io.masks.class_lists import MAX_ID, canonical, is_void, real_classes
from tmseg.io.output.folder_index import read_index

BACKGROUND = "background"
MAX_FILE_BYTES = 512 * 2**20
MAX_SHAPES = 100_000  # In one image.
_LEAST_REACH = 1000

Size = tuple[int, int]
Drawing = Callable[[], np.ndarray]


class Request(NamedTuple):
    """The arguments of `open_annotations`."""

    path: Path
    names: ClassList | None
    images: Source | None
    recursive: bool
    pairing: Pairing


class Entry(NamedTuple):
    """One image's annotations. `fetch` does the I/O and gives a picklable call that draws them."""

    file: Path
    fetch: Callable[[], Drawing]


@dataclass(frozen=True)
class AnnotationSet:
    """Each image's shapes by key, drawn on demand as an int32 map of class ids and VOID."""

    classes: ClassList
    entries: dict[str, Entry]
    void_names: tuple[str, ...] = ()  # The names in the files that mean no label.
    arbitrary_ids: bool = False

    @classmethod
    def of(
        cls, numbering: "Numbering", entries: Mapping[str, Entry], request: Request
    ) -> "AnnotationSet":
        """From entries by the image's path. Folders that all of them lie in are not in the keys."""
        if not entries:
            raise DataError(f"{request.path}: it lists no image")
        keys = keys_by_path(entries, request)
        by_key = {keys[path]: entries[path] for path in sorted(keys, key=keys.__getitem__)}
        return cls(numbering.classes, by_key, numbering.void_names, numbering.is_arbitrary)

    @property
    def keys(self) -> list[str]:
        return list(self.entries)

    @property
    def files(self) -> dict[str, Path]:
        return {key: entry.file for key, entry in self.entries.items()}

    def fetch(self, key: str) -> Drawing:
        return self.entries[key].fetch()

    def source(self, name: str, void: int | None = None) -> Source:
        """The maps as labels, with the class whose id is `void` unlabelled."""
        classes = tuple(each for each in self.classes if each.id != void)

        def read(key: str) -> Callable[[], Record]:
            return partial(_record, key, self.fetch(key), void)

        def stamp(key: str) -> str:
            status = self.entries[key].file.stat()
            return bytes_digest(f"{status.st_size} {status.st_mtime_ns} {void}".encode())

        facts = Facts(arbitrary_ids=self.arbitrary_ids or None)
        header = Header(Kind.LABELS, shared_ids=True, facts=facts, classes=classes)
        return Source(name, header, self.keys, read, files=self.files, stamp=stamp)


def _record(key: str, draw: Drawing, void: int | None) -> Record:
    labels = draw()
    if void is not None:
        labels[labels == void] = VOID
    return Record(key, Kind.LABELS, Geometry.plain(labels.shape), {"labels": labels})


def image_path(name: str) -> str:
    """An image's name in an annotation file, less its extension and any way out of a folder."""
    path = PurePosixPath(normal(name).replace("\\", "/").rpartition("../")[2].lstrip("/"))
    return str(path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path)


def keys_by_path(paths: Iterable[str], request: Request) -> dict[str, str]:
    """Each path's key: that of the image whose key ends it or which it ends, or else its own."""
    paths = list(paths)
    common = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    own = {path: path.removeprefix(f"{common}/") for path in paths}
    by_name = defaultdict(list)
    for path in paths:
        by_name[posixpath.basename(path)].append(path)
    wanted = request.images.keys if request.images else []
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


class Numbering:
    """Gives each class name an id. The ids and colours in a list come before the file's own."""

    def __init__(self, found: Iterable[tuple[str, int | None]], listed: ClassList | None) -> None:
        wishes: dict[str, int | None] = {}
        for name, id_ in found:
            wishes.setdefault(_plain(name), id_)
        self.void_names = tuple(filter(is_void, wishes))
        wishes = {name: id_ for name, id_ in wishes.items() if not is_void(name)}
        known = {_plain(each.name): each for each in real_classes(listed or ())}
        if known.keys().isdisjoint(wishes.keys() - {BACKGROUND} or known):
            listed, known = None, {}  # The list is about other files.
        self.unlisted = [name for name in wishes if known and name not in {*known, BACKGROUND}]
        taken = {each.id for each in listed or ()}
        wishes[BACKGROUND] = wishes.get(BACKGROUND) or 0
        for name, id_ in wishes.items():
            if name not in known and id_ is not None and id_ not in taken:
                known[name] = LabelClass(id_, name)
                taken.add(id_)
        rest = [name for name in wishes if name not in known]
        self.is_arbitrary = len(set(rest) - {BACKGROUND}) > 1
        for id_, name in enumerate(rest, max(taken) + 1):
            known[name] = LabelClass(id_, name)
        self._ids = {name: each.id for name, each in known.items()}
        self.classes = tuple(sorted(each._replace(name=name) for name, each in known.items()))

    def __getitem__(self, name: str) -> int:
        return VOID if is_void(_plain(name)) else self._ids[_plain(name)]


def _plain(name: str) -> str:
    return canonical(normal(name.strip()))


def exported_classes(folder: Path) -> ClassList | None:
    """The ids and colours that the classes had, if tmseg wrote the folder."""
    with entry(folder, "its index"):
        return parse_classes((read_index(folder) or {}).get("classes"))


def limited_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise DataError(f"{path}: over the limit of {MAX_FILE_BYTES >> 20} MB; split the file")
    return read_text(path)


def parse_json(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: not valid JSON: {error}") from error


@contextmanager
def entry(file: object, what: str) -> Iterator[None]:
    """Turn whatever a malformed entry raises into an error that names it."""
    try:
        yield
    except TmsegError:
        raise
    except KeyError as error:
        raise DataError(f"{file}: {what} lacks {error}") from error
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise DataError(f"{file}: {what} is malformed: {error}") from error
    except ValueError as error:
        raise DataError(f"{file}: {what}: {error}") from error


def whole_number(value: Any, what: str, low: int = 0, high: int = MAX_ID) -> int:
    """Tools that go through spreadsheets or XML write 3 as 3.0 or "3"."""
    try:
        if low <= float(value) <= high and float(value).is_integer():
            return int(float(value))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{what} must be a whole number from {low} to {high:,}, not {value!r:.40}")


def class_name(value: Any) -> str:
    name = str(value) if type(value) is int else value
    if not (isinstance(name, str) and name.strip()):
        raise ValueError(f"a class's name must be text, not {value!r:.40}")
    name.encode()  # JSON can spell half a character, which no output could hold.
    return name


def checked_size(height: Any, width: Any) -> Size:
    size = whole_number(height, "the height", 1), whole_number(width, "the width", 1)
    if size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"over the limit of {MAX_PIXELS:,} pixels")
    return size


def checked_count(shapes: list[Any]) -> list[Any]:
    if not isinstance(shapes, list):
        raise ValueError("the shapes must be a list")
    if len(shapes) > MAX_SHAPES:
        raise ValueError(f"over the limit of {MAX_SHAPES:,} shapes in one image")
    return shapes


def vertices(values: Any, size: Size) -> np.ndarray:
    """Numbers as (n, 2) points. Drawing takes time by length, so none may be far off the image."""
    try:
        points = np.array(values, np.float64).reshape(-1, 2)
    except (TypeError, ValueError) as error:
        raise ValueError("its points must be pairs of numbers, x and y") from error
    reach = max(*size, _LEAST_REACH)
    if not ((points >= -reach) & (points <= np.add(size[::-1], reach))).all():
        raise ValueError(f"a point is not a number, or lies far outside {size[1]}x{size[0]} pixels")
    return points


def boxes_only(path: Path) -> DataError:
    return DataError(
        f"{path}: it holds only boxes, which do not say which pixels belong to an object; "
        "export polygons or masks instead"
    )
