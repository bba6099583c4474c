"""Finding topics among tokens: cluster them in each of two spaces, and keep the better result."""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.random_streams import generator
from tmseg.parallel import Workers
from tmseg.topics.sampling import Sample
from tmseg.topics.tokens.groups import WordGraph, Words
from tmseg.topics.tokens.judging import Scenes, evenness
from tmseg.topics.tokens.model import TokenTopics, read_out
from tmseg.topics.tokens.space import MATERIALS, OBJECTS, Basis, Emphasis, TokenSpace

log = logging.getLogger(__name__)

MOST_AUTO_TOPICS = 30
_CODEBOOKS, _WORDS = 4, 400
_FEWEST_POINTS_PER_WORD = 6
# An eigenvalue of the word graph is about the share of a group's links that stay inside it.
# `--topics auto` counts those above this.
_SEPARATE = 0.6
# A plain cut gives way only to one with this many times its merit.
_CLEARLY = 1.03
# In a set of little variety, materials win a near tie, since they are then more often right.
_HEAD_START = 1.02


class _Cut(NamedTuple):
    """One way to divide a space into topics, and how good it looks without truth."""

    space: TokenSpace
    weights: np.ndarray
    merit: float  # For comparing the cuts of one space.
    merit_of_space: float  # For comparing the best cuts of the two spaces.
    undivided: float  # The share of the images that are left whole.


class _Clustering:
    """The word graph of one space, which can be cut into any number of topics up to `most`."""

    def __init__(
        self, space: TokenSpace, sample: Sample, scenes: Scenes, words: int, most: int, seed: int
    ) -> None:
        points, self.cells = space(sample.patches), space(scenes.cells)
        books = [
            Words.of(points, sample.images, words, generator(seed, "codebook", number))
            for number in range(_CODEBOOKS)
        ]
        self.graph = WordGraph(books, most + 1)
        self.space, self.scenes, self.solver = space, scenes, read_out(points)

    def best(self, count: int) -> _Cut:
        """A plain cut into `count` topics, or a cut into one more of which two are joined.

        The second lets a small class in, where a large one would otherwise be split.
        """
        plain = self._judged(self.solver @ self.graph.votes(count))
        finer = self.solver @ self.graph.votes(count + 1)
        kept, dropped = self.scenes.closest_topics((self.cells @ finer).argmax(axis=1), count + 1)
        finer[:, kept] += finer[:, dropped]
        joined = self._judged(np.delete(finer, dropped, axis=1))
        return joined if joined.merit > _CLEARLY * plain.merit else plain

    def _judged(self, weights: np.ndarray) -> _Cut:
        """Good topics have borders where the colour changes, whole regions, and like areas.

        Contrast alone would favour one topic for nearly everything, and a few for stark details.
        Between spaces the colours have less say, since only one space sees them. The powers were
        chosen on the sets in docs/topics.md.
        """
        labels, scenes = (self.cells @ weights).argmax(axis=1), self.scenes
        contrast, even = scenes.border_contrast(labels), evenness(labels, weights.shape[1])
        merit = contrast * scenes.wholeness(labels, excused=1) ** 2 * even**0.5
        of_space = contrast ** (1 / 3) * scenes.wholeness(labels, excused=0.5) ** 2 * even
        return _Cut(self.space, weights, merit, of_space, scenes.undivided(labels))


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

    clusterings = workers.gather(clustered, [OBJECTS, MATERIALS])
    count = topics or _count_topics([each.graph for each in clusterings])
    objects, materials = workers.gather(lambda each: each.best(count), clusterings)
    # Where the network tells many things apart, colour would split them by light and shade, and
    # such borders look good without truth. So the more varied the set, the less materials count.
    # Variety that only tells whole images apart, as in a few unrelated photographs, is no reason.
    favour = _HEAD_START - basis.variety(sample.patches) ** 4 * (1 - objects.undivided)
    best = materials if favour * materials.merit_of_space > objects.merit_of_space else objects
    areas = np.bincount((best.space(sample.patches) @ best.weights).argmax(axis=1), minlength=count)
    weights = np.ascontiguousarray(best.weights[:, np.argsort(-areas, kind="stable")])
    return TokenTopics(replace(best.space, projection=basis.axes @ best.space.projection), weights)


def _count_topics(graphs: list[WordGraph]) -> int:
    """How many groups stand apart, in the graphs of objects and of materials.

    Where materials show more, some of those are only shades of one thing, so half of them count.
    """
    objects, materials = (int(np.count_nonzero(graph.values > _SEPARATE)) for graph in graphs)
    count = max(objects, math.ceil((objects + materials) / 2))
    if count < 2:
        raise DataError("no number of topics stands out; give one with --topics")
    if count > MOST_AUTO_TOPICS:
        log.warning("found over %d topics and kept that many; or give --topics", MOST_AUTO_TOPICS)
    return min(count, MOST_AUTO_TOPICS)
