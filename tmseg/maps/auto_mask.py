"""Choosing the connection mask's S, P and I without truth."""

import numpy as np

from tmseg.core.compiler import kernel
from tmseg.core.random_streams import stream_seed
from tmseg.core.settings.cleaning import MaskSettings
from tmseg.maps.ids import compact
from tmseg.maps.masks import mask_pass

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
    start = compact(labels)[1]
    protection = _thin_lengths(start) / _LENGTH_PER_BORDER
    # Neighbours that differ, as a share of those that would if the cells were shuffled.
    mixing = 1 - ((np.bincount(start.ravel()) / start.size) ** 2).sum()
    disorder = (_borders(start) + 1e-9) / (2 * start.size * mixing + 1e-9)
    border_cost = np.clip(_BORDER_COST / disorder, _CHEAPEST_BORDER, _DEAREST_BORDER)
    by_label, stream = start.ravel().argsort(kind="stable"), stream_seed(seed, "mask", key)
    best = _search(start, by_label, protection, border_cost, stream)
    return MaskSettings("connection", *best)


@kernel
def _search(
    start: np.ndarray, by_label: np.ndarray, protection: np.ndarray, border_cost: float, stream: int
) -> tuple[int, float, int]:
    """Steps as `mask_passes` does, but compiled whole, so that threads do not queue for the GIL."""
    labels = start.max() + 1
    best, lowest = (3, 0.0, 0), _cost(start, start, by_label, protection, border_cost)
    for size in _SIZES:
        for proportion in _PROPORTIONS:
            grid, unsettled, done = start, np.ones(len(start), np.bool_), np.int64(0)
            for passes in _PASSES:
                while done < passes and unsettled.any():
                    grid, unsettled = mask_pass(
                        grid, unsettled, labels, size // 2, proportion, stream, done
                    )
                    done += 1
                found = _cost(grid, start, by_label, protection, border_cost)
                if found < lowest:
                    best, lowest = (size, proportion, passes), found
    return best


@kernel
def _cost(
    grid: np.ndarray,
    start: np.ndarray,
    by_label: np.ndarray,
    protection: np.ndarray,
    border_cost: float,
) -> float:
    """`by_label` lists the cells so that those with one label in `start` are together."""
    new, old, protected = grid.ravel(), start.ravel(), protection.ravel()
    areas, overlaps = np.zeros((2, start.max() + 1))
    noise, borders, first = 0.0, float(_borders(grid)), 0
    for position, cell in enumerate(by_label):
        areas[new[cell]] += 1
        overlaps[new[cell]] += 1
        borders += protected[cell] * (new[cell] != old[cell])
        if position + 1 == len(old) or old[by_label[position + 1]] != old[cell]:
            for member in by_label[first : position + 1]:
                noise -= _x_log_x(overlaps[new[member]])
                overlaps[new[member]] = 0
            first = position + 1
    for area in areas:
        noise += _x_log_x(area)
    return noise + border_cost * borders


@kernel
def _borders(grid: np.ndarray) -> int:
    count = 0
    for y in range(grid.shape[0]):
        for x in range(grid.shape[1]):
            count += grid[y, x] != grid[max(y - 1, 0), x]
            count += grid[y, x] != grid[y, max(x - 1, 0)]
    return count


@kernel
def _x_log_x(count: float) -> float:
    return count * np.log(count) if count else 0.0


def _thin_lengths(grid: np.ndarray) -> np.ndarray:
    """The length of the thin structure that each cell is part of, or 0."""
    from scipy.ndimage import find_objects
    from skimage.measure import label

    parts = label(grid, connectivity=2)
    areas = np.bincount(parts.ravel())
    boxes = [(rows.stop - rows.start, cols.stop - cols.start) for rows, cols in find_objects(parts)]
    lengths = np.hypot(*np.array([(0, 0), *boxes]).T)
    return (lengths * ((lengths >= _THIN_LENGTH) & (areas <= _THIN_WIDTH * lengths)))[parts]
