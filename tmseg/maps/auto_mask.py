"""Choosing the connection mask's S, P and I without truth."""

from itertools import islice, product

import numpy as np

from tmseg.maps.masks import compact, mask_passes
from tmseg.settings import MaskSettings

_SIZES = 3, 5, 7, 9, 13
_PROPORTIONS = 0.1, 0.2, 0.3, 0.4, 0.5
_PASSES = 1, 2, 5, 50
# Costs, in nats.
_BORDER_COST = 4.5
_MASS_COST = 0.7
_THIN_COST = 5.0
_MASS_CELLS = 20
_THIN_LENGTH, _THIN_WIDTH = 10, 2.5


def choose_mask(labels: np.ndarray, *, seed: int = 0, key: str = "") -> MaskSettings:
    """The setting whose result describes the map most briefly.

    The description pays for the result's borders, and for the original labels given the result,
    under the noise rates that this implies. Changing a cell of a mass costs a little more, and
    of a long, thin structure much more: noise seldom forms either.
    """
    ids, start = compact(labels)
    protection = _protection(start)

    def cost(grid: np.ndarray) -> float:
        changed = grid != start
        pairs = np.unique(
            grid[changed].astype(np.int64) * len(ids) + start[changed], False, False, True
        )
        kept = np.bincount(grid[~changed])
        noise = _x_log_x(np.bincount(grid.ravel())) - _x_log_x(kept) - _x_log_x(pairs[1])
        borders = np.count_nonzero(grid[1:] != grid[:-1]) + np.count_nonzero(
            grid[:, 1:] != grid[:, :-1]
        )
        return noise + _BORDER_COST * borders + protection[changed].sum()

    best, lowest = MaskSettings("connection", 3, 0.0, 0), cost(start)
    for size, proportion in product(_SIZES, _PROPORTIONS):
        passes = mask_passes(start, MaskSettings("connection", size, proportion), seed, key)
        grid, done = start, 0
        for number in _PASSES:
            for following in islice(passes, number - done):
                grid = following
            done = number
            if (found := cost(grid)) < lowest:
                best, lowest = MaskSettings("connection", size, proportion, number), found
    return best


def _x_log_x(counts: np.ndarray) -> float:
    return float(counts @ np.log(np.maximum(counts, 1)))


def _protection(grid: np.ndarray) -> np.ndarray:
    from scipy.ndimage import find_objects
    from skimage.measure import label

    parts = label(grid, connectivity=2)
    areas = np.bincount(parts.ravel())
    boxes = [(rows.stop - rows.start, cols.stop - cols.start) for rows, cols in find_objects(parts)]
    lengths = np.hypot(*np.array([(0, 0), *boxes]).T)
    thin = (lengths >= _THIN_LENGTH) & (areas <= _THIN_WIDTH * lengths)
    return (_MASS_COST * (areas >= _MASS_CELLS) + _THIN_COST * thin)[parts]
