"""How finely an image is looked at: by the tokens, and by the head."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from tmseg.core.raster import by_fours
from tmseg.core.records import VOID

# The usual number of tokens in an image. DINOv2 was trained on grids of about this size, 37 x 37.
TOKENS = 1200
# Narrower than this, a token sees little but the resampler's blur.
_NARROWEST = 3
# A head trains on crops of 64 pixels, which must span a few tokens.
_WIDEST_PATCH = 32


@dataclass(frozen=True)
class Scale:
    """A token covers `cell` pixels of the image, and `patch` pixels of its working copy.

    Both are whole, so a window that starts on a token is resampled exactly as the image is.
    """

    cell: int
    patch: int

    @classmethod
    def for_size(
        cls, size: Any, tokens: int | None = None, shrink: float = 1, usual: int = TOKENS
    ) -> "Scale":
        """The scale for an image of `size`, whose working copy is `shrink` times smaller.

        Unless `tokens` is given it has the `usual` number, or more if they would be too wide.
        """
        cell = max(round((size[0] * size[1] / (tokens or usual)) ** 0.5), _NARROWEST)
        if not tokens:
            cell = min(cell, round(_WIDEST_PATCH * shrink))
        return cls(cell, max(round(cell / shrink), 1))

    def magnified(self, factor: float) -> "Scale":
        """The scale for an image that is `factor` times as magnified."""
        return Scale(max(round(self.cell * factor), 1), self.patch)

    def grid(self, size: tuple[int, ...]) -> tuple[int, int]:
        """The rows and columns of tokens that cover an image of this size."""
        return -(-size[0] // self.cell), -(-size[1] // self.cell)

    def shrunk(self, values: np.ndarray) -> np.ndarray:
        """The working copy of (H, W, channels) floats, mirrored out to whole tokens."""
        rows, columns = self.grid(values.shape)
        return resized(self.padded(values), (rows * self.patch, columns * self.patch))

    def padded(self, values: np.ndarray) -> np.ndarray:
        """(H, W, channels) values, mirrored out at the bottom and right to whole tokens."""
        padding = [*self._padding(values.shape), (0, 0)]
        return np.pad(values, padding, "symmetric") if np.any(padding) else values

    def nearest(self, labels: np.ndarray, fill: int = VOID) -> np.ndarray:
        """The working copy of (H, W) ids, filled out to whole tokens."""
        whole = np.pad(labels, self._padding(labels.shape), constant_values=fill)
        down, across = (
            (2 * np.arange(tokens * self.patch) + 1) * self.cell // (2 * self.patch)
            for tokens in self.grid(labels.shape)
        )
        return whole[np.ix_(down, across)]

    def restored(self, maps: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """(h, w, channels) floats on the working copy, brought back to the image's size."""
        rows, columns = self.grid(size)
        return resized(maps, (rows * self.cell, columns * self.cell))[: size[0], : size[1]]

    def _padding(self, size: tuple[int, ...]) -> list[tuple[int, int]]:
        return [(0, -length % self.cell) for length in size[:2]]


# For a model that has no tokens, and works on the image's own pixels.
PIXEL_FOR_PIXEL = Scale(1, 1)


def resized(values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """(H, W, channels) floats at another size: averaged if smaller, and interpolated if larger."""
    if values.shape[:2] == size[:2]:
        return values
    method = cv2.INTER_AREA if size[0] < len(values) else cv2.INTER_LINEAR
    return by_fours(lambda part: cv2.resize(part, (size[1], size[0]), interpolation=method), values)
