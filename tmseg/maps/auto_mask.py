"""Choosing the connection mask's S, P and I without truth."""

from itertools import islice, product

import numpy as np

from tmseg.maps.masks import compact, mask_passes
from tmseg.settings import MaskSettings

_SIZES = 3, 5, 7, 9, 13
_PROPORTIONS = 0.1, 0.2, 0.3, 0.4, 0.5
_PASSES = 1, 2, 5, 50
# Costs, in nats. A border's is the first over the map's disorder, kept between the next two.
_BORDER_COST, _CHEAPEST_BORDER, _DEAREST_BORDER = 1.35, 1.8, 4.5
# A cell of a thin structure costs one border more for each this many cells of its length.
_LENGTH_PER_BORDER = 16
_THIN_LENGTH, _THIN_WIDTH = 10, 2.5


def choose_mask(labels: np.ndarray, *, seed: int = 0, key: str = "") -> MaskSettings:
    """The setting whose result describes the map most briefly.

    The description pays for the result's borders, and for the original labels given the result,
    under the noise rates that this implies. Borders cost more in an orderly map, where they are
    rarer. Changing a cell of a long, thin structure costs extra: noise seldom forms one.
    """
    ids, start = compact(labels)
    protection = _thin_lengths(start) / _LENGTH_PER_BORDER
    # Neighbours that differ, as a share of those that would if the cells were shuffled.
    mixing = 1 - ((np.bincount(start.ravel()) / start.size) ** 2).sum()
    disorder = (_borders(start) + 1e-9) / (2 * start.size * mixing + 1e-9)
    border_cost = np.clip(_BORDER_COST / disorder, _CHEAPEST_BORDER, _DEAREST_BORDER)

    def cost(grid: np.ndarray) -> float:
        changed = grid != start
        pairs = np.unique(
            grid[changed].astype(np.int64) * len(ids) + start[changed], False, False, True
        )
        kept = np.bincount(grid[~changed])
        noise = _x_log_x(np.bincount(grid.ravel())) - _x_log_x(kept) - _x_log_x(pairs[1])
        return noise + border_cost * (_borders(grid) + protection[changed].sum())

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


def _borders(grid: np.ndarray) -> int:
    return int((grid[1:] != grid[:-1]).sum() + (grid[:, 1:] != grid[:, :-1]).sum())


def _x_log_x(counts: np.ndarray) -> float:
    return float(counts @ np.log(np.maximum(counts, 1)))


def _thin_lengths(grid: np.ndarray) -> np.ndarray:
    """The length of the thin structure that each cell is part of, or 0."""
    from scipy.ndimage import find_objects
    from skimage.measure import label

    parts = label(grid, connectivity=2)
    areas = np.bincount(parts.ravel())
    boxes = [(rows.stop - rows.start, cols.stop - cols.start) for rows, cols in find_objects(parts)]
    lengths = np.hypot(*np.array([(0, 0), *boxes]).T)
    return (lengths * ((lengths >= _THIN_LENGTH) & (areas <= _THIN_WIDTH * lengths)))[parts]
