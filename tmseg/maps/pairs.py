"""The two likeliest labels of each pixel, spread from a coarser grid along the image's edges."""

from typing import NamedTuple

import numpy as np

from tmseg.core.compiler import vector_kernel
from tmseg.core.records import VOID

# A pixel hears the 5x5 cells around it. The 25 are padded to a whole number of vector lanes.
_REACH, _SIDE, _LANES = 2, 5, 32
# A cell this far from a pixel's colour, in Lab units, keeps about a third of its weight.
CONTRAST = 10.0
# OpenCV's 8-bit Lab stretches lightness from 100 to 255.
LIGHTNESS = np.float32(100 / 255)


class Pairs(NamedTuple):
    first: np.ndarray  # (H, W) int32
    second: np.ndarray  # (H, W) int32; equal to `first` where no other label is near
    margin: np.ndarray  # (H, W) float32: by how much `first` leads, from -1 to 1


class Axis(NamedTuple):
    """How the cells of a grid lie along one axis of an image."""

    starts: np.ndarray  # (cells + 1,) the first pixel of each cell, then the image's length
    offsets: np.ndarray  # (pixels,) from the centre of the pixel's cell, in cells

    @classmethod
    def of(cls, length: int, cells: int, side: float) -> "Axis":
        places = (np.arange(length) + 0.5) / side
        owners = np.minimum(places.astype(np.int64), cells - 1)
        offsets = (places - owners - 0.5).astype(np.float32)
        return cls(np.searchsorted(owners, np.arange(cells + 1)), offsets)

    @classmethod
    def even(cls, length: int, cells: int) -> "Axis":
        """Cells that fill the length exactly."""
        return cls.of(length, cells, length / cells)

    def weights(self, reach: int, sigma: float) -> np.ndarray:
        """(pixels, 2 * reach + 1): a Gaussian of the distance to each cell around the pixel."""
        distances = np.arange(-reach, reach + 1) - self.offsets[:, None]
        return np.exp(-0.5 * (distances / sigma) ** 2).astype(np.float32)


def spread(
    ids: np.ndarray,
    shares: np.ndarray,
    colours: np.ndarray,
    lab: np.ndarray,
    axes: tuple[Axis, Axis],
    sigma: float,
) -> Pairs:
    """Give each pixel the mean of the shares around it, weighted by distance and by colour.

    `ids` and `shares` are (rows, columns, M): each cell's likeliest labels, best first. `colours`
    and `lab` are the cells' and the pixels' 8-bit Lab. `sigma` is in cells. A void cell gives
    void pixels, and has no say in the others.
    """
    first, second = np.empty(lab.shape[:2], np.int32), np.empty(lab.shape[:2], np.int32)
    pairs = Pairs(first, second, np.ones(lab.shape[:2], np.float32))
    lanes = np.minimum(np.arange(_LANES), _SIDE**2 - 1)
    down, across = (
        np.ascontiguousarray(axis.weights(_REACH, sigma)[:, place])
        for axis, place in zip(axes, np.divmod(lanes, _SIDE))
    )
    _spread(ids, shares, colours, lab, axes[0].starts, axes[1].starts, down, across, *pairs)
    return pairs


@vector_kernel
def _gather(
    ids: np.ndarray,
    shares: np.ndarray,
    colours: np.ndarray,
    row: int,
    column: int,
    found: np.ndarray,
    votes: np.ndarray,
    tints: np.ndarray,
) -> int:
    """List the labels that lead in a cell's window, with each cell's share of them and colour."""
    top, bottom = max(row - _REACH, 0), min(row + _REACH + 1, ids.shape[0])
    left, right = max(column - _REACH, 0), min(column + _REACH + 1, ids.shape[1])
    found[0], count = ids[row, column, 0], 1
    for y in range(top, bottom):
        for x in range(left, right):
            label, place = ids[y, x, 0], 0
            while place < count and found[place] != label:
                place += 1
            if place == count and label != VOID:
                found[count] = label
                count += 1
    if count == 1 or found[0] == VOID:
        return 1
    votes[:count] = 0
    for y in range(top, bottom):
        for x in range(left, right):
            lane = (y - row + _REACH) * _SIDE + x - column + _REACH
            for channel in range(3):
                tints[channel, lane] = colours[y, x, channel]
            for rank in range(ids.shape[2]):
                for place in range(count):
                    if found[place] == ids[y, x, rank]:
                        votes[place, lane] = shares[y, x, rank]
    return count


@vector_kernel
def likeness(lab: np.ndarray, y: int, x: int, tints: np.ndarray, lane: int, scale: float) -> float:
    """A weight that falls slowly with the distance between a pixel's colour and a tint."""
    light = (np.float32(lab[y, x, 0]) - tints[0, lane]) * LIGHTNESS
    red = np.float32(lab[y, x, 1]) - tints[1, lane]
    yellow = np.float32(lab[y, x, 2]) - tints[2, lane]
    distance = np.float32(1) + (light * light + red * red + yellow * yellow) * np.float32(scale**-2)
    return np.float32(1) / (distance * np.sqrt(distance))


@vector_kernel
def _spread(
    ids: np.ndarray,
    shares: np.ndarray,
    colours: np.ndarray,
    lab: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    margin: np.ndarray,
) -> None:
    lanes = down.shape[1]
    found, weights = np.empty(lanes, np.int32), np.empty(lanes, np.float32)
    votes, tints = np.zeros((lanes, lanes), np.float32), np.zeros((3, lanes), np.float32)
    for row in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            count = _gather(ids, shares, colours, row, column, found, votes, tints)
            for y in range(tops[row], tops[row + 1]):
                for x in range(lefts[column], lefts[column + 1]):
                    first[y, x] = second[y, x] = found[0]
                    if count == 1:
                        continue
                    for lane in range(lanes):
                        near = down[y, lane] * across[x, lane]
                        weights[lane] = near * likeness(lab, y, x, tints, lane, CONTRAST)
                    best = runner_up = np.float32(-1)
                    for place in range(count):
                        score = np.float32(0)
                        for lane in range(lanes):
                            score += weights[lane] * votes[place, lane]
                        if score > best:
                            second[y, x], runner_up = first[y, x], best
                            first[y, x], best = found[place], score
                        elif score > runner_up:
                            second[y, x], runner_up = found[place], score
                    margin[y, x] = (best - runner_up) / (best + runner_up + np.float32(1e-30))
