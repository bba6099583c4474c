"""Splitting a large grid of tokens into tiles, as attention costs the square of their number."""

from itertools import product
from typing import NamedTuple

import numpy as np

# The side of the largest square that goes through in one piece.
WHOLE = 64
TILE = 48
OVERLAP = 12


class Span(NamedTuple):
    """A tile's extent along one axis. At each token, the spans' shares add up to 1."""

    start: int
    stop: int
    share: np.ndarray


def layout(rows: int, columns: int, blended: bool) -> list[tuple[Span, Span]]:
    if not blended:
        return list(product(_cut(rows), _cut(columns)))
    if rows * columns <= WHOLE**2:
        return [(_whole(rows), _whole(columns))]
    return list(product(_faded(rows), _faded(columns)))


def _whole(length: int) -> Span:
    return Span(0, length, np.ones(length, np.float32))


def _faded(length: int) -> list[Span]:
    """Equal tiles, each of which fades into the next."""
    count = max(1, -(-(length - OVERLAP) // (TILE - OVERLAP)))
    size = -(-(length + (count - 1) * OVERLAP) // count)
    starts = np.linspace(0, length - size, count).round().astype(int).tolist()
    from_rim = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
    # Tokens at a tile's rim lack context, so they count for little.
    return _shares(length, starts, [np.minimum(from_rim, OVERLAP) ** 1.5] * count)


def _cut(length: int) -> list[Span]:
    """Release 0.1.0's tiles, on which its models' results depend. Each token comes from one."""
    if length <= WHOLE:
        return [_whole(length)]
    starts = [*range(0, length - WHOLE, WHOLE - OVERLAP), length - WHOLE]
    seams = [start + OVERLAP // 2 for start in starts[1:]]
    owner = np.searchsorted(seams, np.arange(length), side="right")
    return _shares(length, starts, [owner[s : s + WHOLE] == i for i, s in enumerate(starts)])


def _shares(length: int, starts: list[int], weights: list[np.ndarray]) -> list[Span]:
    total = np.zeros(length)
    for start, weight in zip(starts, weights):
        total[start : start + len(weight)] += weight
    return [
        Span(start, start + len(w), (w / total[start : start + len(w)]).astype(np.float32))
        for start, w in zip(starts, weights)
    ]
