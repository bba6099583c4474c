"""Telling touching objects apart: each is a peak of some height map, with its slopes."""

import cv2
import numpy as np

from tmseg.core.compiler import kernel

# Two parts of a shape are two objects if the neck between them is narrower than this share of the
# thinner part, by more than the half pixel or so that a ragged outline explains.
_NECK, _RAGGEDNESS = 0.95, 0.5


def depth_inside(regions: np.ndarray) -> np.ndarray:
    """Each pixel's distance to another region, as float32. The image's edge does not count."""
    inner = np.ones(regions.shape, bool)
    across, down = regions[:, 1:] == regions[:, :-1], regions[1:] == regions[:-1]
    inner[:, 1:] &= across
    inner[:, :-1] &= across
    inner[1:] &= down
    inner[:-1] &= down
    distance = cv2.distanceTransform(inner.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.minimum(distance, max(regions.shape)) + 1


def split_by_shape(regions: np.ndarray) -> np.ndarray:
    """Number the pieces of each id but 0, cut at their necks."""
    return peaks(depth_inside(regions), regions, _NECK, _RAGGEDNESS)


def peaks(height: np.ndarray, regions: np.ndarray, share: float, drop: float) -> np.ndarray:
    """A watershed inside each region but 0, as int32 numbers from 1.

    Two peaks are one if the pass between them reaches `share` of the lower one, less `drop`.
    """
    regions = np.pad(regions.astype(np.int32, copy=False), 1)
    height = np.pad(height.astype(np.float32, copy=False), 1).ravel()
    inside = np.flatnonzero(regions)
    order = inside[np.argsort(-height[inside], kind="stable")]
    found = _flood(height, regions.ravel(), order, regions.shape[1], share, drop)
    return found.reshape(regions.shape)[1:-1, 1:-1].copy()


@kernel
def _flood(
    height: np.ndarray, regions: np.ndarray, order: np.ndarray, row: int, share: float, drop: float
) -> np.ndarray:
    """From the top down. Peaks are numbered as they appear, so the lower has the larger number."""
    found = np.zeros(len(height), np.int32)
    parent, top = np.zeros(len(order) + 1, np.int32), np.zeros(len(order) + 1, np.float32)
    count = 0
    for at in order:
        steepest = -np.inf
        for step in (-row, -1, 1, row, -row - 1, -row + 1, row - 1, row + 1):
            if not found[at + step] or regions[at + step] != regions[at]:
                continue
            own, other = _root(parent, found[at]), _root(parent, found[at + step])
            if own and height[at] >= share * top[max(own, other)] - drop:
                parent[max(own, other)] = min(own, other)
            slope = (height[at + step] - height[at]) * (1 if abs(step) in (1, row) else 0.5**0.5)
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
