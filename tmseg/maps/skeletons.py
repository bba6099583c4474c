"""Each region's skeleton: its length from tip to tip, and the region's width all along it."""

from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.compiler import kernel
from tmseg.maps.regions import WIDEST_ACROSS_WINDOWS, Regions
from tmseg.maps.thinning import thin_each

# All that shapes a skeleton within a window lies inside this margin.
_MARGIN = 2 * WIDEST_ACROSS_WINDOWS
# Thinning leaves a crooked tail towards each corner, along which the depth falls by .71 a pixel.
# An end is cut back as far as the depth falls faster than this, and then continued straight on.
_CORNER_SLOPE = 0.3
_PRUNINGS = 3
_SMOOTHINGS = 4
_RAY_STEP = 0.25


def depths(regions: np.ndarray) -> np.ndarray:
    """About how far each pixel's centre is from its region's outline."""
    values, cross = regions.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    inner = (cv2.morphologyEx(values, cv2.MORPH_GRADIENT, cross) == 0) & (regions > 0)
    inner[[0, -1]] = inner[:, [0, -1]] = False
    return cv2.distanceTransform(inner.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) + 0.5


class Skeletons(NamedTuple):
    """What the skeletons of a map's regions measure."""

    # By region, branches included. NaN if it has no skeleton.
    lengths: np.ndarray
    # Three rows, with a column for each point of a skeleton: its region, from 0; the region's
    # width there; and the length of line that the point stands for.
    widths: np.ndarray


def skeletons(regions: Regions, wanted: np.ndarray, calibration: Calibration) -> Skeletons:
    """A region has none unless it is `wanted`, nor if it crosses windows and is too wide."""
    lengths, known = np.zeros(len(regions) + 1), np.r_[False, wanted]
    tables = [np.zeros((3, 0))]
    margin = _MARGIN if len(regions.runs) > 1 else 0
    for (rows, columns), numbers in regions.padded(margin):
        numbers *= known[numbers]
        if not numbers.any():
            continue
        depth = depths(numbers)
        if margin:
            top, left, bottom, right = regions.boxes.T
            inside = (top >= rows.start) & (bottom <= rows.stop)
            inside &= (left >= columns.start) & (right <= columns.stop)
            wide = numbers[depth > WIDEST_ACROSS_WINDOWS / 2]
            known[wide] &= inside[wide - 1]
            numbers *= known[numbers]
        skeleton = thin_each(numbers)
        nodes, links, depth = _pruned(skeleton, np.pad(depth, 1).ravel())
        points = np.array(np.divmod(nodes, skeleton.shape[1])) - 1
        y, x = points + np.array([[rows.start], [columns.start]]) - margin
        own = (rows.start <= y) & (y < rows.stop) & (columns.start <= x) & (x < columns.stop)
        spacing, owners = np.array(calibration.row_spacing(y)), numbers[tuple(points)]
        # A staircase of pixels is up to 8% longer than the line that it stands for.
        smooth = _smoothed(points, links)
        tips = _rays(numbers, points, _ways_out(points, links, depth), 5 * depth + 1)
        shares = _shares(smooth, links, tips, *spacing)
        lengths += np.bincount(owners[own], shares[own], len(lengths))
        widths = _widths(numbers, points, smooth, links, depth, spacing)
        tables.append(np.array([owners - 1, widths, shares])[:, own & (widths * shares > 0)])
    table = np.hstack(tables)
    has_skeleton = known[table[0].astype(int) + 1]
    return Skeletons(np.where(known, lengths, np.nan)[1:], table[:, has_skeleton])


def _pruned(skeleton: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels that stay, the places of their neighbours among them, and their depths."""
    flat, width = skeleton.ravel(), skeleton.shape[1]
    nodes = np.flatnonzero(flat)
    for _ in range(_PRUNINGS):
        cut = _spurs(nodes, _links(flat, nodes, width), depth[nodes], width)
        flat[nodes[cut]] = 0
        nodes = nodes[~cut]
    return nodes, _links(flat, nodes, width), depth[nodes]


@kernel
def _links(flat: np.ndarray, nodes: np.ndarray, width: int) -> np.ndarray:
    """Each node's neighbours, padded with -1. No link cuts a corner that has a node in it."""
    links, counts = np.full((len(nodes), 4), -1, np.int32), np.zeros(len(nodes), np.int8)
    for node, pixel in enumerate(nodes):
        region = flat[pixel]
        for down, right in (0, 1), (width, -1), (width, 0), (width, 1):
            has_corner = flat[pixel + down] == region or flat[pixel + right] == region
            if flat[pixel + down + right] != region or (down and right and has_corner):
                continue
            other = node + np.searchsorted(nodes[node : node + width + 2], pixel + down + right)
            links[node, counts[node]], links[other, counts[other]] = other, node
            counts[node] += 1
            counts[other] += 1
    return links


@kernel
def _spurs(nodes: np.ndarray, links: np.ndarray, depth: np.ndarray, width: int) -> np.ndarray:
    """Walk in from each end, and mark tails into corners and branches that are only bumps.

    A bump stands out from the region's side by less than the region's width there.
    """
    cut, path = np.zeros(len(nodes), np.bool_), np.empty(len(nodes), np.int32)
    for end in np.flatnonzero((links[:, 0] >= 0) & (links[:, 1] < 0)):
        before, node, steps, walked, best, spur = end, end, 0, 0.0, depth[end], 0
        while node == end or (links[node, 1] >= 0 and links[node, 2] < 0):
            path[steps] = node
            before, node = node, links[node, 1] if links[node, 0] == before else links[node, 0]
            steps += 1
            walked += 1 if abs(nodes[node] - nodes[before]) in (1, width) else 2**0.5
            if depth[node] - _CORNER_SLOPE * walked > best:
                best, spur = depth[node] - _CORNER_SLOPE * walked, steps
        if links[node, 2] >= 0 and walked + depth[end] < 2 * depth[node] + 2:
            spur = steps
        cut[path[:spur]] = True
    return cut


@kernel
def _ways_out(points: np.ndarray, links: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The direction in which each end of a skeleton goes on. It is 0 for the other nodes."""
    ways = np.zeros(points.shape)
    for end in np.flatnonzero((links[:, 0] >= 0) & (links[:, 1] < 0)):
        before, node = end, links[end, 0]
        for _ in range(int(2 * depth[end]) + 3):
            if links[node, 1] >= 0 and links[node, 2] < 0:
                before, node = node, links[node, 1] if links[node, 0] == before else links[node, 0]
        ways[:, end] = points[:, end] - points[:, node]
    return ways


@kernel
def _rays(
    numbers: np.ndarray, points: np.ndarray, ways: np.ndarray, most: np.ndarray
) -> np.ndarray:
    """The vector from each point, along its way, to its region's outline or for `most` pixels."""
    rays, (height, width) = np.zeros(points.shape), numbers.shape
    for at in np.flatnonzero((ways[0] != 0) | (ways[1] != 0)):
        y, x, down, right = points[0, at], points[1, at], ways[0, at], ways[1, at]
        step = _RAY_STEP / np.hypot(down, right)
        reach = step / 2
        for _ in range(int(most[at] / _RAY_STEP)):
            row, column = round(y + reach * down), round(x + reach * right)
            if not (0 <= row < height and 0 <= column < width):
                break
            if numbers[row, column] != numbers[y, x]:
                break
            reach += step
        rays[0, at], rays[1, at] = (reach - step / 2) * down, (reach - step / 2) * right
    return rays


def _is_inner(links: np.ndarray) -> np.ndarray:
    """Whether each node lies along a line, and is neither an end nor a fork."""
    return (links >= 0).sum(axis=1) == 2


def _smoothed(values: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Each row of the nodes' values, averaged along the lines. Ends and forks keep theirs."""
    inner, values = np.flatnonzero(_is_inner(links)), values.astype(float)
    for _ in range(_SMOOTHINGS):
        sides = values[..., links[inner, 0]] + values[..., links[inner, 1]]
        values[..., inner] = values[..., inner] / 2 + sides / 4
    return values


def _widths(
    numbers: np.ndarray,
    points: np.ndarray,
    smooth: np.ndarray,
    links: np.ndarray,
    depth: np.ndarray,
    spacing: np.ndarray,
) -> np.ndarray:
    """The region's width at each node, at right angles to the line. It is 0 at ends and forks."""
    inner = _is_inner(links)
    down, right = (smooth[:, links[:, 0]] - smooth[:, links[:, 1]]) * spacing * inner
    across = np.array([right, -down]) / spacing
    # Beside a fork, a ray may run up the other branch. The widest disc that fits limits that.
    most = 2 * depth.astype(float) + 1
    chords = _rays(numbers, points, across, most) - _rays(numbers, points, -across, most)
    widths = np.minimum(np.hypot(*(chords * spacing)), most * spacing.max(axis=0))
    # Ends and forks have no width of their own, and so no part in their neighbours' means.
    total, weight = _smoothed(np.array([widths, inner]), links)
    return total / np.where(inner, weight, np.inf)


def _shares(
    points: np.ndarray, links: np.ndarray, tips: np.ndarray, height: np.ndarray, width: np.ndarray
) -> np.ndarray:
    """Each node's part of the length: half of each of its links, and the way to its tip."""
    node, slot = np.nonzero(links >= 0)
    down, right = points[:, links[node, slot]] - points[:, node]
    halves = np.bincount(node, np.hypot(down * height[node], right * width[node]) / 2, len(links))
    return halves + np.hypot(tips[0] * height, tips[1] * width)
