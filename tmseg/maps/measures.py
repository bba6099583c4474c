"""The size, place and shape of each region of a map, as columns of a table."""

from typing import Any

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.maps.regions import Regions

Columns = dict[str, np.ndarray]

# A region whose skeleton is shorter than this many of its own widths has no line to follow.
_COMPACT = 1.6


def sizes(regions: Regions, calibration: Calibration) -> Columns:
    """The columns that cost next to nothing. Positions are from the top left pixel's centre."""
    area, y, x, *spread = _moments(regions, calibration)
    height, width = calibration.row_spacing(y)
    down, across = calibration.spacing or (1, 1)
    top, left, bottom, right = regions.boxes.T
    at_edge = (regions.boxes == _frame(regions)).any(axis=1)
    yy, xx, xy = spread[0] * height**2, spread[1] * width**2, spread[2] * height * width
    mean, difference = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return {
        "label": regions.labels,
        "pixels": regions.pixels,
        "area": area,
        "centroid_x": x * across,
        "centroid_y": y * down,
        "box_x": left * across,
        "box_y": top * down,
        "box_width": (right - left) * across,
        "box_height": (bottom - top) * down,
        "equivalent_diameter": 2 * np.sqrt(area / np.pi),
        "touches_edge": at_edge.astype(np.int8),
        "orientation": np.degrees(np.arctan2(-2 * xy, xx - yy) / 2).round(6) % 180,
        "major_axis": 4 * np.sqrt(mean + difference),
        "minor_axis": 4 * np.sqrt(np.maximum(mean - difference, 0)),
    }


def shapes(
    regions: Regions, calibration: Calibration, area: np.ndarray, wanted: np.ndarray
) -> tuple[Columns, np.ndarray]:
    """The columns that follow outlines and skeletons, and the table of `Skeletons.widths`.

    Only the `wanted` regions get a skeleton.
    """
    # These load numba, which a table of sizes can do without.
    from tmseg.maps.hulls import hulls
    from tmseg.maps.perimeters import perimeters
    from tmseg.maps.skeletons import skeletons

    middles = (regions.boxes[:, 0] + regions.boxes[:, 2] - 1) / 2
    hull = hulls(regions, *calibration.row_spacing(middles))
    perimeter, chords = perimeters(regions, calibration)
    # Chords cut corners, and the hull does not. No outline is shorter than its hull.
    outline = np.maximum(chords, hull.perimeter)
    skeleton, widths = skeletons(regions, wanted, calibration)
    is_compact, widest = skeleton < _COMPACT * hull.narrowest, np.full(len(regions), np.nan)
    length = np.where(is_compact, hull.across_narrowest, skeleton)
    np.fmax.at(widest, widths[0].astype(int), widths[1])
    columns = {
        "perimeter": perimeter,
        "feret_max": hull.longest,
        "feret_min": hull.narrowest,
        "length": length,
        "width": area / length,
        "solidity": regions.pixels / hull.pixels,
        "outline_length": outline,
        "circularity": np.minimum(4 * np.pi * area / outline**2, 1),
        # Rounding at the outline must not put the greatest width below the mean one.
        "max_width": np.where(is_compact, hull.narrowest, np.fmax(widest, area / length)),
    }
    return columns, widths


def on_map(calibration: Calibration, x: Any, y: Any) -> dict[str, Any]:
    """`map_x` and `map_y` of places in pixels from the image's corner, if it is on a map."""
    if not calibration.transform:
        return {}
    a, b, c, d, e, f = calibration.transform
    return {"map_x": a * x + b * y + c, "map_y": d * x + e * y + f}


def _frame(regions: Regions) -> np.ndarray:
    """The image's edges, as a box. If it was cropped by making the rest void, the crop's edges."""
    if len(regions) > 1:
        start, stop = regions.boxes[:, :2].min(axis=0), regions.boxes[:, 2:].max(axis=0)
        if np.prod(stop - start) == regions.pixels.sum():
            return np.r_[start, stop]
    return np.r_[0, 0, regions.shape]


def _moments(regions: Regions, calibration: Calibration) -> list[np.ndarray]:
    """The true area; then in pixels the centroid's y and x, and the covariances yy, xx and xy."""
    # Sums are taken from each box's corner, since large coordinates would drown the spread.
    corner, sums = np.c_[[0, 0], regions.boxes.T[:2]], np.zeros((6, len(regions) + 1))
    for runs in regions.runs:
        (y, x), length = runs.starts(), runs.lengths.astype(float)
        area = np.multiply(*calibration.row_spacing(y))
        y, x = y - corner[0, runs.values], x - corner[1, runs.values] + (length - 1) / 2
        for total, each in zip(sums, (area, y, x, y * y, x * x + (length**2 - 1) / 12, x * y)):
            total += np.bincount(runs.values, each * length, len(total))
    y, x, yy, xx, xy = sums[1:, 1:] / regions.pixels
    return [sums[0, 1:], y + corner[0, 1:], x + corner[1, 1:], yy - y * y, xx - x * x, xy - x * y]
