"""Which pixels a stroke or a polygon covers: those whose centres lie inside it.

OpenCV's drawing rounds widths to odd numbers and adds a polygon's edge pixels, which biases areas.
Points are (x, y), with the array's corner at (0, 0).
"""

import numpy as np


def under_stroke(points: np.ndarray, shape: tuple[int, ...], width: float) -> np.ndarray:
    """The pixels whose centres are within half the width of the line through the points."""
    # Without the nudge, a stroke along the pixels' centres would take both rows on its edges.
    ends, radius = points + 1e-6, width / 2
    starts = np.vstack([ends[:1], ends[:-1]])
    low, high = np.sort([starts[:, 1], ends[:, 1]], axis=0)
    centres = np.arange(shape[0])[:, None] + 0.5
    rows, segments = np.nonzero((low - radius <= centres) & (centres <= high + radius))
    (x0, y0), (x1, y1), y = starts[segments].T, ends[segments].T, rows + 0.5
    # A segment covers one run of a row. The run ends on a round cap or on a straight side, so
    # collect where the row crosses each of those, with NaN where it does not.
    crossings = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for sign in (-1, 1):
            crossings.append(x0 + sign * np.sqrt(radius**2 - (y - y0) ** 2))
            crossings.append(x1 + sign * np.sqrt(radius**2 - (y - y1) ** 2))
            offset = sign * radius / np.hypot(x1 - x0, y1 - y0)
            along = (y - y0 - offset * (x1 - x0)) / (y1 - y0)
            side = x0 - offset * (y1 - y0) + along * (x1 - x0)
            crossings.append(np.where((along >= 0) & (along <= 1), side, np.nan))
    runs = np.zeros((shape[0], shape[1] + 1), np.int32)
    np.add.at(runs, (rows, _next_column(np.fmin.reduce(crossings), shape)), 1)
    np.add.at(runs, (rows, _next_column(np.fmax.reduce(crossings), shape)), -1)
    return runs.cumsum(axis=1, dtype=np.int32)[:, :-1] > 0


def inside_polygon(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres are inside the polygon, by the even-odd rule."""
    (x0, y0), (x1, y1) = points.T, np.roll(points, 1, axis=0).T
    centres = np.arange(shape[0])[:, None] + 0.5
    rows, edges = np.nonzero((y0 <= centres) != (y1 <= centres))
    along = (rows + 0.5 - y0[edges]) / (y1 - y0)[edges]
    columns = _next_column(x0[edges] + along * (x1 - x0)[edges], shape)
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _next_column(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The first column whose centre is not to the left of x."""
    return np.ceil(np.nan_to_num(x) - 0.5).clip(0, shape[1]).astype(int)
