"""Finding topics among tokens: cluster them in each of two spaces, and keep the better result."""

import logging
from dataclasses import replace
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.random_streams import generator
from tmseg.parallel import Workers
from tmseg.topics.sampling import Sample
from tmseg.topics.tokens.groups import WordGraph, Words
from tmseg.topics.tokens.judging import Scenes, agreement
from tmseg.topics.tokens.model import TokenTopics, read_out
from tmseg.topics.tokens.space import EMPHASES, Basis, Emphasis, TokenSpace

log = logging.getLogger(__name__)

MOST_AUTO_TOPICS = 30
_CODEBOOKS, _WORDS = 4, 400
_FEWEST_POINTS_PER_WORD = 6
# Topics count as stable if two fits agree this well.
_STABLE = 0.9
# A plain cut gives way only to one with this many times its contrast.
_CLEARLY = 1.1


class _Candidate(NamedTuple):
    space: TokenSpace
    weights: np.ndarray
    stability: float  # How well the topics of two halves of the codebooks agree.
    contrast: float  # Across their borders.
    wholeness: float


class _Clustering:
    """The graphs of one space, which can be cut into any number of topics up to `most`."""

    def __init__(
        self, space: TokenSpace, sample: Sample, scenes: Scenes, words: int, most: int, seed: int
    ) -> None:
        points, self.cells = space(sample.patches), space(scenes.cells)
        books = [
            Words.of(points, sample.images, words, generator(seed, "codebook", number))
            for number in range(_CODEBOOKS)
        ]
        self.graphs = [WordGraph(some, most + 1) for some in (books, books[::2], books[1::2])]
        self.space, self.scenes, solver = space, scenes, read_out(points)
        self.solved = cache(lambda graph, count: solver @ graph.votes(count))

    def cut(self, count: int, spare: bool = False) -> _Candidate:
        """With a `spare`, one more topic is found and two are joined.

        That lets a small class in, where a large one would otherwise be split.
        """
        weights = [self._weights(graph, count, spare) for graph in self.graphs]
        labels, first, second = ((self.cells @ each).argmax(axis=1) for each in weights)
        shapes = self.scenes.border_contrast(labels), self.scenes.wholeness(labels)
        return _Candidate(self.space, weights[0], agreement(first, second, count), *shapes)

    def best(self, count: int) -> tuple[float, _Candidate]:
        """Also the merit of the space, over three cuts, since that of one is partly luck."""
        plain, joined, finer = self.cut(count), self.cut(count, spare=True), self.cut(count + 1)
        merit = sum(c.stability * c.contrast * c.wholeness for c in (plain, joined, finer))
        return merit, joined if joined.contrast > _CLEARLY * plain.contrast else plain

    def _weights(self, graph: WordGraph, count: int, spare: bool) -> np.ndarray:
        weights = self.solved(graph, count + spare).copy()
        if not spare:
            return weights
        kept, joined = self.scenes.closest_topics((self.cells @ weights).argmax(axis=1), count + 1)
        weights[:, kept] += weights[:, joined]
        return np.delete(weights, joined, axis=1)


def fit_token_topics(
    sample: Sample,
    scenes: Scenes,
    topics: int | None,
    words: int | None,
    seed: int,
    workers: Workers,
) -> TokenTopics:
    """From `content` descriptors. Topics are numbered by area, the largest first.

    Without `topics`, their number is chosen.
    """
    size, most = len(sample.patches), topics or MOST_AUTO_TOPICS
    if words and words > size:
        raise DataError(f"only {size} patches for {words} words; lower --words")
    words = words or min(max(min(_WORDS, size // _FEWEST_POINTS_PER_WORD), 4 * most), size)
    basis = Basis.of(sample.patches)
    sample = sample._replace(patches=sample.patches @ basis.axes)
    scenes = replace(scenes, cells=scenes.cells @ basis.axes)

    def clustered(emphasis: Emphasis) -> _Clustering:
        space = basis.space(sample.patches, sample.images, emphasis)
        return _Clustering(space, sample, scenes, words, most, seed)

    clusterings = workers.gather(clustered, list(EMPHASES))
    count = topics or _finest_stable(clusterings, workers)
    _, best = max(workers.gather(lambda each: each.best(count), clusterings), key=itemgetter(0))
    areas = np.bincount((best.space(sample.patches) @ best.weights).argmax(axis=1), minlength=count)
    weights = np.ascontiguousarray(best.weights[:, np.argsort(-areas, kind="stable")])
    return TokenTopics(replace(best.space, projection=basis.axes @ best.space.projection), weights)


def _finest_stable(clusterings: list[_Clustering], workers: Workers) -> int:
    counts = np.arange(2, MOST_AUTO_TOPICS + 1)
    each = workers.gather(lambda one: [one.cut(n).stability for n in counts.tolist()], clusterings)
    stabilities = np.max(each, axis=0)
    stable = counts[stabilities >= _STABLE]
    count = int(stable[-1] if len(stable) else counts[stabilities.argmax()])
    if not len(stable) or count == MOST_AUTO_TOPICS:
        log.warning("no number of topics stands out; %d are used, or give --topics", count)
    return count
