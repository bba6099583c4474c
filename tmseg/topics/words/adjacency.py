"""Words that often lie side by side belong to one topic."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from tmseg.topics.spectral import DENSE_WORDS, Graph, cluster, modularity, normalised, spectrum

MOST_AUTO_TOPICS = 20
_NEIGHBOURS = (0, 1), (1, 0)
# Far enough apart that two patches no longer share a filter's support.
_FURTHER = [(dy * r, dx * r) for r in (2, 3, 4) for dy, dx in (*_NEIGHBOURS, (1, 1), (1, -1))]
_LINKS = 100
_GRIDS_AT_A_TIME = 2000
_ROWS_AT_A_TIME = 256
_CLEAR_GAP = 0.1
_ENOUGH_MODULARITY = 0.95
_STRETCH_POWER = 1.25
_COSINE_POWER = 6
_ADJACENCY_SHARE = 0.2


def adjacency_counts(
    grids: Sequence[np.ndarray], vocabulary: int, offsets: Iterable[tuple[int, int]] = _NEIGHBOURS
) -> Graph:
    """(V, V) symmetric counts of pairs of words at these (dy, dx); by default, of 4-neighbours."""
    pairs = (_pairs(grid, vocabulary, *offset) for offset in offsets for grid in grids)
    if vocabulary > DENSE_WORDS:
        square = _sparse_counts(pairs, vocabulary)
    else:
        square = np.zeros((vocabulary, vocabulary))
        for codes in pairs:
            np.add.at(square.ravel(), codes, 1.0)
    return square + square.T


def _pairs(grid: np.ndarray, vocabulary: int, dy: int, dx: int) -> np.ndarray:
    """Each pair of words at this offset, as a position in the flattened (V, V) table."""
    way = grid if dx >= 0 else grid[:, ::-1]
    second = way[dy:, abs(dx) :]
    first = way[: second.shape[0], : second.shape[1]]
    return (first.astype(np.int32) * vocabulary + second).ravel()


def _sparse_counts(pairs: Iterator[np.ndarray], vocabulary: int) -> Graph:
    from scipy.sparse import csr_array

    shape = vocabulary, vocabulary
    total = csr_array(shape)
    while batch := list(islice(pairs, _GRIDS_AT_A_TIME)):
        codes, counts = np.unique(np.concatenate(batch), return_counts=True)
        total += csr_array((counts, np.divmod(codes, vocabulary)), shape, np.float64)
    return total


def word_affinity(centres: np.ndarray) -> Graph:
    """(V, V) cosines of DINOv2 words; a word with itself, and negative ones, count as 0.

    The main axes are stretched first, because the minor ones tell instances apart, not classes.
    In a large vocabulary each word keeps only its strongest links.
    """
    axes, spreads, _ = np.linalg.svd(centres.astype(np.float64), full_matrices=False)
    points = axes * spreads**_STRETCH_POWER
    units = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9)
    if len(units) <= DENSE_WORDS:
        return np.maximum(units @ units.T, 0) * (1 - np.eye(len(centres)))
    units = units.astype(np.float32)
    return _strongest(lambda rows: units[rows] @ units.T, len(units))


def _strongest(rows_of: Callable[[slice], np.ndarray], vocabulary: int) -> Graph:
    """A sparse graph of each word's strongest links, from a table read a few rows at a time."""
    from scipy.sparse import csr_array

    codes, weights = [], []
    for first in range(0, vocabulary, _ROWS_AT_A_TIME):
        block = rows_of(slice(first, first + _ROWS_AT_A_TIME))
        weakest = np.partition(block, -_LINKS, axis=1)[:, -_LINKS, None]
        kept = np.flatnonzero(block >= np.maximum(weakest, 1e-6))
        # Where many words are equal, their links tie; an even share of them keeps the graph sparse.
        kept = kept[:: max(1, len(kept) // (_LINKS * len(block)))]
        codes.append(kept + first * vocabulary)
        weights.append(block.ravel()[kept])
    rows, columns = np.divmod(np.concatenate(codes), vocabulary)
    links = np.concatenate(weights) * (rows != columns)
    graph = csr_array((links, (rows, columns)), (vocabulary, vocabulary), np.float64)
    return graph.maximum(graph.T)


def word_graph(
    grids: Sequence[np.ndarray], vocabulary: int, affinity: Graph | None = None
) -> Graph:
    """How strongly each two words belong together.

    A DINOv2 word often occurs in one image only, so adjacency alone would group the words by
    image, not by class. With an `affinity`, most of the weight therefore comes from it.
    """
    adjacency = adjacency_counts(grids, vocabulary)
    if affinity is None:
        return adjacency
    if vocabulary > DENSE_WORDS and isinstance(affinity, np.ndarray):
        affinity = _strongest(affinity.__getitem__, vocabulary)
    likeness = normalised(affinity**_COSINE_POWER)
    return likeness + _ADJACENCY_SHARE * normalised(adjacency * affinity**2)


def group_words(graph: Graph, topics: int, seed: int = 0) -> np.ndarray:
    """Each word's group, by spectral clustering."""
    return cluster(spectrum(graph, topics)[1], topics, seed)


def memberships(graph: Graph, groups: np.ndarray, topics: int) -> np.ndarray:
    """(V, T) soft groups: each word's shares follow the weight of its links to each group."""
    links = (graph @ np.eye(topics)[groups]) ** 2 + 1e-30
    return links / links.sum(axis=1, keepdims=True)


def choose_topics(grids: Sequence[np.ndarray], graph: Graph, seed: int = 0) -> int:
    """The number of topics that the words' layout supports, without truth.

    Distinct materials leave a gap in the spectrum of words a few patches apart. Photographs
    leave none; they get the fewest groups that come close to the best modularity.
    """
    values = spectrum(adjacency_counts(grids, graph.shape[0], _FURTHER), MOST_AUTO_TOPICS + 1)[0]
    if len(values) < 3:
        return max(len(values), 1)
    gaps = -np.diff(values)[1:]
    if gaps.max() >= _CLEAR_GAP:
        return int(gaps.argmax()) + 2
    vectors = spectrum(graph, MOST_AUTO_TOPICS)[1]
    counts = range(2, MOST_AUTO_TOPICS + 1)
    scores = np.array([modularity(graph, cluster(vectors[:, :t], t, seed)) for t in counts])
    return counts[np.argmax(scores >= _ENOUGH_MODULARITY * scores.max())]
