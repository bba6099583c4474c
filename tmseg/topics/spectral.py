"""Spectral clustering (Ng, Jordan and Weiss, 2001) of a graph over the words."""

from typing import Any

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.features.clustering import kmeans, nearest

# (V, V) symmetric weights: a NumPy array up to DENSE_WORDS words, and a SciPy sparse array above.
Graph = Any
DENSE_WORDS = 1000
_RESTARTS = 20
# Restarts of k-means are cut down so that they visit about this many coordinates in all.
_RESTART_BUDGET = 1_000_000
_EIGEN_TOLERANCE = 1e-5


def normalised(graph: Graph) -> Graph:
    """Each link divided by the geometric mean of its two words' total weights."""
    roots = np.sqrt(graph.sum(axis=1) + 1e-30)
    if isinstance(graph, np.ndarray):
        return graph / np.outer(roots, roots)
    return (graph * (1 / roots) * (1 / roots[:, None])).tocsr()


def spectrum(graph: Graph, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvalues and vectors over the words that have any link; others get zeros."""
    linked = np.flatnonzero(graph.sum(axis=1))
    matrix, kept = normalised(graph[linked][:, linked]), min(count, len(linked))
    if len(linked) > DENSE_WORDS:
        values, vectors = _leading(matrix, kept)
    else:
        values, vectors = np.linalg.eigh(matrix if type(matrix) is np.ndarray else matrix.toarray())
    embedding = np.zeros((graph.shape[0], count))
    embedding[linked, :kept] = vectors[:, ::-1][:, :kept]
    return values[::-1][:kept], embedding


def _leading(matrix: Graph, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenpairs of a normalised sparse graph, in rising order."""
    from scipy.sparse.csgraph import connected_components

    # Lanczos iteration misses repeated eigenvalues, and each separate part of a graph repeats the
    # eigenvalue 1. So each part is solved by itself.
    parts = connected_components(matrix, directed=False)[1]
    found = []
    for part in np.argsort(-np.bincount(parts), kind="stable")[:count]:
        members = np.flatnonzero(parts == part)
        values, vectors = eigenpairs(matrix[members][:, members], count)
        found += [(value, members, vector) for value, vector in zip(values, vectors.T)]
    found = sorted(found, key=lambda each: each[0])[-count:]
    embedding = np.zeros((len(parts), count))
    for column, (_, members, vector) in enumerate(found):
        embedding[members, column] = vector
    return np.array([value for value, _, _ in found]), embedding


def eigenpairs(matrix: Graph, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At least the `count` largest of a connected graph, or all that it has, in rising order."""
    from scipy.sparse.linalg import eigsh

    if matrix.shape[0] <= max(2 * count, 200):
        return np.linalg.eigh(matrix if type(matrix) is np.ndarray else matrix.toarray())
    start = generator(0, "lanczos").random(matrix.shape[0])
    return eigsh(matrix, count, which="LA", v0=start, tol=_EIGEN_TOLERANCE)


def cluster(embedding: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's group, by k-means on the rows' directions."""
    lengths = np.linalg.norm(embedding, axis=1, keepdims=True)
    points, linked = embedding / np.maximum(lengths, 1e-30), lengths[:, 0] > 0
    if not linked.any():
        return np.arange(len(points)) % count
    rng, fitted = generator(seed, "groups"), points[linked]
    restarts = _RESTARTS
    if len(fitted) > DENSE_WORDS:
        restarts = int(np.clip(_RESTART_BUDGET // fitted.size, 1, _RESTARTS))
    tries = [kmeans(fitted, count, rng) for _ in range(restarts)]
    best = min(tries, key=lambda centres: ((fitted - centres[nearest(fitted, centres)]) ** 2).sum())
    return nearest(points, best)


def cluster_by_linkage(points: np.ndarray, count: int) -> np.ndarray:
    """k-means from average linkage, which leaves large classes whole and needs no restarts."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(points) <= count:
        return np.arange(len(points))
    groups = fcluster(linkage(points, "average"), count, "maxclust")
    start = np.array([points[groups == group].mean(axis=0) for group in np.unique(groups)])
    return nearest(points, kmeans(points, len(start), generator(0, "groups"), start=start))


def modularity(graph: Graph, groups: np.ndarray) -> float:
    """The share of the weight that lies within groups, less the share that chance would give."""
    members = np.eye(groups.max() + 1)[groups]
    shares = members.T @ graph @ members / graph.sum()
    return float(np.trace(shares) - (shares.sum(axis=1) ** 2).sum())
