"""The blocked Gibbs sampler behind LDA and Spatial LDA.

A sweep draws the topic-word table phi and each document's theta from their Dirichlet posteriors,
then every token given both. Images are thus independent within a sweep, and the chain has the
same posterior over topics as the collapsed sampler.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.random_streams import generator, stream_seed
from tmseg.core.settings.topics import InferSettings, SpatialLdaSettings, TopicSettings
from tmseg.parallel import Workers
from tmseg.topics.spectral import Graph
from tmseg.topics.words.adjacency import choose_topics, group_words, memberships, word_graph
from tmseg.topics.words.checks import as_grids, as_numbers, check_count
from tmseg.topics.words.draws import SMALLEST, draw_dirichlet, log_evidence
from tmseg.topics.words.lda import LdaDocuments
from tmseg.topics.words.spatial_lda import SpatialDocuments

TRACE_EVERY = 10
INFER_SWEEPS = 100
# Without this prior, sweeps split large classes and join rare ones, which spoils a good start.
TOKEN_ANCHOR = 30.0


class Documents(Protocol):
    """The documents of some images, and the topic counts of each."""

    particles: int
    document_topic: np.ndarray  # (documents, T)
    document_starts: np.ndarray  # (images + 1,)

    def sweep(
        self, images: range, word_topic: np.ndarray, streams: np.ndarray, number: int
    ) -> np.ndarray:
        """Redraw theta (flat in sweep 0) and the tokens, given (V, T) phi; return (V, T) counts."""

    def patch_priors(self, image: int, theta: np.ndarray) -> np.ndarray:
        """Each patch's topic weights before its word is seen; broadcasts to (rows, columns, T)."""


class TopicMap(NamedTuple):
    """One image's result."""

    labels: np.ndarray  # (rows, columns) int32
    probabilities: np.ndarray  # (rows, columns, T) float32


@dataclass(frozen=True)
class TopicModel:
    """What labelling a new image needs."""

    settings: TopicSettings
    patch: int
    topic_word: np.ndarray  # (T, V) counts, with the anchor's

    def __post_init__(self) -> None:
        counts = as_numbers("topic_word", self.topic_word)
        check_count("--patch", self.patch, 1, 256)
        if counts.ndim != 2 or len(counts) != self.settings.topics or counts.min() < 0:
            raise DataError(
                f"topic_word must hold a row of counts for each of {self.settings.topics} topics"
            )

    def sweeps(self, iterations: int | None) -> int:
        wanted = InferSettings(iterations).iterations
        return min(self.settings.iterations, INFER_SWEEPS) if wanted is None else wanted

    def infer(
        self, words: np.ndarray, iterations: int | None = None, *, seed: int = 0, key: str = ""
    ) -> TopicMap:
        """Label a grid of words, with phi fixed at its posterior mean."""
        [words] = as_grids([words], self.topic_word.shape[1])
        phi = self.topic_word + self.settings.beta
        word_topic = _by_word(np.maximum(phi / phi.sum(axis=1, keepdims=True), SMALLEST))
        documents = _documents([words], self.settings, self.patch)
        streams = np.array([stream_seed(seed, "infer", key)])
        for number in range(self.sweeps(iterations) + 1):
            documents.sweep(range(1), word_topic, streams, number)
        return _label(words, documents, word_topic, self.settings, seed, key)


@dataclass(frozen=True)
class TopicFit:
    """A fitted model, with the state that labels the images it was fitted on."""

    model: TopicModel
    trace: np.ndarray  # (n, 2): sweep, log-likelihood per token
    grids: Sequence[np.ndarray]
    keys: Sequence[str]
    document_topics: list[np.ndarray]
    word_topic: np.ndarray
    seed: int

    def label(self, image: int) -> TopicMap:
        """The labels and topic probabilities of the image at this position."""
        check_count("image", image, -len(self.grids), len(self.grids) - 1)
        words, settings = self.grids[image], self.model.settings
        documents = _documents([words], settings, self.model.patch)
        documents.document_topic[:] = self.document_topics[image]
        return _label(words, documents, self.word_topic, settings, self.seed, self.keys[image])


def fit_gibbs(
    grids: Sequence[np.ndarray],
    begin: "Start",
    patch: int,
    keys: Sequence[str],
    seed: int,
    workers: Workers,
) -> TopicFit:
    """Run the sampler on checked arguments; see `fit_topics`."""
    settings, start, anchor = begin
    documents = _documents(grids, settings, patch)
    tokens = sum(grid.size for grid in grids) * documents.particles
    anchor = np.ascontiguousarray(anchor * documents.particles)
    states = chain(documents, start, anchor, settings.beta, keys, seed, workers)
    if settings.init == "random" and documents.particles > 1:
        _warm_up(documents, states, settings.iterations // 2, workers)
    trace = []
    for number in workers.track(range(settings.iterations + 1), settings.iterations + 1, "sweeps"):
        topic_word, word_topic = next(states)
        if number % TRACE_EVERY == 0 or number == settings.iterations:
            words_term = log_evidence(topic_word, settings.beta)
            topics_term = log_evidence(documents.document_topic.astype(np.int64), settings.alpha)
            trace.append((number, (words_term + topics_term) / tokens))
    per_image = np.split(documents.document_topic, documents.document_starts[1:-1])
    model = TopicModel(settings, patch, topic_word + anchor)
    return TopicFit(model, np.array(trace), grids, keys, per_image, word_topic, seed)


def _warm_up(documents: Documents, states: Iterator[object], sweeps: int, workers: Workers) -> None:
    """Sweep with one particle a patch, since with many the chain stays near its random start."""
    particles, documents.particles = documents.particles, 1
    for _ in workers.track(range(sweeps), sweeps, "warm-up"):
        next(states)
    documents.particles = particles


class Start(NamedTuple):
    """Where a fit begins."""

    settings: TopicSettings  # With T and the anchor resolved.
    weights: np.ndarray  # (V, T): each word's topic weights.
    anchor: np.ndarray  # (T, V): prior counts beside beta, for one particle a patch.


def prepare(
    grids: Sequence[np.ndarray],
    vocabulary: int,
    settings: TopicSettings,
    affinity: Graph | None,
    seed: int,
) -> Start:
    adjacent = settings.init == "adjacency"
    if settings.topics == "auto" or adjacent:
        graph = word_graph(grids, vocabulary, affinity)
    if settings.topics == "auto":
        settings = replace(settings, topics=choose_topics(grids, graph, seed))
    strength, topics = settings.anchor, int(settings.topics)
    if strength is None:
        strength = TOKEN_ANCHOR if adjacent and affinity is not None else 0.0
    settings = replace(settings, anchor=strength)
    if not adjacent:
        return Start(
            settings, np.ones((vocabulary, topics), np.float32), np.zeros((topics, vocabulary))
        )
    groups = group_words(graph, topics, seed)
    weights = np.maximum(np.eye(topics, dtype=np.float32)[groups], np.float32(SMALLEST))
    return Start(
        settings,
        weights,
        strength * memberships(graph, groups, topics).T * word_counts(grids, vocabulary),
    )


def word_counts(grids: Sequence[np.ndarray], vocabulary: int) -> np.ndarray:
    return reduce(np.add, (np.bincount(grid.ravel(), minlength=vocabulary) for grid in grids))


def chain(
    documents: Documents,
    start: np.ndarray,
    anchor: np.ndarray | float,
    beta: float,
    keys: Sequence[str],
    seed: int,
    workers: Workers,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """After the start and each sweep: the (T, V) counts, and the (V, T) phi drawn from them."""
    streams = np.array([stream_seed(seed, "sweep", key) for key in keys])
    bounds = np.linspace(0, len(keys), min(workers.threads, len(keys)) + 1).astype(int)
    shares = [range(first, stop) for first, stop in pairwise(bounds)]
    word_topic, number = start, 0

    def sweep(images: range) -> np.ndarray:
        return documents.sweep(images, word_topic, streams, number)

    while True:
        first, *others = workers.gather(sweep, shares)
        topic_word = np.ascontiguousarray(sum(others, first).T)
        word_topic = _by_word(
            draw_dirichlet(topic_word + anchor, float(beta), stream_seed(seed, "phi", number))
        )
        number += 1
        yield topic_word, word_topic


def _by_word(phi: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(phi.T, np.float32)


def _documents(grids: Sequence[np.ndarray], settings: TopicSettings, patch: int) -> Documents:
    topics, alpha = int(settings.topics), float(settings.alpha)
    if isinstance(settings, SpatialLdaSettings):
        return SpatialDocuments(grids, topics, alpha, settings.particles, settings.sigma / patch)
    return LdaDocuments(grids, topics, alpha)


def _label(
    words: np.ndarray,
    documents: Documents,
    word_topic: np.ndarray,
    settings: TopicSettings,
    seed: int,
    key: str,
) -> TopicMap:
    """Continue one image's chain with phi held, for as many samples as are wanted."""
    rng = generator(seed, "label", key)
    streams = rng.integers(2**62, size=1)
    likelihood = word_topic[words]
    probabilities = np.zeros(likelihood.shape, np.float32)
    for number in range(settings.samples):
        if number:
            documents.sweep(range(1), word_topic, streams, number)
        theta = draw_dirichlet(documents.document_topic, float(settings.alpha), rng.integers(2**62))
        joint = documents.patch_priors(0, theta) * likelihood
        probabilities += joint / joint.sum(axis=-1, keepdims=True)
    probabilities /= settings.samples
    votes = probabilities
    if settings.samples == 1:
        exact = probabilities.astype(np.float64)
        drawn = rng.multinomial(documents.particles, exact / exact.sum(axis=-1, keepdims=True))
        votes = drawn + probabilities / 2  # A tie between particles goes to the likelier topic.
    return TopicMap(votes.argmax(axis=-1).astype(np.int32), probabilities)
