"""Working on a large grid in overlapping tiles, and joining the results without seams."""

from collections.abc import Iterable, Sequence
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


def whole(length: int) -> Span:
    return Span(0, length, np.ones(length, np.float32))


def faded(length: int, most: int, overlap: int, step: int = 1) -> list[Span]:
    """Equal spans of at most `most` steps, each fading into the next over `overlap` steps."""
    steps = -(-length // step)
    count = max(1, -(-(steps - overlap) // (most - overlap)))
    size = -(-(steps + (count - 1) * overlap) // count)
    starts = (np.linspace(0, steps - size, count).round().astype(int) * step).tolist()
    places = np.arange(size * step) + 0.5
    # A tile's rim lacks context, so it counts for little.
    weight = np.minimum(np.minimum(places, places[::-1]), overlap * step) ** 1.5
    return spans(length, starts, [weight[: length - start] for start in starts])


def spans(length: int, starts: Sequence[int], weights: Sequence[np.ndarray]) -> list[Span]:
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
