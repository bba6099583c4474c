"""Words that often lie side by side belong to one topic."""

from collections.abc import Iterable, Sequence

import numpy as np

from tmseg.clustering import kmeans, nearest
from tmseg.random_streams import generator

MOST_AUTO_TOPICS = 20
_NEIGHBOURS = (0, 1), (1, 0)
# Far enough apart that two patches no longer share a filter's support.
_FURTHER = [(dy * r, dx * r) for r in (2, 3, 4) for dy, dx in (*_NEIGHBOURS, (1, 1), (1, -1))]
_RESTARTS = 20
_CLEAR_GAP = 0.1
_ENOUGH_MODULARITY = 0.95
_STRETCH_POWER = 1.25
_COSINE_POWER = 6
_ADJACENCY_SHARE = 0.2


def adjacency_counts(
    grids: Sequence[np.ndarray], vocabulary: int, offsets: Iterable[tuple[int, int]] = _NEIGHBOURS
) -> np.ndarray:
    """(V, V) symmetric counts of pairs of words at these (dy, dx); by default, of 4-neighbours."""
    counts = np.zeros(vocabulary**2)
    for dy, dx in offsets:
        for grid in grids:
            way = grid if dx >= 0 else grid[:, ::-1]
            second = way[dy:, abs(dx) :]
            first = way[: second.shape[0], : second.shape[1]]
            np.add.at(counts, (first.astype(np.int64) * vocabulary + second).ravel(), 1.0)
    square = counts.reshape(vocabulary, vocabulary)
    return square + square.T


def word_affinity(centres: np.ndarray) -> np.ndarray:
    """(V, V) cosines of DINOv2 words; a word with itself, and negative ones, count as 0.

    The main axes are stretched first, because the minor ones tell instances apart, not classes.
    """
    axes, spreads, _ = np.linalg.svd(centres.astype(np.float64), full_matrices=False)
    points = axes * spreads**_STRETCH_POWER
    units = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9)
    return np.maximum(units @ units.T, 0) * (1 - np.eye(len(centres)))


def word_graph(
    grids: Sequence[np.ndarray], vocabulary: int, affinity: np.ndarray | None = None
) -> np.ndarray:
    """How strongly each two words belong together.

    A DINOv2 word often occurs in one image only, so adjacency alone would find images and not
    classes. There the words' likeness leads.
    """
    adjacency = adjacency_counts(grids, vocabulary)
    if affinity is None:
        return adjacency
    likeness = _normalised(affinity**_COSINE_POWER)
    return likeness + _ADJACENCY_SHARE * _normalised(adjacency * affinity**2)


def group_words(graph: np.ndarray, topics: int, seed: int = 0) -> np.ndarray:
    """Each word's group, by spectral clustering (Ng, Jordan and Weiss, 2001)."""
    return _cluster(_spectrum(graph, topics)[1], topics, seed)


def memberships(graph: np.ndarray, groups: np.ndarray, topics: int) -> np.ndarray:
    """(V, T) shares that soften the groups: a word leans to those it is linked with."""
    links = (graph @ np.eye(topics)[groups]) ** 2 + 1e-30
    return links / links.sum(axis=1, keepdims=True)


def choose_topics(grids: Sequence[np.ndarray], graph: np.ndarray, seed: int = 0) -> int:
    """The number of topics that the words' layout supports, without truth.

    Distinct materials leave a gap in the spectrum of words a few patches apart. Photographs
    leave none; they get the fewest groups that come close to the best modularity.
    """
    values = _spectrum(adjacency_counts(grids, len(graph), _FURTHER), MOST_AUTO_TOPICS + 1)[0]
    if len(values) < 3:
        return max(len(values), 1)
    gaps = -np.diff(values)[1:]
    if gaps.max() >= _CLEAR_GAP:
        return int(gaps.argmax()) + 2
    vectors = _spectrum(graph, MOST_AUTO_TOPICS)[1]
    counts = range(2, MOST_AUTO_TOPICS + 1)
    scores = np.array([_modularity(graph, _cluster(vectors[:, :t], t, seed)) for t in counts])
    return counts[np.argmax(scores >= _ENOUGH_MODULARITY * scores.max())]


def _normalised(graph: np.ndarray) -> np.ndarray:
    roots = np.sqrt(graph.sum(axis=1) + 1e-30)
    return graph / np.outer(roots, roots)


def _spectrum(graph: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvalues and vectors over the words that have any link; others get zeros."""
    linked = np.flatnonzero(graph.any(axis=1))
    values, vectors = np.linalg.eigh(_normalised(graph[np.ix_(linked, linked)]))
    kept = min(count, len(linked))
    embedding = np.zeros((len(graph), count))
    embedding[linked, :kept] = vectors[:, ::-1][:, :kept]
    return values[::-1][:kept], embedding


def _cluster(embedding: np.ndarray, count: int, seed: int) -> np.ndarray:
    lengths = np.linalg.norm(embedding, axis=1, keepdims=True)
    points, linked = embedding / np.maximum(lengths, 1e-30), lengths[:, 0] > 0
    if not linked.any():
        return np.arange(len(points)) % count
    rng, fitted = generator(seed, "groups"), points[linked]
    tries = [kmeans(fitted, count, rng) for _ in range(_RESTARTS)]
    best = min(tries, key=lambda centres: ((fitted - centres[nearest(fitted, centres)]) ** 2).sum())
    return nearest(points, best)


def _modularity(graph: np.ndarray, groups: np.ndarray) -> float:
    members = np.eye(groups.max() + 1)[groups]
    shares = members.T @ graph @ members / graph.sum()
    return float(np.trace(shares) - (shares.sum(axis=1) ** 2).sum())
