"""A map that is too large to hold in memory, and is read by window."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmseg.core.errors import DataError

Window = tuple[slice, slice]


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

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise DataError(
            f"{self.name}: too large to hold in memory; only learn, segment --model, measure, "
            "export and render work window by window"
        )


def windows(shape: tuple[int, ...], side: int) -> Iterator[Window]:
    """Squares that cover a map, row by row. Those at the far edges are cut short."""
    for top in range(0, shape[0], side):
        for left in range(0, shape[1], side):
            yield slice(top, min(top + side, shape[0])), slice(left, min(left + side, shape[1]))
