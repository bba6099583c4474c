"""Cutting a hierarchy of regions, and drawing it as a boundary map."""

import numpy as np

from tmseg.compiler import kernel
from tmseg.records import Hierarchy


def cut_lookup(
    hierarchy: Hierarchy, threshold: float | None = None, count: int | None = None
) -> np.ndarray:
    """Each leaf's region, from 0, after the merges up to `threshold` or down to `count` regions."""
    if count is not None:
        merged = max(len(hierarchy.merges) + 1 - count, 0)
    else:
        merged = int(hierarchy.heights.searchsorted(threshold or 0, side="right"))
    return np.unique(_roots(hierarchy.merges, merged), return_inverse=True)[1].astype(np.int32)


def cut(
    hierarchy: Hierarchy, threshold: float | None = None, count: int | None = None
) -> np.ndarray:
    """The (H, W) int32 regions at a boundary strength, or the `count` last to be merged."""
    return cut_lookup(hierarchy, threshold, count)[hierarchy.regions]


def contour_map(hierarchy: Hierarchy, regions: np.ndarray | None = None) -> np.ndarray:
    """The height at which each pixel stops being a boundary, by the benchmark's 2x2 rule.

    `regions` stands in for the hierarchy's own, to draw it at another size.
    """
    leaves = hierarchy.regions if regions is None else regions
    return _contours(np.ascontiguousarray(leaves), hierarchy.merges, hierarchy.heights)


@kernel
def _roots(merges: np.ndarray, merged: int) -> np.ndarray:
    leaves = len(merges) + 1
    root = np.arange(leaves + merged)
    for i in range(merged - 1, -1, -1):
        root[merges[i, 0]] = root[merges[i, 1]] = root[leaves + i]
    return root[:leaves]


@kernel
def _contours(regions: np.ndarray, merges: np.ndarray, heights: np.ndarray) -> np.ndarray:
    leaves = len(merges) + 1
    parent = np.zeros(2 * leaves - 1, np.int64)
    for i in range(len(merges)):
        parent[merges[i, 0]] = parent[merges[i, 1]] = leaves + i
    rows, columns = regions.shape
    strength = np.zeros((rows, columns))
    for y in range(rows):
        below = min(y + 1, rows - 1)
        for x in range(columns):
            beside = min(x + 1, columns - 1)
            common = np.int64(regions[y, x])
            for corner in (regions[y, beside], regions[below, x], regions[below, beside]):
                other = np.int64(corner)
                # A parent is numbered above its children, so the lower one climbs.
                while other != common:
                    common, other = max(common, other), parent[min(common, other)]
            if common >= leaves:
                strength[y, x] = heights[common - leaves]
    return strength
