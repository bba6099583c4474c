"""The data that flows between stages: keyed records under one header."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tmseg.errors import DataError

VOID = -1
# Boundary strengths are stored as 16-bit integers, so a PNG holds them exactly.
FULL_STRENGTH = 65535


@dataclass(frozen=True)
class Geometry:
    """An image's full size, the size of its working copy, and the side of a cell in that copy."""

    size: tuple[int, int]
    work: tuple[int, int]
    patch: int = 1

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> "Geometry":
        return cls((shape[0], shape[1]), (shape[0], shape[1]))

    @property
    def grid(self) -> tuple[int, int]:
        return -(-self.work[0] // self.patch), -(-self.work[1] // self.patch)

    def cells(self, axis: int, length: int) -> np.ndarray:
        """The cell under each pixel along one axis of a copy of the image `length` long."""
        return (2 * np.arange(length) + 1) * self.work[axis] // (2 * length) // self.patch

    def expand(self, grid: np.ndarray, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """One value per cell to one per pixel, at full size unless `shape` is given."""
        height, width = (shape or self.size)[:2]
        if self.patch == 1 and self.work == (height, width):
            return grid
        return grid.take(self.cells(1, width), axis=1).take(self.cells(0, height), axis=0)

    def contract(self, pixels: np.ndarray) -> np.ndarray | None:
        """The inverse of `expand`, or None if the pixels vary within a cell."""
        rows, columns = (
            np.searchsorted(self.cells(axis, self.size[axis]), np.arange(self.grid[axis]))
            for axis in (0, 1)
        )
        grid = pixels[np.ix_(rows, columns)]
        return grid if np.array_equal(self.expand(grid), pixels) else None

    def to_json(self) -> dict[str, Any]:
        return {"size": list(self.size), "work": list(self.work), "patch": self.patch}


class Hierarchy(NamedTuple):
    """Nested regions. Merge i joins two nodes into node n + i; the n leaves are `regions`."""

    regions: np.ndarray  # (H, W) int32, from 0 to n - 1
    merges: np.ndarray  # (n - 1, 2) int32
    heights: np.ndarray  # (n - 1,) boundary strength at each merge, never falling

    @classmethod
    def of(cls, record: "Record") -> "Hierarchy":
        return cls(*(record.arrays[name] for name in cls._fields))


@dataclass(frozen=True)
class Truth:
    """What the annotators drew for one image."""

    source: str
    shape: tuple[int, ...]
    segmentations: list[np.ndarray]  # int32 with VOID; empty if only boundaries were drawn
    boundaries: list[np.ndarray] | None = None  # bool; None where they follow from the regions
    has_classes: bool = False  # Whether an id means the same in every image.
    class_names: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Record:
    """One image's arrays, and notes on what was chosen for it."""

    key: str
    geometry: Geometry
    arrays: dict[str, np.ndarray]
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Header:
    """What a batch holds and how it was made."""

    kind: str
    stages: list[dict[str, Any]] = field(default_factory=list)
    shared_ids: bool = False
    # What later stages must know: descriptor settings, digests, whether a map is thin.
    facts: dict[str, Any] = field(default_factory=dict)
    # Key to reason. It fills as the records are read, so derived headers share the dict.
    skipped: dict[str, str] = field(default_factory=dict)

    def after(
        self,
        stage: str,
        settings: Mapping[str, Any],
        kind: str,
        shared_ids: bool | None = None,
        **facts: Any,
    ) -> "Header":
        """The header of a stage's output."""
        return replace(
            self,
            kind=kind,
            stages=[*self.stages, {"stage": stage, "settings": dict(settings)}],
            shared_ids=self.shared_ids if shared_ids is None else shared_ids,
            facts=dict(sorted((self.facts | facts).items())),
        )


@dataclass(frozen=True)
class Batch:
    """A stage's output. `records` is computed as it is read, once."""

    header: Header
    records: Iterable[Record] = ()
    shared: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """A stage's input, readable by key any number of times.

    `fetch(key)` does the I/O and returns a picklable call that decodes the record, so that
    workers, remote ones too, do the costly part and need no access to the files.
    """

    name: str
    header: Header
    keys: list[str]
    fetch: Callable[[str], Callable[[], Record]]
    shared: dict[str, np.ndarray] = field(default_factory=dict)
    skip_bad: bool = False
    files: Mapping[str, Path] = field(default_factory=dict)  # By key, where each has its own.

    def load(self, key: str) -> Record:
        return self.fetch(key)()

    def batch(self) -> Batch:
        return Batch(self.header, map(self.load, self.keys), self.shared)


def as_image(image: np.ndarray) -> np.ndarray:
    """An (H, W, 3) RGB image in [0, 1], as contiguous float32."""
    if image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise DataError(f"an image must have the shape (H, W, 3), not {image.shape}")
    if not (image.min() >= 0 and image.max() <= 1):
        raise DataError("an image's values must lie from 0 to 1; divide 8-bit ones by 255")
    return np.ascontiguousarray(image, np.float32)


def digest(*arrays: np.ndarray) -> str:
    """A short hash of the arrays' shapes and contents."""
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(str(array.shape).encode())
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:16]


def to_strength(probability: np.ndarray) -> np.ndarray:
    """Values in [0, 1] as stored."""
    return np.rint(probability * FULL_STRENGTH).astype(np.uint16)
