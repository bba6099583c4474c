"""An image's values within each region, in a form that can be pooled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tmseg.core.columns import BAND_STATISTICS
from tmseg.core.raster import Window, windows
from tmseg.maps.regions import WINDOW_SIDE, Regions, Runs

_MOST_BANDS_IN_A_FULL_WINDOW = 4


class Intensities(NamedTuple):
    """Of one band, over the pixels that are not missing. Each field has a value for each region."""

    pixels: np.ndarray
    total: np.ndarray
    squares: np.ndarray  # Of the differences from the mean.
    least: np.ndarray
    most: np.ndarray

    @classmethod
    def of_runs(cls, band: np.ma.MaskedArray, lengths: np.ndarray) -> "Intensities":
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

    def statistics(self) -> dict[str, np.ndarray]:
        """NaN where every pixel is missing."""
        pixels = np.where(self.pixels > 0, self.pixels, np.nan)
        total = np.where(self.pixels > 0, self.total, np.nan)
        values = total / pixels, total, np.sqrt(self.squares / pixels), self.least, self.most
        return dict(zip(BAND_STATISTICS, values))


def intensities(
    regions: Regions, read: Callable[[Window], np.ma.MaskedArray], bands: int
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
