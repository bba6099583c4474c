"""Settling the border between two labels by the colours that each has nearby."""

import cv2
import numpy as np

from tmseg.core.compiler import vector_kernel
from tmseg.core.records import VOID
from tmseg.maps.pairs import LIGHTNESS, Axis, Pairs, likeness

# Colours are sampled twice along a cell's side, and a pixel sees this many samples either way.
_REACH = 6
_SIGMA = 4.0
# The width of the kernel around each sampled colour, in Lab units.
_BANDWIDTH = 6.0
# A sample counts fully from this many steps inside its label, since the border may be wrong.
_DEPTH = 2.5
_COLOUR_WEIGHT = 0.75
# A pixel whose label leads by more than this is left alone.
_SETTLED = 0.97
_ROUNDS = 4
# The log-odds that eight agreeing neighbours add, and the Lab distance that halves one's share.
_COUPLING, _EDGE = 14.0, 6.0
# Under cells narrower than this the pull weakens, or it would erase things one cell wide.
_FULL_COUPLING_CELL = 8
# A straight ramp up to these log-odds stands in for the logistic function.
_CERTAIN = 3.0


def settle_borders(pairs: Pairs, lab: np.ndarray, cell: float) -> np.ndarray:
    """Choose between each pixel's two labels, overwriting `pairs`. Returns int32 labels.

    Each label's colours near the pixel form a density. Their ratio joins the pixel's own odds, and
    neighbours of like colour then pull each other to one side. These are GrabCut's two terms, with
    local densities for its mixtures and a few mean-field rounds for its cut. `cell` is the side,
    in pixels, of the cells that the pairs were spread from.
    """
    step = max(cell / 2, 1)
    down, across = (Axis.even(length, max(round(length / step), 1)) for length in lab.shape[:2])
    centres = np.ix_(*((axis.starts[:-1] + axis.starts[1:]) // 2 for axis in (down, across)))
    labels = pairs.first[centres]
    samples = labels, _trust(labels), lab[centres]
    taps = cv2.getGaussianKernel(2 * _REACH + 1, _SIGMA, cv2.CV_32F)
    odds = pairs.margin
    _weigh_colours(*samples, lab, down.starts, across.starts, taps @ taps.T, *pairs)
    leaning = np.clip(odds, -1, 1)
    coupling = _COUPLING * min(cell / _FULL_COUPLING_CELL, 1) ** 2
    for round_ in range(_ROUNDS):
        stride = max(round(cell / 16 * (_ROUNDS - round_)), 1)
        _agree(lab, pairs.first, pairs.second, odds, leaning, stride, coupling)
    np.copyto(pairs.first, pairs.second, where=leaning < 0)
    return pairs.first


def _trust(labels: np.ndarray) -> np.ndarray:
    """Grows with the distance from another label, but is never 0, so that thin things count."""
    inside = np.ones(labels.shape, np.uint8)
    for here, there in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        same = labels[here] == labels[there]
        inside[here] &= same
        inside[there] &= same
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3) + 0.5
    return (np.minimum(depth, _DEPTH) / _DEPTH) ** 2


@vector_kernel
def _weigh_colours(
    labels: np.ndarray,
    trust: np.ndarray,
    colours: np.ndarray,
    lab: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    bell: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    margin: np.ndarray,
) -> None:
    """Turn each contested pixel's margin into log-odds that include the colours' evidence."""
    reach, (rows, columns) = len(bell) // 2, labels.shape
    lanes = -(-bell.size // 32) * 32
    owners, says = np.empty(lanes, np.int32), np.zeros(lanes, np.float32)
    tints = np.zeros((3, lanes), np.float32)
    for row in range(rows):
        for column in range(columns):
            left, right = max(column - reach, 0), min(column + reach + 1, columns)
            gathered = False
            for y in range(tops[row], tops[row + 1]):
                for x in range(lefts[column], lefts[column + 1]):
                    one, other, lead = first[y, x], second[y, x], margin[y, x]
                    if one == other or lead > _SETTLED:
                        second[y, x] = one
                        continue
                    if not gathered:
                        gathered, lane = True, 0
                        owners[:] = VOID
                        for v in range(max(row - reach, 0), min(row + reach + 1, rows)):
                            for u in range(left, right):
                                owners[lane] = labels[v, u]
                                says[lane] = trust[v, u] * bell[v - row + reach, u - column + reach]
                                for channel in range(3):
                                    tints[channel, lane] = colours[v, u, channel]
                                lane += 1
                    fit_one = fit_other = mass_one = mass_other = np.float32(0)
                    for lane in range(lanes):
                        like = likeness(lab, y, x, tints, lane, _BANDWIDTH)
                        say_one = says[lane] * np.float32(owners[lane] == one)
                        say_other = says[lane] * np.float32(owners[lane] == other)
                        fit_one += say_one * like
                        fit_other += say_other * like
                        mass_one += say_one
                        mass_other += say_other
                    odds = np.log((1 + lead) / (1 - lead))
                    if mass_one > 0 and mass_other > 0:
                        odds += _COLOUR_WEIGHT * np.log(
                            fit_one * mass_other / (fit_other * mass_one)
                        )
                    margin[y, x] = odds


@vector_kernel
def _agree(
    lab: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    odds: np.ndarray,
    leaning: np.ndarray,
    stride: int,
    coupling: float,
) -> None:
    """One mean-field round over the eight neighbours `stride` pixels away."""
    height, width = first.shape
    for y in range(height):
        for x in range(width):
            one, other = first[y, x], second[y, x]
            if one == other:
                continue
            pull = np.float32(0)
            for v in range(y - stride, y + stride + 1, stride):
                for u in range(x - stride, x + stride + 1, stride):
                    if not (0 <= v < height and 0 <= u < width) or (v == y and u == x):
                        continue
                    light = (np.float32(lab[y, x, 0]) - np.float32(lab[v, u, 0])) * LIGHTNESS
                    red = np.float32(lab[y, x, 1]) - np.float32(lab[v, u, 1])
                    yellow = np.float32(lab[y, x, 2]) - np.float32(lab[v, u, 2])
                    lean = leaning[v, u]
                    side = (1 + lean) * ((first[v, u] == one) - (first[v, u] == other))
                    side += (1 - lean) * ((second[v, u] == one) - (second[v, u] == other))
                    pull += side / (1 + (light * light + red * red + yellow * yellow) / _EDGE**2)
            total = odds[y, x] + coupling / 16 * pull
            leaning[y, x] = min(max(total / _CERTAIN, -1), 1)
