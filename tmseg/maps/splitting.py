"""Telling touching objects apart, in a plane or in a volume.

Each object is a peak of a height map, together with the slopes that lead up to it. `voxel` is
the size of one step along each axis, in any one unit; without it, all steps are equal.
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from tmseg.core.compiler import kernel

# Two parts of a shape are two objects if the neck between them is narrower than this share of the
# thinner part, by more than the half pixel or so that a ragged outline explains.
_NECK, _RAGGEDNESS = 0.95, 0.5


def depth_inside(regions: np.ndarray, voxel: Sequence[float] | None = None) -> np.ndarray:
    """Each pixel's distance to another region, as float32, in units of the shortest step.

    A pixel beside another region has depth 1. The array's edge does not count as an outline.
    """
    steps = _relative_steps(regions, voxel)
    squares = np.full(regions.shape, (steps * regions.shape).max() ** 2, np.float32)
    for axis in range(regions.ndim):
        ids, along = np.moveaxis(regions, axis, 0), np.moveaxis(squares, axis, 0)
        changes = ids[1:] != ids[:-1]
        along[1:][changes] = along[:-1][changes] = 0
    # OpenCV's exact transform rounds by where the array lies in memory, so that results differ
    # from run to run, and it has no 3-D. SciPy's needs about ten times the memory of this one.
    for axis, step in enumerate(steps):
        before = math.prod(regions.shape[:axis])
        _spread_squares(squares.reshape(before, regions.shape[axis], -1), step**2)
    return np.sqrt(squares, out=squares) + 1


def _relative_steps(regions: np.ndarray, voxel: Sequence[float] | None) -> np.ndarray:
    return np.ones(regions.ndim) if voxel is None else np.divide(voxel, min(voxel))


@kernel
def _spread_squares(squares: np.ndarray, weight: float) -> None:
    """Along the middle axis, lower each value to the least `squares[j] + weight * (i - j) ** 2`.

    Done for each axis in turn, this gives exact squared distances. The least values lie on the
    lower envelope of one parabola for each j (Felzenszwalb and Huttenlocher's method).
    """
    length = squares.shape[1]
    # The envelope's parabolas: where each is centred, its value there, and where it takes over.
    centres, values, starts = np.zeros(length), np.zeros(length), np.zeros(length)
    for outer, inner in np.ndindex(squares.shape[0], squares.shape[2]):
        line, count = squares[outer, :, inner], 0
        for at in range(length):
            start = -np.inf
            while count:
                centre = centres[count - 1]
                start = ((line[at] - values[count - 1]) / weight / (at - centre) + at + centre) / 2
                if start > starts[count - 1]:
                    break
                count -= 1
            centres[count], values[count], starts[count] = at, line[at], start
            count += 1
        for at in range(length - 1, -1, -1):
            while starts[count - 1] > at:
                count -= 1
            line[at] = values[count - 1] + weight * (at - centres[count - 1]) ** 2


def split_by_shape(regions: np.ndarray, voxel: Sequence[float] | None = None) -> np.ndarray:
    """Number the pieces of each id but 0, cut at their necks."""
    return peaks(depth_inside(regions, voxel), regions, _NECK, _RAGGEDNESS, voxel)


def peaks(
    height: np.ndarray,
    regions: np.ndarray,
    share: float,
    drop: float,
    voxel: Sequence[float] | None = None,
) -> np.ndarray:
    """A watershed inside each region but 0, as int32 numbers from 1.

    Two peaks are one if the pass between them reaches `share` of the lower one, less `drop`.
    Pixels that meet only at a corner are neighbours too.
    """
    # A border of zeros gives every pixel all its neighbours, at fixed offsets in the flat array.
    regions = np.pad(np.ascontiguousarray(regions, np.int32), 1)
    height = np.pad(height.astype(np.float32, copy=False), 1).ravel()
    moves = np.array(sorted(product((-1, 0, 1), repeat=regions.ndim), key=np.count_nonzero)[1:])
    offsets = moves @ regions.strides // regions.itemsize
    nearness = np.square(moves * _relative_steps(regions, voxel)).sum(1) ** -0.5
    inside = np.flatnonzero(regions)
    order = inside[np.argsort(-height[inside], kind="stable")]
    found = _flood(height, regions.ravel(), order, offsets, nearness, share, drop)
    return found.reshape(regions.shape)[(slice(1, -1),) * regions.ndim].copy()


@kernel
def _flood(
    height: np.ndarray,
    regions: np.ndarray,
    order: np.ndarray,
    offsets: np.ndarray,
    nearness: np.ndarray,
    share: float,
    drop: float,
) -> np.ndarray:
    """From the top down, each pixel joins the neighbour that lies most steeply above it.

    A pixel with none starts a peak. So of two peaks, the lower has the larger number. Peaks that
    turn out to be one are merged in the union-find forest `parent`.
    """
    found = np.zeros(len(height), np.int32)
    parent, top = np.zeros(len(order) + 1, np.int32), np.zeros(len(order) + 1, np.float32)
    count = 0
    for at in order:
        steepest = -np.inf
        for move, step in enumerate(offsets):
            if not found[at + step] or regions[at + step] != regions[at]:
                continue
            own, other = _root(parent, found[at]), _root(parent, found[at + step])
            if own and height[at] >= share * top[max(own, other)] - drop:
                parent[max(own, other)] = min(own, other)
            slope = (height[at + step] - height[at]) * nearness[move]
            if slope > steepest:
                steepest, found[at] = slope, other
        if not found[at]:
            count += 1
            found[at], parent[count], top[count] = count, count, height[at]
    numbers, used = np.zeros(count + 1, np.int32), 0
    for at in range(len(found)):
        peak = _root(parent, found[at])
        if peak and not numbers[peak]:
            used += 1
            numbers[peak] = used
        found[at] = numbers[peak]
    return found


@kernel
def _root(parent: np.ndarray, peak: int) -> int:
    while parent[peak] != peak:
        parent[peak] = parent[parent[peak]]
        peak = parent[peak]
    return peak


def only(objects: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The objects for whose number `kept` is true, numbered from 1 again."""
    kept = np.r_[False, kept[1:]]
    return (np.cumsum(kept, dtype=np.int32) * kept)[objects]


def highest(values: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """By number, each object's highest value, or 0 if that is higher."""
    tops = np.zeros(objects.max() + 1, values.dtype)
    np.maximum.at(tops, objects.ravel(), values.ravel())
    return tops
