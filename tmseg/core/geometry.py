"""How a grid of cells lies over an image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.settings.images import MAX_PIXELS


@dataclass(frozen=True)
class Geometry:
    """An image's full size, the size of its working copy, and the side of a cell in that copy."""

    size: tuple[int, int]
    work: tuple[int, int]
    patch: int = 1

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> "Geometry":
        return cls((shape[0], shape[1]), (shape[0], shape[1]))

    @classmethod
    def from_json(cls, entry: Any, most: int = MAX_PIXELS) -> "Geometry":
        (height, width), (rows, columns), patch = entry["size"], entry["work"], entry["patch"]
        numbers = height, width, rows, columns, patch
        if not all(type(n) is int and 0 < n <= most for n in numbers):
            raise ValueError("a size is not valid")
        if rows > height or columns > width:
            raise ValueError("a working copy is larger than its image")
        if height * width > most:
            raise ValueError(f"an image is over the limit of {most:,} pixels")
        return cls((height, width), (rows, columns), patch)

    def to_json(self) -> dict[str, Any]:
        return {"size": list(self.size), "work": list(self.work), "patch": self.patch}

    @property
    def grid(self) -> tuple[int, int]:
        return -(-self.work[0] // self.patch), -(-self.work[1] // self.patch)

    def cells(self, axis: int, length: int) -> np.ndarray:
        """The cell under each pixel along one axis of a copy of the image `length` long."""
        return (2 * np.arange(length) + 1) * self.work[axis] // (2 * length) // self.patch

    def expand(self, grid: np.ndarray, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """One value per cell to one per pixel, at full size unless `shape` is given."""
        if grid.shape[:2] != self.grid:
            raise DataError(f"an array of shape {grid.shape} does not lie on a {self.grid} grid")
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
