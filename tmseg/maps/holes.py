"""Splitting shapes that have holes in them, such as nuclei with their nucleoli."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.measure import label

from tmseg.maps.overlaps import largest, overlaps, summed
from tmseg.maps.splitting import depth_inside, split_by_shape

# An outline is convex if no notch in it is deeper than a pixel and this share of its parts' depth.
_NOTCH = 0.2
# Roundness is 1 for a disc and 0.83 for an even triangle. Too few pixels show no shape.
_ROUND, _SLIVER, _FEWEST_PIXELS = 0.85, 0.7, 9
_MOST_ROUND_HOLES = 3


def connected(regions: np.ndarray) -> np.ndarray:
    """Number the pieces of each id but 0. Pixels that meet at a corner are connected."""
    return label(regions).astype(np.int32)


def split_round_holes(regions: np.ndarray, voxel: Sequence[float] | None = None) -> np.ndarray:
    """`split_by_shape`, but with no cut on account of a hole in an object.

    A hole makes necks on either side of it, so it is filled while the cuts are found. The gaps
    between packed objects must stay open, since they are what tells those objects apart.
    """
    holes, hosts = _holes(regions)
    if not hosts.any():
        return split_by_shape(regions, voxel)
    plain = split_by_shape(regions, voxel)
    if regions.ndim == 2:  # In a volume, the gaps between packed bodies are open to the outside.
        hosts[_gaps(holes, plain, np.where(holes, hosts[holes], regions))] = 0
    is_filled = hosts[holes] != 0
    found = split_by_shape(np.where(is_filled, hosts[holes], regions), voxel)
    # A hole is no part of its host, but may be an object of another class.
    return connected(np.where(is_filled, -plain, found))


def _holes(regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A numbered map of the parts that lie inside one other part; and by number, that one's id."""
    parts = label(regions, background=int(regions.min()) - 1).astype(np.int32)
    ids = np.zeros(parts.max() + 1, np.int32)
    ids[parts] = regions
    # The border of 0 is a neighbour too, so that what reaches the edge is no hole.
    pairs = _neighbours(*[np.pad(parts, 1)] * 2)
    # A speck that floats in a hole does not count as the hole's neighbour, and is filled with it.
    is_speck = (np.bincount(pairs[:, 0])[pairs[:, 1]] == 1) & (pairs[:, 1] > 0)
    is_speck &= ids[pairs[:, 0]] == 0
    specks, pairs = pairs[is_speck], pairs[~is_speck]
    pairs = pairs[np.bincount(pairs[:, 0])[pairs[:, 0]] == 1]
    hosts = np.zeros_like(ids)
    hosts[pairs[:, 0]] = ids[pairs[:, 1]]
    hosts[0] = 0
    hosts[specks[:, 1]] = hosts[specks[:, 0]]
    return parts * (hosts != 0)[parts], hosts


def _neighbours(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distinct pairs of an id in `first`, and an id in `second` just beyond its outline."""
    tables = []
    for axis in range(first.ndim):
        own, other = np.moveaxis(first, axis, 0), np.moveaxis(second, axis, 0)
        differ = own[1:] != own[:-1]
        for here, there in (own[1:], other[:-1]), (own[:-1], other[1:]):
            tables.append(summed(here[differ], there[differ], np.ones(differ.sum())))
    return summed(*np.concatenate(tables).T)[:, :2]


def _gaps(holes: np.ndarray, plain: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """The holes that are gaps between objects.

    A gap has corners and three objects round it, or is a sliver between two. Either way, the
    outline of those objects together has notches.
    """
    around = np.bincount(_neighbours(holes, plain)[:, 0], minlength=holes.max() + 1)
    hole, host, _ = largest(overlaps(holes, wholes := split_by_shape(filled))).T
    areas, roundness = _areas_and_roundness(holes)
    around, areas, roundness = around[hole], areas[hole], roundness[hole]
    # Only a triangle is told from a round hole. Where gaps are many, some look round by chance.
    is_round = (roundness > _ROUND) & (areas >= _FEWEST_PIXELS) & (around == 3)
    is_round &= np.bincount(host)[host] <= _MOST_ROUND_HOLES
    doubtful = (hole > 0) & np.where(around >= 3, ~is_round, (around == 2) & (roundness < _SLIVER))
    boxes, rims = ndimage.find_objects(wholes), depth_inside(filled) == 1
    depth, notched = depth_inside(plain), []
    for number in np.unique(host[doubtful]).tolist():
        inside = wholes[box := boxes[number - 1]] == number
        sides = ConvexHull(np.argwhere(inside), qhull_options="QJ").equations
        below_hull = -(np.argwhere(inside & rims[box]) @ sides[:, :2].T + sides[:, 2]).max(axis=1)
        parts_depth = depth[box][inside & (holes[box] == 0)].max(initial=0)
        if below_hull.max(initial=0) > 1 + _NOTCH * parts_depth:
            notched.append(number)
    return hole[doubtful & np.isin(host, notched)]


def _areas_and_roundness(holes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By number. Roundness compares the area with that of a disc of the same second moment."""
    places = np.nonzero(holes)
    areas = np.bincount(numbers := holes[places]).clip(1)
    means = ((np.bincount(numbers, at**2.0), np.bincount(numbers, at)) for at in places)
    # A pixel is a square, whose own second moment is 1/6.
    moments = sum(squares / areas - (sums / areas) ** 2 for squares, sums in means) + 1 / 6
    return areas, areas / (2 * np.pi * moments)
