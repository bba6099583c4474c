"""What follows from a region's convex hull: its Feret diameters and its solidity."""

from typing import NamedTuple

import numpy as np

from tmseg.core.compiler import kernel
from tmseg.maps.regions import Regions


class Hulls(NamedTuple):
    """One value for each region."""

    longest: np.ndarray
    narrowest: np.ndarray
    across_narrowest: np.ndarray  # The extent at right angles to `narrowest`.
    perimeter: np.ndarray
    pixels: np.ndarray  # Inside scikit-image's hull, which passes through the pixels' sides.


def hulls(regions: Regions, height: np.ndarray, width: np.ndarray) -> Hulls:
    """`height` and `width` are those of each region's pixels."""
    top, _, bottom, _ = regions.boxes.T
    starts = np.r_[0, np.cumsum(bottom - top)]
    # The first and last column of each region in each of its rows; -1 is a row that it skips.
    first, last = np.full(starts[-1], regions.shape[1], np.int32), np.full(starts[-1], -1, np.int32)
    for runs in regions.runs:
        inside = runs.values > 0
        y, x = (each[inside].astype(np.int32) for each in runs.starts())
        rows = (starts[:-1] - top)[runs.values[inside] - 1] + y
        np.minimum.at(first, rows, x)
        np.maximum.at(last, rows, x + runs.lengths[inside] - 1)
    return Hulls(*_measured(first, last, starts, height, width))


@kernel
def _measured(
    first: np.ndarray, last: np.ndarray, starts: np.ndarray, height: np.ndarray, width: np.ndarray
) -> np.ndarray:
    results = np.empty((5, len(height)))
    for n in range(len(height)):
        corners = _corners(first[starts[n] : starts[n + 1]], last[starts[n] : starts[n + 1]])
        outline = [complex(at.real * width[n], at.imag * height[n]) for at in _grown(corners)]
        results[0, n], results[1, n], results[2, n], results[3, n] = _extents(outline)
        results[4, n] = _pixels_inside(corners, starts[n + 1] - starts[n])
    return results


@kernel
def _corners(first: np.ndarray, last: np.ndarray) -> list[complex]:
    """The hull of the pixels' centres, as x + iy, down its right side and up its left."""
    corners, rows = [complex(first[0], 0)], len(first)
    for step in range(2 * rows):
        row = step if step < rows else 2 * rows - 1 - step
        point = complex(last[row] if step < rows else first[row], row)
        if last[row] < 0 or point == corners[-1]:
            continue
        while len(corners) > 1:
            turn = (point - corners[-1]) * (corners[-1] - corners[-2]).conjugate()
            if turn.imag > 0 or (turn.imag == 0 and turn.real < 0):  # A line's end turns back.
                break
            corners.pop()
        corners.append(point)
    return corners  # The first is also the last.


@kernel
def _grown(corners: list[complex]) -> list[complex]:
    """The hull with each side moved halfway out to the next parallel line of pixel centres.

    The true outline lies between the two. A hull of the pixels' corners, as ImageJ takes it,
    makes a turned shape up to 1.4 pixels too wide.
    """
    low = high = corners[0]
    for at in corners:
        low = complex(min(low.real, at.real), min(low.imag, at.imag))
        high = complex(max(high.real, at.real), max(high.imag, at.imag))
    low, high = low - (0.5 + 0.5j), high + (0.5 + 0.5j)
    outline = [low, complex(high.real, low.imag), high, complex(low.real, high.imag)]
    for n in range(1, len(corners)):
        side = corners[n] - corners[n - 1]
        side = side.conjugate() / np.gcd(int(side.real), int(side.imag))
        clipped = outline[:0]
        for k, after in enumerate(outline):
            before = outline[k - 1]
            was, now = [((at - corners[n]) * side).imag + 0.5 for at in (before, after)]
            if was * now < 0:
                clipped.append(before + (after - before) * (was / (was - now)))
            if now >= 0:
                clipped.append(after)
        outline = clipped
    return outline


@kernel
def _extents(outline: list[complex]) -> tuple[float, float, float, float]:
    """The first four fields of `Hulls`. A convex polygon is narrowest across one of its sides."""
    longest, narrowest, across, perimeter = 0.0, np.inf, 0.0, 0.0
    for n, corner in enumerate(outline):
        side = corner - outline[n - 1]
        length = abs(side)
        if length == 0:
            continue
        low = high = back = ahead = 0.0
        for other in outline:
            seen = (other - corner) * side.conjugate() * (1 / length)
            longest = max(longest, seen.real**2 + seen.imag**2)
            low, high = min(low, seen.imag), max(high, seen.imag)
            back, ahead = min(back, seen.real), max(ahead, seen.real)
        if high - low < narrowest:
            narrowest, across = high - low, ahead - back
        perimeter += length
    return longest**0.5, narrowest, across, perimeter


@kernel
def _pixels_inside(corners: list[complex], rows: int) -> int:
    """The hull reaches half a pixel further than the centres: up, down, left and right."""
    left, right = np.full(rows, np.inf), np.full(rows, -np.inf)
    for n, end in enumerate(corners):
        start = corners[n - 1]
        halves = int(2 * abs(end.imag - start.imag))
        for half in range(halves + 1):
            share = half / halves if halves else 1.0
            x, twice_y = start.real + (end - start).real * share, round(2 * start.imag)
            twice_y += half if end.imag > start.imag else -half
            reach = 1e-9 if twice_y % 2 else 0.5 + 1e-9
            for row in twice_y // 2, (twice_y + 1) // 2:
                left[row], right[row] = min(left[row], x - reach), max(right[row], x + reach)
    count = 0
    for row in range(rows):
        count += int(np.floor(right[row]) - np.ceil(left[row])) + 1
    return count
