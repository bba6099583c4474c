"""A prediction of classes for a view, which can be read at any resolution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.raster import by_fours
from tmseg.core.records import VOID
from tmseg.paint.mask import Mask, within_limit
from tmseg.paint.region import Region


class Guess(NamedTuple):
    """The prediction for one field, on a grid whose pixels are `spacing` of the image's."""

    field: Region
    spacing: float
    shares: np.ndarray  # (h, w, classes) float32
    values: np.ndarray | None = None  # A real model's labels, which need not follow the shares.

    def sampled(self, values: np.ndarray, region: Region, method: int) -> np.ndarray:
        """Values on its grid, resampled to the array of a region by an OpenCV `method`."""
        zoom = region.step / self.spacing
        x, y = np.subtract(region[1::-1], self.field[1::-1]) / self.spacing + zoom / 2 - 0.5
        matrix, size = np.array([[zoom, 0, x], [0, zoom, y]]), region.shape[::-1]
        options = {"flags": method | cv2.WARP_INVERSE_MAP, "borderMode": cv2.BORDER_REPLICATE}
        return by_fours(lambda part: cv2.warpAffine(part, matrix, size, **options), values)


def doubt_of(shares: np.ndarray) -> np.ndarray:
    """0 where one class has all, and 1 where two are level."""
    second, first = np.moveaxis(np.partition(shares, -2, axis=-1)[..., -2:], -1, 0)
    return (1 - (first - second)).clip(0, 1)


@dataclass(frozen=True)
class Prediction:
    """The guesses that cover a region. `no_data` gives the pixels that get no class."""

    region: Region
    guesses: list[Guess]
    no_data: Callable[[Region], np.ndarray]

    def values(self, region: Region | None = None) -> np.ndarray:
        """The classes in a region, or in its own. They are VOID outside the view."""
        region = region or self.region
        values = np.full(region.shape, VOID, np.int32)
        for guess in self.guesses:
            part = region.overlap(guess.field).overlap(self.region)
            if min(part.shape) > 0 and guess.values is None:
                shares = guess.sampled(guess.shares, part, cv2.INTER_LINEAR)
                values[part.within(region)] = shares.argmax(axis=2)
            elif min(part.shape) > 0 and guess.values is not None:
                own = guess.sampled(guess.values[..., None], part, cv2.INTER_NEAREST)[..., 0]
                values[part.within(region)] = own
        values[self.no_data(region)] = VOID
        return values

    def doubt(self) -> np.ndarray:
        """From 0 to 1 for each pixel of its region."""
        doubt = np.zeros(self.region.shape, np.float32)
        for guess in self.guesses:
            part, own = self.region.overlap(guess.field), doubt_of(guess.shares)[..., None]
            doubt[part.within(self.region)] = guess.sampled(own, part, cv2.INTER_LINEAR)[..., 0]
        return doubt

    def added_to(self, mask: Mask) -> Mask:
        """The mask with the prediction wherever nothing was drawn."""
        return mask.changed(
            [within_limit(self.region)],
            lambda tile, old: np.where(old == VOID, self.values(tile), old),
        )
