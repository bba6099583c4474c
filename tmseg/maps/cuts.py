"""Cutting a hierarchy of regions, and drawing it as a boundary map."""

import numpy as np

from tmseg.core.checks import as_labels
from tmseg.core.compiler import kernel
from tmseg.core.errors import DataError
from tmseg.core.records import Hierarchy
from tmseg.core.settings.boundaries import CutSettings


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
    settings, hierarchy = CutSettings(threshold, count), checked(hierarchy)
    return cut_lookup(hierarchy, settings.threshold, settings.count)[hierarchy.regions]


def contour_map(hierarchy: Hierarchy, regions: np.ndarray | None = None) -> np.ndarray:
    """The height at which each pixel stops being a boundary, by the benchmark's 2x2 rule.

    `regions` stands in for the hierarchy's own, to draw it at another size.
    """
    if regions is not None:
        hierarchy = checked(hierarchy)._replace(regions=regions)
    return _contours(*checked(hierarchy))


def checked(hierarchy: Hierarchy) -> Hierarchy:
    """The hierarchy in the types that the kernels take, if it is a tree."""
    if not isinstance(hierarchy, Hierarchy):
        raise DataError("hierarchy must be a Hierarchy, as build_hierarchy makes it")
    regions = as_labels(hierarchy.regions, "regions")
    merges, heights = np.asarray(hierarchy.merges), np.asarray(hierarchy.heights)
    shaped = heights.ndim == 1 and merges.shape == (len(heights), 2)
    if not (shaped and merges.dtype.kind in "iu" and heights.dtype.kind in "iuf"):
        raise DataError("a hierarchy needs (n - 1, 2) integer merges, and a height for each")
    parents = len(merges) + 1 + np.arange(len(merges))
    each_once = np.array_equal(np.sort(merges, axis=None), np.arange(merges.size))
    if not (each_once and (merges < parents[:, None]).all()):
        raise DataError("a hierarchy must merge every region once, after it is made")
    if regions.min() < 0 or regions.max() > len(merges):
        raise DataError(f"a hierarchy of {len(merges)} merges has regions from 0 to {len(merges)}")
    if not (np.isfinite(heights).all() and (heights[1:] >= heights[:-1]).all()):
        raise DataError("a hierarchy's heights must be finite, and never fall")
    return Hierarchy(regions, np.ascontiguousarray(merges, np.int32), heights.astype(np.float64))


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
