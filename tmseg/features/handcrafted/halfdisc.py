"""Oriented differences between the histograms of a disc's two halves (Martin et al., 2004)."""

from functools import cache

import numpy as np

from tmseg.core.compiler import bare_kernel, kernel

ORIENTATIONS = 8
_REACH = 4
_STRETCH = 512
# Damps bins that hold almost nothing.
_NEARLY_EMPTY = 0.05


@cache
def _wedges() -> tuple[np.ndarray, np.ndarray]:
    """(wedge, dy, dx) over half the disc, and weights: a cell on a dividing line is shared."""
    cells = []
    for dy in range(_REACH + 1):
        for dx in range(-_REACH if dy else 1, _REACH + 1):
            if dy * dy + dx * dx <= (_REACH + 0.3) ** 2:
                position = np.arctan2(dy, dx) / np.pi * ORIENTATIONS
                if abs(position - round(position)) > 0.25:
                    cells.append((int(position), dy, dx, 1.0))
                    continue
                line = round(position)
                flip = 1 if line else -1
                cells.append((line, dy, dx, 0.5))
                cells.append(((line - 1) % ORIENTATIONS, flip * dy, flip * dx, 0.5))
    # The kernel takes a wedge's cells four at a time, so each is padded with weightless ones.
    for wedge in range(ORIENTATIONS):
        cells += [(wedge, 0, 0, 0.0)] * (-sum(cell[0] == wedge for cell in cells) % 4)
    table = np.array(sorted(cells))
    return table[:, :3].astype(np.int64), table[:, 3].astype(np.float32)


def halfdisc_gradients(positions: np.ndarray, bins: int, step: int) -> np.ndarray:
    """Chi-squared distance between the halves of a disc of radius about 4 `step` pixels.

    `positions`, (H, W) float32 from 0 to `bins` - 1, is shared between the two nearest bins.
    Returns (8, ceil(H / step), ceil(W / step)); entry o has the diameter at o * 22.5 degrees.
    """
    histograms = _histograms(np.ascontiguousarray(positions, np.float32), bins, step)
    used = histograms[histograms.any(axis=(1, 2))]
    padded = np.pad(used, ((0, 0), (_REACH, _REACH), (_REACH, _REACH)), "symmetric")
    return _distances(padded, padded.any(axis=2), *_wedges())[:, _REACH:-_REACH, _REACH:-_REACH]


@kernel
def _histograms(positions: np.ndarray, bins: int, step: int) -> np.ndarray:
    height, width = positions.shape
    rows, columns = -(-height // step), -(-width // step)
    histograms = np.zeros((bins + 1, rows, columns), np.float32)
    share = np.float32(1 / step**2)
    for row in range(rows):
        for y in range(row * step, (row + 1) * step):
            for column in range(columns):
                for x in range(column * step, (column + 1) * step):
                    position = positions[min(y, height - 1), min(x, width - 1)]
                    lower = np.uint32(position)
                    upper_share = (position - np.float32(lower)) * share
                    histograms[lower, row, column] += share - upper_share
                    histograms[lower + 1, row, column] += upper_share
    return histograms


@kernel
def _distances(
    padded: np.ndarray, occupied: np.ndarray, cells: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The padded planes are read as one long row, a cache-sized stretch at a time.

    Most bins are empty in any few rows, which `occupied` tells, and add nothing there.
    """
    bins, height, width = padded.shape
    planes = padded.reshape(bins, -1)
    distances = np.zeros((ORIENTATIONS, height * width), np.float32)
    scratch = np.empty((ORIENTATIONS + 2, _STRETCH), np.float32)
    offsets = cells[:, 1] * width + cells[:, 2]
    first = _REACH * width + _REACH
    for start in range(first, height * width - first, _STRETCH):
        length = min(_STRETCH, height * width - first - start)
        for bin_ in range(bins):
            if occupied[
                bin_, (start - first) // width : (start + length + first) // width + 1
            ].any():
                _add_bin(planes[bin_], start, length, cells, offsets, weights, scratch, distances)
    return distances.reshape(ORIENTATIONS, height, width)


@bare_kernel
def _add_bin(
    plane: np.ndarray,
    start: int,
    length: int,
    cells: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Turning the diameter by one step moves one wedge to each side."""
    total, difference = scratch[ORIENTATIONS], scratch[ORIENTATIONS + 1]
    for row in range(len(scratch)):
        values = scratch[row]
        for x in range(length):
            values[x] = 0
    area = np.float32(0)
    for i in range(0, len(cells), 4):
        wedge, (a, b, c, d) = scratch[cells[i, 0]], weights[i : i + 4]
        a1, a2 = plane[start + offsets[i] :], plane[start - offsets[i] :]
        b1, b2 = plane[start + offsets[i + 1] :], plane[start - offsets[i + 1] :]
        c1, c2 = plane[start + offsets[i + 2] :], plane[start - offsets[i + 2] :]
        d1, d2 = plane[start + offsets[i + 3] :], plane[start - offsets[i + 3] :]
        area += np.float32(2) * (a + b + c + d)
        for x in range(length):
            here = a * a1[x] + b * b1[x] + c * c1[x] + d * d1[x]
            there = a * a2[x] + b * b2[x] + c * c2[x] + d * d2[x]
            wedge[x] += here - there
            total[x] += here + there
    for x in range(length):
        total[x] = np.float32(1) / ((total[x] + np.float32(_NEARLY_EMPTY)) * area)
    for o in range(ORIENTATIONS):
        wedge = scratch[o]
        for x in range(length):
            difference[x] += wedge[x]
    for o in range(ORIENTATIONS):
        wedge, distance = scratch[o], distances[o, start:]
        for x in range(length):
            distance[x] += difference[x] * difference[x] * total[x]
            difference[x] -= wedge[x] + wedge[x]
