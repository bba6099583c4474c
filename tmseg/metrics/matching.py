"""Exact one-to-one matching of boundary pixels: the most pairs, then the least distance.

Scores need only which predicted pixels are matched. A plain maximum matching first finds where
predictions are scarce (the Dulmage-Mendelsohn decomposition): all of those are matched whatever
the distances. Elsewhere every true pixel gets a partner, so the shortest augmenting paths that
minimise the distance always end nearby, at the first free prediction.
"""

import math

import numpy as np

from tmseg.core.compiler import kernel
from tmseg.core.errors import DataError

# A pair takes 8 bytes. They are counted before any is stored, so a refusal is quick.
MAX_PAIRS = 200_000_000


class Matcher:
    """Matches one thin predicted map against any number of annotators."""

    def __init__(self, predicted: np.ndarray, radius: float) -> None:
        self.shape, self.radius = predicted.shape, float(radius)
        self.pixels = np.flatnonzero(predicted)
        self._columns = self.pixels % self.shape[1]
        self._before = _count_before(self.pixels, predicted.size)

    def match(self, true_pixels: np.ndarray) -> np.ndarray:
        """Which of `pixels` are matched to the flat indices `true_pixels`."""
        starts, partners, costs = _candidate_pairs(
            true_pixels, self._before, self._columns, *self.shape, self.radius
        )
        if starts[-1] > MAX_PAIRS:
            raise DataError(
                f"its boundaries are too dense to match (over {MAX_PAIRS:,} pixel pairs); "
                "lower --tolerance, or leave them out with --boundary-scores no"
            )
        crowded, scarce = _scarce_part(starts, partners, len(self.pixels))
        return _assign(starts, partners, costs, crowded, scarce) | scarce


@kernel
def _count_before(pixels: np.ndarray, size: int) -> np.ndarray:
    before = np.empty(size + 1, np.int32)
    done = 0
    for count, pixel in enumerate(pixels):
        before[done : pixel + 1] = count
        done = pixel + 1
    before[done:] = len(pixels)
    return before


@kernel
def _candidate_pairs(
    true_pixels: np.ndarray,
    before: np.ndarray,
    columns: np.ndarray,
    height: int,
    width: int,
    radius: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each true pixel, the predictions in reach and their distances in hundredths."""
    reach = int(radius)
    half_widths = np.array([int(math.sqrt(radius**2 - dy**2)) for dy in range(reach + 1)])
    distances = np.empty((reach + 1, reach + 1), np.int32)
    for dy in range(reach + 1):
        for dx in range(reach + 1):
            distances[dy, dx] = int(100 * math.sqrt(dy * dy + dx * dx) + 0.5)
    starts = np.zeros(len(true_pixels) + 1, np.int64)
    partners, costs = np.empty(0, np.uint32), np.empty(0, np.int32)
    for filling in (False, True):
        pair = 0
        for i, pixel in enumerate(true_pixels):
            y, x = divmod(pixel, width)
            for row in range(max(y - reach, 0), min(y + reach + 1, height)):
                half = half_widths[abs(row - y)]
                first = before[row * width + max(x - half, 0)]
                stop = before[row * width + min(x + half + 1, width)]
                if filling:
                    for j in range(first, stop):
                        partners[pair + j - first] = j
                        costs[pair + j - first] = distances[abs(row - y), abs(columns[j] - x)]
                pair += stop - first
            starts[i + 1] = pair
        if filling or pair > MAX_PAIRS:
            break
        partners, costs = np.empty(pair, np.uint32), np.empty(pair, np.int32)
    return starts, partners, costs


@kernel
def _scarce_part(
    starts: np.ndarray, partners: np.ndarray, predictions: int
) -> tuple[np.ndarray, np.ndarray]:
    """True pixels that compete for too few predictions, and those predictions.

    They are what a failed search for an augmenting path visits; no later path can cross them.
    """
    truths = len(starts) - 1
    owner, choice = np.full(predictions, -1), np.full(truths, -1)
    crowded, scarce = np.zeros(truths, np.bool_), np.zeros(predictions, np.bool_)
    visited_by, came_from = np.full(predictions, -1), np.empty(predictions, np.int64)
    queue = np.empty(truths, np.int64)
    for root in range(truths):
        queue[0] = root
        head, tail, free = 0, 1, -1
        while head < tail and free < 0:
            i = queue[head]
            head += 1
            for pair in range(starts[i], starts[i + 1]):
                j = partners[pair]
                if scarce[j] or visited_by[j] == root:
                    continue
                visited_by[j], came_from[j] = root, i
                if owner[j] < 0:
                    free = j
                    break
                queue[tail] = owner[j]
                tail += 1
        if free < 0:
            for position in range(tail):
                crowded[queue[position]] = True
                if position:
                    scarce[choice[queue[position]]] = True
        _augment(free, came_from, owner, choice)
    return crowded, scarce


@kernel
def _augment(free: int, came_from: np.ndarray, owner: np.ndarray, choice: np.ndarray) -> None:
    while free >= 0:
        i = came_from[free]
        owner[free] = i
        choice[i], free = free, choice[i]


@kernel
def _assign(
    starts: np.ndarray,
    partners: np.ndarray,
    costs: np.ndarray,
    crowded: np.ndarray,
    scarce: np.ndarray,
) -> np.ndarray:
    """The predictions used by the cheapest assignment of all true pixels that are not crowded."""
    truths, predictions = len(crowded), len(scarce)
    owner, choice = np.full(predictions, -1), np.full(truths, -1)
    price, paid = np.zeros(predictions, np.int64), np.zeros(truths, np.int64)
    distance, came_from = np.empty(predictions, np.int64), np.empty(predictions, np.int64)
    visited_by, settled = np.full(predictions, -1), np.empty(predictions, np.int64)
    heap = np.empty(len(partners) + 1, np.int64)
    # A scattered order keeps the paths short: in raster order each pixel shoves a whole contour.
    stride = 7919 if truths % 7919 else 1
    for turn in range(truths):
        root = turn * stride % truths
        if crowded[root]:
            continue
        i, reached, size, done = root, 0, 0, 0
        free, bound = -1, 1 << 60
        while True:
            for pair in range(starts[i], starts[i + 1]):
                j = np.int64(partners[pair])
                length = reached + costs[pair] + price[j] - paid[i]
                if (
                    length >= bound
                    or scarce[j]
                    or (visited_by[j] == root and length >= distance[j])
                ):
                    continue
                visited_by[j], distance[j], came_from[j] = root, length, i
                if owner[j] < 0:
                    free, bound = int(j), length
                else:
                    size = _push(heap, size, length << 32 | j)
            while size and heap[0] >> 32 != distance[heap[0] & 0xFFFFFFFF]:
                size = _pop(heap, size)
            if not size or heap[0] >> 32 >= bound:
                break
            reached, settled[done] = heap[0] >> 32, heap[0] & 0xFFFFFFFF
            i = owner[settled[done]]
            size, done = _pop(heap, size), done + 1
        for position in range(done):
            nearer = settled[position]
            price[nearer] += bound - distance[nearer]
            paid[owner[nearer]] += bound - distance[nearer]
        paid[root] = bound
        _augment(free, came_from, owner, choice)
    return owner >= 0


@kernel
def _push(heap: np.ndarray, size: int, entry: int) -> int:
    """A binary heap in a plain array. With numba's `heapq`, matching takes a third longer."""
    position = size
    while position and heap[(position - 1) >> 1] > entry:
        heap[position] = heap[(position - 1) >> 1]
        position = (position - 1) >> 1
    heap[position] = entry
    return size + 1


@kernel
def _pop(heap: np.ndarray, size: int) -> int:
    size -= 1
    entry, position = heap[size], 0
    while 2 * position + 1 < size:
        child = 2 * position + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= entry:
            break
        heap[position] = heap[child]
        position = child
    heap[position] = entry
    return size
