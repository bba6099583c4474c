"""Groups of tokens on which several codebooks agree.

One codebook's words, clustered spectrally by their likeness, give good topics, but which classes
are split or joined is partly luck. Several codebooks vote, so that the seed matters less.
"""

from typing import NamedTuple

import numpy as np

from tmseg.clustering import kmeans, nearest
from tmseg.parallel import Workers
from tmseg.random_streams import generator, stream_seed
from tmseg.topics.adjacency import word_affinity
from tmseg.topics.spectral import cluster, spectrum

CODEBOOKS = 8
MOST_AUTO_TOPICS = 40
_POINTS_PER_WORD = 30
_SEEDING_POINTS_PER_WORD = 10
_LLOYD_STEPS = 4
_COSINE_POWER = 5
_RESTARTS = 3
# With --topics auto, each eigenvalue of the word graph above this counts as a topic.
_SEPARATE = 0.6


class _Codebook(NamedTuple):
    words: np.ndarray  # Each point's word.
    values: np.ndarray  # The leading eigenvalues of the words' graph,
    vectors: np.ndarray  # and (V, n) eigenvectors.


def vote_for_topics(
    points: np.ndarray, topics: int | None, words: int, seed: int, workers: Workers
) -> np.ndarray:
    """(N, T) float32: the share of codebooks that put each unit vector in each topic.

    Without `topics`, T is chosen from the data.
    """

    def codebook(number: int) -> _Codebook:
        centres = _centres(points, words, generator(seed, "codebook", number))
        graph = word_affinity(centres) ** _COSINE_POWER
        return _Codebook(nearest(points, centres), *spectrum(graph, topics or MOST_AUTO_TOPICS))

    books = workers.gather(codebook, list(range(CODEBOOKS)))
    count = topics or max(2, round(np.mean([(book.values > _SEPARATE).sum() for book in books])))

    def groups(number: int) -> np.ndarray:
        book, own = books[number], stream_seed(seed, "words", number)
        return cluster(book.vectors[:, :count], count, own, _RESTARTS)[book.words]

    return _agree(workers.gather(groups, list(range(CODEBOOKS))), count, seed)


def _centres(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rough k-means. Its k-means++ start gives words to what is varied, not to what is common."""
    points = points[rng.permutation(len(points))[: _POINTS_PER_WORD * count]]
    pool = points[: _SEEDING_POINTS_PER_WORD * count]
    distances, chosen = np.full(len(pool), 2, np.float32), []
    for draw in rng.random(count):
        cumulative = distances.cumsum(dtype=np.float64)
        chosen.append(cumulative.searchsorted(draw * cumulative[-1]))
        np.clip(1 - pool @ pool[chosen[-1]], 0, distances, out=distances)
    return kmeans(points, count, rng, steps=_LLOYD_STEPS, start=pool[chosen])


def _agree(labellings: list[np.ndarray], count: int, seed: int) -> np.ndarray:
    """Cluster all the labellings' groups by their overlap, and let each vote for its cluster."""
    overlap = np.block(
        [
            [
                np.bincount(a * count + b, minlength=count**2).reshape(count, count)
                for b in labellings
            ]
            for a in labellings
        ]
    )
    sizes = np.maximum(overlap.diagonal(), 1)
    topic_of = cluster(spectrum(overlap**2 / np.outer(sizes, sizes), count)[1], count, seed)
    votes, every = np.zeros((len(labellings[0]), count), np.float32), np.arange(len(labellings[0]))
    for own, labels in zip(topic_of.reshape(-1, count), labellings):
        votes[every, own[labels]] += 1 / len(labellings)
    return votes
