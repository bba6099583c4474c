"""The data that flows between stages: keyed records under one header."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.errors import BadImageError, DataError, some
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind
from tmseg.core.planes import Plane

Value = TypeVar("Value")
VOID = -1
# Boundary strengths are stored as 16-bit integers, so a PNG holds them exactly.
FULL_STRENGTH = 65535
# The notes on an image that hold for everything made from it. `taught` marks the labels of an
# image that the model learnt from, which can therefore not be used to check it.
_HANDED_ON = "flat", "image", "plane", "calibration", "orientation", "taught"


class Hierarchy(NamedTuple):
    """Nested regions. Merge i joins two nodes into node n + i; the n leaves are `regions`."""

    regions: np.ndarray  # (H, W) int32, from 0 to n - 1
    merges: np.ndarray  # (n - 1, 2) int32
    heights: np.ndarray  # (n - 1,) boundary strength at each merge, never falling

    @classmethod
    def of(cls, record: "Record") -> "Hierarchy":
        """The hierarchy that a record of that kind holds in its arrays."""
        return cls(*(record.arrays[name] for name in cls._fields))


@dataclass(frozen=True)
class Truth:
    """What the annotators drew for one image."""

    source: str
    shape: tuple[int, ...]
    segmentations: list[np.ndarray]  # int32 with VOID; empty if only boundaries were drawn
    boundaries: list[np.ndarray] | None = None  # bool; None where they follow from the regions
    has_classes: bool = False  # Whether an id means the same in every image.
    stored: list[np.ndarray] = field(default_factory=list)  # `segmentations` as the files had them.
    objects: np.ndarray | None = None  # As a record's, where objects were drawn one by one.


@dataclass(frozen=True)
class Record:
    """One image's arrays, and notes on what was chosen for it.

    The arrays lie on `geometry`'s grid, apart from `full` and `transparent`, which have the
    image's size. `labels` are always class or region ids. Where objects are told apart, `objects`
    lies beside them: int32 numbers from 1, and 0 outside any object.
    """

    key: str
    kind: Kind
    geometry: Geometry
    arrays: dict[str, np.ndarray]
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def cells(self) -> Geometry:
        """The grid in which `mask` counts its window's size, such as the grid of patches.

        It is the record's own grid, unless the labels were later enlarged to pixels.
        """
        return Geometry.from_json(self.notes["cells"]) if "cells" in self.notes else self.geometry

    @property
    def plane(self) -> Plane | None:
        """Where the record lies in its stack, or None for a plain image."""
        return Plane.from_json(self.notes["plane"]) if "plane" in self.notes else None

    @property
    def calibration(self) -> Calibration:
        """The pixel size and the place on the map, as far as the image's file states them."""
        return Calibration.from_json(self.notes.get("calibration", {}))

    @property
    def confidences(self) -> dict[int, float]:
        """By object number, how sure a network was of it, from 0 to 1. Empty for drawn objects."""
        return {int(number): sure for number, sure in self.notes.get("confidences", {}).items()}

    def with_confidences(self, confidences: Mapping[int, float]) -> "Record":
        """The record with these `confidences`, in place of any that it had."""
        notes = {name: value for name, value in self.notes.items() if name != "confidences"}
        stored = {str(number): round(float(sure), 3) for number, sure in confidences.items()}
        return replace(self, notes=notes | ({"confidences": stored} if stored else {}))

    def with_pixel_labels(self, labels: np.ndarray) -> "Record":
        """The record with these labels of the image's full size. `cells` stays as it was."""
        plain = Geometry.plain(self.geometry.size)
        notes = self.notes if self.cells == plain else self.notes | {"cells": self.cells.to_json()}
        return replace(self, geometry=plain, arrays=self.arrays | {"labels": labels}, notes=notes)

    def made_from(self, source: "Record") -> "Record":
        """This result, with the lasting notes of the record that it was computed from.

        Where that record is transparent, the labels become void and the objects 0.
        """
        kept = {name: source.notes[name] for name in _HANDED_ON if name in source.notes}
        record = replace(self, notes=kept | self.notes)
        if (transparent := source.arrays.get("transparent")) is None:
            return record
        if not self.kind.has_labels:
            return replace(record, arrays=record.arrays | {"transparent": transparent})
        labels = self.geometry.expand(self.arrays["labels"])
        if "objects" in self.arrays:
            objects = np.where(
                transparent, np.int32(0), self.geometry.expand(self.arrays["objects"])
            )
            record = replace(record, arrays=record.arrays | {"objects": objects})
        return record.with_pixel_labels(np.where(transparent, np.int32(VOID), labels))


def unchanged(value: Value) -> Value:
    """The value itself. Unlike a lambda, this can be pickled."""
    return value


def _unknown(key: str) -> None:
    return None


@dataclass(frozen=True)
class Source:
    """A lazy collection of records. Any key can be loaded, in any order, any number of times.

    A record is made in two steps. `read(key)` does the I/O and returns data: a file's bytes, say.
    `decode(data)` does the costly rest and returns the record. Both the data and `decode` can be
    pickled, so that workers, remote ones too, need no access to the files.

    `read` runs in the calling process. But unless the source `has_parts`, a forked worker may run
    it instead, so it must neither rely on an open file's position nor leave anything to remember.
    """

    name: str  # What messages call it: a path, say.
    header: Header
    keys: list[str] = field(default_factory=list)
    read: Callable[[str], Any] = _unknown
    shared: dict[str, np.ndarray] = field(default_factory=dict)  # Arrays of no one image: a model.
    skip_bad: bool = False  # Whether unreadable images are left out, rather than stop the run.
    files: Mapping[str, Path] = field(default_factory=dict)  # By key, where each has its own.
    decode: Callable[[Any], Record] = unchanged
    stamp: Callable[[str], str | None] = _unknown  # A digest of the key's input, for `--resume`.
    resumed: bool = False  # Whether other keys of the same run were done before.
    local: bool = False  # Whether `decode` must run in this process; its threads will do.
    # Whether `decode` itself shares its work among the workers, so only one may run at a time.
    one_by_one: bool = False
    # By key, the records that are planes of a stack. A stack's keys follow one another, in order.
    planes: Mapping[str, Plane] = field(default_factory=dict)
    # The keys whose results must be TIFFs, because they are georeferenced or too large for memory.
    in_tiff: frozenset[str] = frozenset()
    # Those of them with more than MAX_PIXELS pixels, whose maps no PNG or artifact can hold.
    too_large: frozenset[str] = frozenset()

    @classmethod
    def of(cls, header: Header, records: Sequence[Record], name: str = "the input") -> "Source":
        """A source of records that are already in memory."""
        by_key = {record.key: record for record in records}
        source = cls(name, header, list(by_key), by_key.__getitem__)
        return source.with_notes({record.key: record.notes for record in records})

    def with_notes(self, notes: Mapping[str, Mapping[str, Any]]) -> Self:
        """The source with `planes` and `in_tiff` filled in from its records' notes, by key."""
        planes = {key: Plane.from_json(n["plane"]) for key, n in notes.items() if "plane" in n}
        placed = (key for key, each in notes.items() if "place" in each.get("calibration", ()))
        return replace(self, planes=planes, in_tiff=frozenset(placed))

    @property
    def has_parts(self) -> bool:
        """Whether a file may be read in parts: by plane, or by window.

        Files with keys such as `cells@z01` count, since their images may be one stack.
        """
        is_part = ("@" in key or (self.files and key not in self.files) for key in self.keys)
        return bool(self.planes or self.in_tiff or any(is_part))

    def file_key(self, key: str) -> str:
        """The key of the stack that a record belongs to, or else its own."""
        return self.planes[key].stack if key in self.planes else key

    def stacks(self) -> dict[str, list[str]]:
        """The keys of the records, by the key of the file that holds them."""
        return {name: list(keys) for name, keys in groupby(self.keys, self.file_key)}

    def load(self, key: str) -> Record:
        """The record under this key, read and decoded now."""
        return self.fetch(key)()

    def fetch(self, key: str) -> Callable[[], Record]:
        """Read the key's data now, and return a picklable call that decodes it later."""
        return partial(self.decode, self.read(key))

    def __iter__(self) -> Iterator[Record]:
        return map(self.load, self.keys)

    def derive(
        self, header: Header, function: Callable[..., Record], *others: "Source"
    ) -> "Source":
        """A new source, whose record under a key is `function(own record, *others' records)`.

        Nothing is computed yet. A chain of derived sources takes an image from its file to its
        result in one task.
        """
        others = tuple(other.paired_with(self) for other in others)

        def read(key: str) -> list[Any]:
            return [self.read(key), *(required(other.read, key) for other in others)]

        def stamp(key: str) -> str | None:
            stamps = [source.stamp(key) for source in (self, *others)]
            return None if None in stamps else "+".join(map(str, stamps))

        decode = partial(_derived, function, [source.decode for source in (self, *others)])
        return replace(self, header=header, read=read, decode=decode, stamp=stamp, shared={})

    def paired_with(self, source: "Source") -> Self:
        """This source, ready to be read under every key of `source`; an error if some are missing.

        Keys normally pair by name. But a single image and a single result belong together whatever
        their names, and so do two single stacks: this source then takes the other's keys.
        """
        known = set(self.keys)
        if not (missing := [key for key in source.keys if key not in known]):
            return self
        stacks, own = self.stacks(), None
        if len(source.stacks()) == 1:
            named_alone = len(stacks) == 1 and self.name in map(str, self.files.values())
            own = stacks.get(next(iter(stacks)) if named_alone else source.image_key())
        if own is None:
            raise DataError(f"{self.name} lacks images that {source.name} holds: {some(missing)}")
        mine, theirs = self.planes.get(own[0]), source.planes.get(source.keys[0])
        if (mine and mine.shape) != (theirs and theirs.shape):
            raise DataError(f"{source.name} has {_count(theirs)}, but {self.name} {_count(mine)}")
        keys = dict.fromkeys(source.keys, own[0])
        if mine:
            keys = {key: replace(mine, index=source.planes[key].index).key for key in source.keys}
        return replace(self.renamed(keys), planes=source.planes)

    def renamed(self, own: Mapping[str, str]) -> Self:
        """The same records under new keys. `own` maps each new key to the present one."""
        return replace(
            self,
            keys=list(own),
            read=lambda key: self.read(own[key]),
            stamp=lambda key: self.stamp(own[key]),
            files={**self.files, **{k: self.files[o] for k, o in own.items() if o in self.files}},
        )

    def image_key(self) -> str:
        """For a source of one image or stack: the key of the image that it was made from.

        That differs from its own key if the result was saved under another name.
        """
        (key,) = self.stacks()
        if self.header.kind == Kind.IMAGES:
            return key
        return self.load(self.keys[0]).notes.get("image", key)


def none_readable(name: str, reasons: Mapping[str, str], files: Mapping[str, Path]) -> DataError:
    """The error for a set in which every image is unreadable. `reasons` says why, by key."""
    each = [f"{files.get(key, key)}: {reason}" for key, reason in reasons.items()]
    return DataError("; ".join([f"{name}: none of the images can be read", some(each, 1)]))


def _count(plane: Plane | None) -> str:
    return " x ".join(map(str, plane.shape)) + " planes" if plane else "one plane"


def required(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` to read a second input, such as truth, whose failure must stop the run.

    `--skip-bad` passes over a `BadImageError`, so that becomes a plain `DataError`.
    """
    try:
        return function(*arguments)
    except BadImageError as error:
        raise DataError(error.message) from error


def _derived(
    function: Callable[..., Record], decoders: list[Callable[[Any], Record]], inputs: list[Any]
) -> Record:
    """The `decode` of a derived source: decodes each input, and applies `function` to them."""
    record = decoders[0](inputs[0])
    others = list(map(required, decoders[1:], inputs[1:]))
    result = function(record, *others)
    for source in (record, *(other for other in others if other.kind == Kind.IMAGES)):
        result = result.made_from(source)
    return result


def as_image(image: np.ndarray) -> np.ndarray:
    """An (H, W, 3) RGB image in [0, 1] as contiguous float32; uint8, uint16 and grey convert."""
    image = np.asarray(image)
    if image.dtype in (np.uint8, np.uint16):
        image = np.divide(image, np.iinfo(image.dtype).max, dtype=np.float32)
    if image.ndim == 2:
        image = np.dstack([image] * 3)
    if image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise DataError(f"an image must have the shape (H, W, 3) or (H, W), not {image.shape}")
    if image.dtype.kind not in "biuf" or not (image.min() >= 0 and image.max() <= 1):
        raise DataError("an image must be uint8 or uint16, or have values from 0 to 1")
    return np.ascontiguousarray(image, np.float32)


def digest(*arrays: np.ndarray) -> str:
    """A short hash of the arrays' shapes and contents."""
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(str(array.shape).encode())
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:16]


def to_strength(probability: np.ndarray) -> np.ndarray:
    """Boundary probabilities in [0, 1] as the 16-bit integers that are stored."""
    return np.rint(probability * FULL_STRENGTH).astype(np.uint16)
