"""Working on a large grid in parts, and joining the results without seams."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np


class Span(NamedTuple):
    """A tile's extent along one axis. At each place, the spans' shares add up to 1."""

    start: int
    stop: int
    share: np.ndarray

    def share_at(self, places: np.ndarray) -> np.ndarray:
        inside = (places >= self.start) & (places < self.stop)
        return self.share.take(places - self.start, mode="clip") * inside


Tile = tuple[Span, Span]


def faded_tiles(
    shape: tuple[int, int], whole: int, most: int, overlap: int, step: int = 1
) -> list[Tile]:
    """One tile, if there are `whole` places at most. Otherwise equal tiles, with sides of at most
    `most` steps, each fading into the next over `overlap` steps."""
    if shape[0] * shape[1] <= whole:
        return [(_whole(shape[0]), _whole(shape[1]))]
    down, across = (_faded(length, most, overlap, step) for length in shape)
    return list(product(down, across))


def cut_tiles(shape: tuple[int, int], side: int, overlap: int) -> list[Tile]:
    """Overlapping tiles of which one gives each place. Models of format 1 depend on these."""
    return list(product(_cut(shape[0], side, overlap), _cut(shape[1], side, overlap)))


def _whole(length: int) -> Span:
    return Span(0, length, np.ones(length, np.float32))


def _cut(length: int, side: int, overlap: int) -> list[Span]:
    if length <= side:
        return [_whole(length)]
    starts = [*range(0, length - side, side - overlap), length - side]
    seams = [start + overlap // 2 for start in starts[1:]]
    owner = np.searchsorted(seams, np.arange(length), side="right")
    return _spans(length, starts, [owner[s : s + side] == i for i, s in enumerate(starts)])


def _faded(length: int, most: int, overlap: int, step: int) -> list[Span]:
    steps = -(-length // step)
    count = max(1, -(-(steps - overlap) // (most - overlap)))
    size = -(-(steps + (count - 1) * overlap) // count)
    starts = (np.linspace(0, steps - size, count).round().astype(int) * step).tolist()
    places = np.arange(size * step) + 0.5
    # A tile's rim lacks context, so it counts for little.
    weight = np.minimum(np.minimum(places, places[::-1]), overlap * step) ** 1.5
    return _spans(length, starts, [weight[: length - start] for start in starts])


def _spans(length: int, starts: Sequence[int], weights: Sequence[np.ndarray]) -> list[Span]:
    total = np.zeros(length)
    for start, weight in zip(starts, weights):
        total[start : start + len(weight)] += weight
    return [
        Span(start, start + len(w), (w / total[start : start + len(w)]).astype(np.float32))
        for start, w in zip(starts, weights)
    ]


def join(tiles: Sequence[Tile], results: Iterable[np.ndarray]) -> np.ndarray:
    """The weighted sum of the tiles' results, which are floats of shape (rows, columns, ...)."""
    joined = np.empty(0)
    for (down, across), result in zip(tiles, results):
        if len(tiles) == 1:
            return result
        if not joined.size:
            shape = tiles[-1][0].stop, tiles[-1][1].stop, *result.shape[2:]
            joined = np.zeros(shape, result.dtype)
        share = np.expand_dims(np.outer(down.share, across.share), tuple(range(2, result.ndim)))
        joined[down.start : down.stop, across.start : across.stop] += share * result
    return joined
