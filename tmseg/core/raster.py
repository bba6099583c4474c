"""A map that is too large to hold in memory, and is read by window."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.settings.images import MAX_PIXELS

Window = tuple[slice, slice]
TOO_LARGE = (
    f"over the limit of {MAX_PIXELS:,} pixels or 4 GiB for an image in memory; only learn, "
    "segment --model, measure, export and render work window by window"
)


class WindowSpan(NamedTuple):
    """Along one axis: the pixels that a window gives, and those that it must see for that."""

    given: slice
    seen: slice


@dataclass(frozen=True)
class Raster:
    """Stands in for an array. Slicing its rows and columns reads that window."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Window], np.ndarray]

    def __getitem__(self, window: Window) -> np.ndarray:
        rows, columns = (slice(*span.indices(n)[:2]) for span, n in zip(window, self.shape))
        return self.read((rows, columns))

    @property
    def fits_memory(self) -> bool:
        """Whether the map is small enough to be read whole."""
        return self.shape[0] * self.shape[1] <= MAX_PIXELS

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise DataError(f"{self.name}: {TOO_LARGE}")


def in_memory(arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    """With each `Raster` read whole, or refused if it is too large for that."""
    return {
        name: each[:, :] if isinstance(each, Raster) and each.fits_memory else np.asarray(each)
        for name, each in arrays.items()
    }


def inside(outer: Window, window: Window) -> Window:
    """A window that is counted from `outer`'s corner, now counted from the map's."""
    rows, columns = (slice(o.start + w.start, o.start + w.stop) for o, w in zip(outer, window))
    return rows, columns


def windows(shape: tuple[int, ...], side: int) -> Iterator[Window]:
    """Squares that cover a map, row by row. Those at the far edges are cut short."""
    for top in range(0, shape[0], side):
        for left in range(0, shape[1], side):
            yield slice(top, min(top + side, shape[0])), slice(left, min(left + side, shape[1]))


def spread_windows(shape: tuple[int, ...], side: int) -> list[Window]:
    """The same squares in a fixed random order, so that the first few are a fair sample."""
    squares = list(windows(shape, side))
    return [squares[i] for i in np.random.default_rng(0).permutation(len(squares))]


def overlaps(span: slice, side: int) -> list[tuple[int, slice, slice]]:
    """For each tile that a span touches: its number, and their overlap in the span and in it."""
    found = []
    for number in range(span.start // side, -(-span.stop // side)):
        low, high = max(span.start, number * side), min(span.stop, (number + 1) * side)
        to = slice(low - span.start, high - span.start)
        found.append((number, to, slice(low - number * side, high - number * side)))
    return found


def by_fours(resample: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Apply `resample` to any number of channels, four at a time, which is OpenCV's limit."""
    if values.shape[2] <= 4:
        return np.atleast_3d(resample(values))
    return np.dstack([resample(values[..., n : n + 4]) for n in range(0, values.shape[2], 4)])
