"""An image's values within each region, in a form that can be pooled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmseg.core.columns import BAND_STATISTICS
from tmseg.core.raster import Window, windows
from tmseg.maps.mosaic import widened, within
from tmseg.maps.regions import WINDOW_SIDE, Regions, Runs

_MOST_BANDS_IN_A_FULL_WINDOW = 4
# In pixels. A ring begins this far out, since a region's blurred edge is no background.
_RING_GAP = 2


class Intensities(NamedTuple):
    """Of one band, over the pixels that are not missing. Each field has a value for each region."""

    pixels: np.ndarray
    total: np.ndarray
    squares: np.ndarray  # Of the differences from the mean.
    least: np.ndarray
    most: np.ndarray

    @classmethod
    def of_runs(cls, band: np.ma.MaskedArray, lengths: np.ndarray) -> "Intensities":
        """Those of each run of pixels, given the runs' lengths in reading order."""
        starts, present = lengths.cumsum() - lengths, ~np.ma.getmaskarray(band).ravel()
        values = np.where(present, band.data.ravel(), np.float64(np.nan))
        least, most = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        values[~present] = 0
        pixels, total = np.add.reduceat(present, starts, dtype=int), np.add.reduceat(values, starts)
        values -= (total / np.maximum(pixels, 1)).repeat(lengths)
        values *= present
        return cls(pixels, total, np.add.reduceat(np.square(values, values), starts), least, most)

    def pooled(self, groups: np.ndarray, count: int) -> "Intensities":
        """Those of `count` groups, given the group of each region. Group -1 is left out."""
        groups, size = groups + 1, count + 1
        pixels, total = (np.bincount(groups, each, size) for each in self[:2])
        offsets = self.total / np.maximum(self.pixels, 1) - (total / np.maximum(pixels, 1))[groups]
        squares = np.bincount(groups, self.squares + self.pixels * offsets**2, size)
        least, most = np.full((2, size), np.nan)
        np.fmin.at(least, groups, self.least)
        np.fmax.at(most, groups, self.most)
        return Intensities(*(each[1:] for each in (pixels, total, squares, least, most)))

    def less(self, background: np.ndarray) -> "Intensities":
        """With each region's background subtracted. Where that is NaN, it has no values."""
        sums = self.pixels, self.total - self.pixels * background, self.squares
        pixels, total, squares = (np.where(np.isnan(background), 0, each) for each in sums)
        return Intensities(pixels, total, squares, self.least - background, self.most - background)

    def statistics(self) -> dict[str, np.ndarray]:
        """The mean, sum and so on of each region, by name. NaN where every pixel is missing."""
        pixels = np.where(self.pixels > 0, self.pixels, np.nan)
        total = np.where(self.pixels > 0, self.total, np.nan)
        values = total / pixels, total, np.sqrt(self.squares / pixels), self.least, self.most
        return dict(zip(BAND_STATISTICS, values))


@dataclass(frozen=True)
class Rings:
    """The ground round each of the `chosen` regions. It is sliced as `Regions` are.

    A ring is `width` pixels wide. It holds no pixel of a chosen region, and none that is void.
    Where two rings would overlap, a pixel goes to the nearer region.
    """

    regions: Regions
    chosen: np.ndarray
    width: float

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the map."""
        return self.regions.shape

    def __len__(self) -> int:
        return len(self.regions)

    def __getitem__(self, window: Window) -> np.ndarray:
        from scipy.ndimage import distance_transform_edt

        margin = int(_RING_GAP + self.width) + 1
        numbers = self.regions[outer := widened(window, (margin, margin), self.shape)]
        own = numbers * np.r_[False, self.chosen][numbers]
        distance, nearest = distance_transform_edt(own == 0, return_indices=True)
        in_ring = (distance > _RING_GAP) & (distance <= _RING_GAP + self.width) & (numbers > 0)
        return (own[tuple(nearest)] * in_ring)[within(window, outer)]


def intensities(
    regions: Regions | Rings, read: Callable[[Window], np.ma.MaskedArray], bands: int
) -> list[Intensities]:
    """One for each band. `read` gives a window's (h, w, bands) values, masked where missing."""
    side = WINDOW_SIDE // (1 if bands <= _MOST_BANDS_IN_A_FULL_WINDOW else 4)
    numbers, parts = [], []
    for window in windows(regions.shape, side):
        runs, values = Runs.of(window, regions[window]), read(window)
        present, groups = np.unique(runs.values, return_inverse=True)
        of_runs = (Intensities.of_runs(values[..., n], runs.lengths) for n in range(bands))
        parts.append([each.pooled(groups, len(present)) for each in of_runs])
        numbers.append(present - 1)
    owners = np.concatenate(numbers)
    return [Intensities(*np.hstack(band)).pooled(owners, len(regions)) for band in zip(*parts)]
