"""Merging neighbouring regions into a hierarchy."""

import heapq
from typing import Any

import numpy as np

from tmseg.core.compiler import kernel
from tmseg.core.errors import DataError
from tmseg.core.records import Hierarchy

_SMALL_SHARE = 0.05
_DISCOUNT_POWER = 0.2
_PAIRS: tuple[Any, ...] = (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])


def merge_by_strength(regions: np.ndarray, strength: np.ndarray) -> Hierarchy:
    """Average linkage: always merge across the border that is weakest on average.

    `regions` are connected and numbered from 0. Two touching pixels count with the greater of
    their strengths. The mean is of square roots, so that a faint stretch weighs more. A border
    is then discounted if the smaller of its two sides is a small part of the image.
    """
    areas = _areas(regions, strength)
    if len(areas) == 1:
        return Hierarchy(regions, np.zeros((0, 2), np.int32), np.zeros(0))
    ends, means, lengths = _borders(regions, strength, len(areas))
    weakest, roots, smaller = _average_linkage(ends, means, lengths, areas / regions.size)
    discounts = np.minimum(smaller / _SMALL_SHARE, 1) ** _DISCOUNT_POWER
    heights = np.maximum.accumulate(roots**2) * discounts
    # The new heights change the order, so each merge is pinned to its weakest border and redone.
    order = heights.argsort(kind="stable")
    return Hierarchy(regions, _join_in_order(ends[weakest[order]]), heights[order])


def _areas(regions: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Checks the arguments too, as the kernels cannot."""
    if regions.ndim != 2 or regions.shape != strength.shape or not regions.size:
        raise DataError(f"regions of shape {regions.shape} do not fit a map of {strength.shape}")
    if not (strength.min() >= 0 and strength.max() < np.inf):
        raise DataError("boundary strengths must be finite, and not negative")
    if regions.dtype.kind in "iu" and regions.min() == 0 and regions.max() < regions.size:
        areas = np.zeros(int(regions.max()) + 1, np.int64)
        np.add.at(areas, regions.ravel(), 1)
        if areas.all():
            return areas
    raise DataError("regions must be numbered from 0, with no gaps")


def _borders(
    regions: np.ndarray, strength: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of touching regions, its border's mean and its length; the weakest first."""
    codes, values = [], []
    for a, b in _PAIRS:
        at = regions[a] != regions[b]
        one, other = regions[a][at].astype(np.int64), regions[b][at].astype(np.int64)
        codes.append(np.minimum(one, other) * count + np.maximum(one, other))
        values.append(np.sqrt(np.maximum(strength[a][at], strength[b][at])))
    pairs, which = np.unique(np.concatenate(codes), return_inverse=True)
    lengths = np.bincount(which).astype(np.float64)
    means = np.bincount(which, np.concatenate(values)) / lengths
    order = means.argsort(kind="stable")
    return np.column_stack(np.divmod(pairs[order], count)), means[order], lengths[order]


@kernel
def _average_linkage(
    first_ends: np.ndarray, means: np.ndarray, lengths: np.ndarray, areas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each merge: the weakest of the borders that it removes, their mean, and the area of its
    smaller side. `means`, `lengths` and `areas` are used up.

    Each region has a linked list of the ends that it holds; border b has ends 2b and 2b + 1.
    A border that is gone has -1 for both, and is dropped from the lists and the queue when met.
    """
    count, ends = len(areas), first_ends.flatten()
    head, following = np.full(count, -1), np.empty(len(ends), np.int64)
    listed = np.zeros(count, np.int64)
    for end, region in enumerate(ends):
        following[end], head[region] = head[region], end
        listed[region] += 1
    between = {ends[2 * b] * count + ends[2 * b + 1]: b for b in range(len(means))}
    weakest_part = np.arange(len(means))
    queue = [(means[b], b) for b in range(len(means))]  # Sorted, and so a heap.
    weakest = np.empty(count - 1, np.int64)
    roots, smaller = np.empty(count - 1), np.empty(count - 1)
    for merge in range(count - 1):
        mean, border = heapq.heappop(queue)
        while ends[2 * border] < 0 or means[border] != mean:
            mean, border = heapq.heappop(queue)
        kept, lost = ends[2 * border], ends[2 * border + 1]
        weakest[merge], roots[merge] = weakest_part[border], mean
        smaller[merge] = min(areas[kept], areas[lost])
        ends[2 * border] = ends[2 * border + 1] = -1
        # Moving the shorter list bounds the work, even where one region touches most others.
        if listed[kept] < listed[lost]:
            kept, lost = lost, kept
        areas[kept] += areas[lost]
        while head[lost] >= 0:
            end = head[lost]
            head[lost], neighbour = following[end], ends[end ^ 1]
            if neighbour < 0:
                continue
            del between[min(lost, neighbour) * count + max(lost, neighbour)]
            moved, pair = end // 2, min(kept, neighbour) * count + max(kept, neighbour)
            if pair not in between:
                between[pair] = moved
                ends[end], following[end], head[kept] = kept, head[kept], end
                listed[kept] += 1
                continue
            there, ends[end], ends[end ^ 1] = between[pair], -1, -1
            total = means[there] * lengths[there] + means[moved] * lengths[moved]
            lengths[there] += lengths[moved]
            means[there] = total / lengths[there]
            weakest_part[there] = min(weakest_part[there], weakest_part[moved])
            heapq.heappush(queue, (means[there], there))
    return weakest, roots, smaller


@kernel
def _join_in_order(ends: np.ndarray) -> np.ndarray:
    """The merges that join the leaves across each of these borders in turn."""
    leaves = len(ends) + 1
    above, merges = np.arange(2 * leaves - 1), np.empty((len(ends), 2), np.int32)
    for merge in range(len(ends)):
        for side in range(2):
            node = ends[merge, side]
            while above[node] != node:
                above[node] = above[above[node]]
                node = above[node]
            merges[merge, side], above[node] = node, leaves + merge
        if merges[merge, 0] > merges[merge, 1]:
            merges[merge, 0], merges[merge, 1] = merges[merge, 1], merges[merge, 0]
    return merges
