"""A part of an image, at some fraction of its resolution."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from tmseg.core.raster import Window


class Region(NamedTuple):
    """A rectangle in the image's pixels, seen with `step` of them to one pixel of an array.

    The top and the left are multiples of the step.
    """

    top: int
    left: int
    bottom: int
    right: int
    step: int = 1

    @property
    def window(self) -> Window:
        """The slices that cut it out of the full image."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def at_full_size(self) -> "Region":
        """The same rectangle, not shrunk."""
        return self._replace(step=1)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of its array."""
        return -((self.top - self.bottom) // self.step), -((self.left - self.right) // self.step)

    def squares(self, side: int, size: tuple[int, ...]) -> Iterator["Region"]:
        """The squares that it touches, in a grid of `side` pixels over an image of `size`."""
        starts = (range(span.start // side * side, span.stop, side) for span in self.window)
        for top, left in product(*starts):
            yield Region(top, left, min(top + side, size[0]), min(left + side, size[1]), self.step)

    def overlap(self, other: "Region") -> "Region":
        """The part that is in both. Its shape is not positive if there is none."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Region(top, left, bottom, right, self.step)

    def within(self, other: "Region") -> Window:
        """Where its overlap with the other lies in the other's array."""
        top, left = max(self.top - other.top, 0), max(self.left - other.left, 0)
        rows, columns = other._replace(bottom=self.bottom, right=self.right).shape
        return slice(top // other.step, rows), slice(left // other.step, columns)

    def joined(
        self, side: int, size: tuple[int, ...], read: Callable[["Region"], np.ndarray]
    ) -> np.ndarray:
        """Its array, put together from the arrays that `read` gives for the grid's squares."""
        whole = None
        for square in self.squares(side, size):
            part = read(square)
            if whole is None:
                whole = np.empty((*self.shape, *part.shape[2:]), part.dtype)
            whole[square.within(self)] = part[self.within(square)]
        assert whole is not None
        return whole
