"""The frequency and connection masks of "Topic Masks for Image Segmentation"."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from tmseg.core.compiler import kernel
from tmseg.core.random_kernels import random_bits, substream
from tmseg.core.random_streams import stream_seed
from tmseg.core.settings.cleaning import MaskSettings
from tmseg.maps.ids import compact

# With more labels than this, a histogram per column costs more than it saves.
_FEW_LABELS = 32


def frequency_mask(
    labels: np.ndarray, size: int = 3, iterations: int = 1, *, seed: int = 0, key: str = ""
) -> np.ndarray:
    """Give each cell the most frequent label in its size x size window, itself excluded.

    `labels` is a 2-D integer array. Void cells (-1) neither vote nor change. Ties are broken at
    random, by a stream that `seed` and `key` name.
    """
    return apply_mask(labels, MaskSettings("frequency", size, 1, iterations), seed=seed, key=key)


def connection_mask(
    labels: np.ndarray,
    size: int = 11,
    proportion: float = 0.3,
    iterations: int = 50,
    *,
    seed: int = 0,
    key: str = "",
) -> np.ndarray:
    """The frequency mask, sparing cells that are 8-connected to `proportion` of their window."""
    settings = MaskSettings("connection", size, proportion, iterations)
    return apply_mask(labels, settings, seed=seed, key=key)


def apply_mask(
    labels: np.ndarray, settings: MaskSettings, *, seed: int = 0, key: str = ""
) -> np.ndarray:
    """Either mask, as `settings` say. Returns int32."""
    ids, grid = compact(labels)
    for following in islice(mask_passes(grid, settings, seed, key), settings.passes):
        grid = following
    return ids[grid]


def mask_passes(
    grid: np.ndarray, settings: MaskSettings, seed: int, key: str
) -> Iterator[np.ndarray]:
    """A `compact` grid after each pass. It ends when no further pass could change anything."""
    proportion = float(settings.proportion) if settings.method == "connection" else 2.0
    stream, labels = stream_seed(seed, "mask", key), int(grid.max()) + 1
    unsettled, number = np.ones(len(grid), np.bool_), 0
    while unsettled.any():
        grid, unsettled = mask_pass(
            grid, unsettled, labels, settings.window // 2, proportion, stream, number
        )
        number += 1
        yield grid


@kernel
def mask_pass(
    grid: np.ndarray,
    unsettled: np.ndarray,
    labels: int,
    reach: int,
    proportion: float,
    stream: int,
    number: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The next grid, and its rows whose windows changed or held a tie. Label 0 is void."""
    rows, columns = grid.shape
    result, next_unsettled = grid.copy(), np.zeros(rows, np.bool_)
    stream = substream(stream, number)
    few = labels <= _FEW_LABELS
    # Running sums along the row of the window's column histograms, label by label.
    in_column = np.zeros((labels if few else 0, columns), np.int32)
    running = np.zeros((columns + 1, labels if few else 0), np.int32)
    counts = np.zeros(labels, np.int32)
    seen = np.zeros((2 * reach + 1, 2 * reach + 1), np.bool_)
    stack = np.empty((seen.size, 2), np.int64)
    for y in range(-reach, rows):
        if few:
            for row, change in ((y + reach, 1), (y - reach - 1, -1)):
                if 0 <= row < rows:
                    for x in range(columns):
                        in_column[np.uint32(grid[row, x]), x] += change
        if y < 0 or not unsettled[y]:
            continue
        top, bottom = max(y - reach, 0), min(y + reach + 1, rows)
        if few:
            for label in range(labels):
                total = 0
                for x in range(columns):
                    total += in_column[label, x]
                    running[x + 1, label] = total
        for x in range(0 if few else -reach, columns if few else columns + reach + 1):
            left, right = max(x - reach, 0), min(x + reach + 1, columns)
            if not few:
                for column, change in ((x + reach, 1), (x - reach - 1, -1)):
                    if 0 <= column < columns:
                        for row in range(top, bottom):
                            counts[np.uint32(grid[row, column])] += change
                if x < 0 or x >= columns:
                    continue
            own, cells = grid[y, x], (bottom - top) * (right - left)
            alike = running[right, own] - running[left, own] if few else counts[own]
            if own == 0 or 2 * (alike - 1) >= cells:
                continue
            winner, most, tied = own, 0, False
            ties = substream(stream, y * columns + x)
            for i in range(1 if few else 0, labels if few else cells):
                label = i if few else grid[top + i // (right - left), left + i % (right - left)]
                votes = running[right, label] - running[left, label] if few else counts[label]
                votes = (votes - (label == own)) * (label != 0)
                if votes == most and votes and label != winner:
                    tied = True
                    if random_bits(ties, label) > random_bits(ties, winner):
                        winner = label
                elif votes > most:
                    winner, most, tied = label, votes, False
            if winner == own and not tied:
                continue
            if alike / cells >= proportion:
                window = grid[top:bottom, left:right]
                if _is_mass(window, y - top, x - left, proportion, seen, stack):
                    continue
            result[y, x] = winner
            next_unsettled[top:bottom] = True
    return result, next_unsettled


@kernel
def _is_mass(
    window: np.ndarray, y: int, x: int, proportion: float, seen: np.ndarray, stack: np.ndarray
) -> bool:
    """Whether the cells 8-connected to (y, x) through its label make up `proportion`."""
    rows, columns = window.shape
    own = window[y, x]
    seen[:] = False
    seen[y, x] = True
    stack[0, 0], stack[0, 1] = y, x
    visited, found = 0, 1
    while visited < found and found / window.size < proportion:
        y, x = stack[visited, 0], stack[visited, 1]
        visited += 1
        for row in range(max(y - 1, 0), min(y + 2, rows)):
            for column in range(max(x - 1, 0), min(x + 2, columns)):
                if window[row, column] == own and not seen[row, column]:
                    seen[row, column] = True
                    stack[found, 0], stack[found, 1] = row, column
                    found += 1
    return found / window.size >= proportion
