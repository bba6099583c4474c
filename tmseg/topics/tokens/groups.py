"""Groups of like tokens: the words of several codebooks, clustered spectrally as one graph.

With one codebook, luck decides which classes are split or joined. Several make the seed matter
less, and cost less than one that is as large as all of them.
"""

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.features.backbones.protocol import unit
from tmseg.features.clustering import kmeans, nearest
from tmseg.parallel import Workers

MOST_AUTO_TOPICS = 30
_CODEBOOKS, _GRAPH_WORDS = 4, 1600
_POINTS_PER_WORD = 30
_SEEDING_POINTS_PER_WORD = 10
_LLOYD_STEPS = 4
_COSINE_POWER = 5
_SAME_IMAGE_DISCOUNT = 0.8
_MOST_IMAGES_COUNTED = 50
_SPARE_VECTORS, _POWER_STEPS = 24, 16
# With --topics auto, each eigenvalue of the graph above this counts as a topic.
_SEPARATE = 0.6


def vote_for_topics(
    points: np.ndarray,
    images: np.ndarray,
    topics: int | None,
    words: int,
    damping: float,
    seed: int,
    workers: Workers,
) -> np.ndarray:
    """(N, T) float32: the share of codebooks that put each unit vector in each topic.

    `images` numbers the image of each point. Without `topics`, T is chosen from the data.
    `damping` is the share of the mean degree that is added to each word's, to regularise the graph.
    """

    def codebook(number: int) -> tuple[np.ndarray, np.ndarray]:
        centres = _centres(points, words, generator(seed, "codebook", number))
        return centres, number * words + nearest(points, centres)

    count = int(np.clip(_GRAPH_WORDS // words, 1, _CODEBOOKS))
    centres, found = zip(*workers.gather(codebook, list(range(count))))
    occurrences = np.zeros((count * words, images.max() + 1), np.float32)
    np.add.at(occurrences, (np.array(found), images), 1)
    graph = _graph(unit(np.vstack(centres)), occurrences, damping)
    values, vectors = _spectrum(graph, topics or MOST_AUTO_TOPICS, seed)
    topics = topics or max(2, int(np.count_nonzero(values > _SEPARATE)))
    members = np.eye(topics, dtype=np.float32)[_groups(unit(vectors[:, :topics]), topics, seed)]
    return np.mean([members[each] for each in found], axis=0)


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


def _graph(words: np.ndarray, occurrences: np.ndarray, damping: float) -> np.ndarray:
    """(V, V) normalised links between like words, given how often each occurs in each image.

    A class recurs from image to image. So a word weighs more the more images it is spread over,
    and a link counts for less if its words occur in the same images, where all tokens are alike.
    """
    graph = words @ words.T
    # Links this weak count for nothing, and their powers would be slow subnormal floats.
    np.maximum(graph, 1e-3, out=graph)
    np.fill_diagonal(graph, 1e-3)
    graph **= _COSINE_POWER
    shares = occurrences / np.maximum(occurrences.sum(axis=1, keepdims=True), 1)
    roots = np.sqrt(shares)
    graph *= 1 - _SAME_IMAGE_DISCOUNT * roots @ roots.T
    weights = np.maximum((shares**2).sum(axis=1), 1 / _MOST_IMAGES_COUNTED) ** -0.5
    weights[~shares.any(axis=1)] = 1e-3
    degrees = graph @ weights
    scale = np.sqrt(weights / (degrees + damping * degrees.mean()))
    graph *= scale
    graph *= scale[:, None]
    return graph


def _spectrum(graph: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvalues and vectors, by subspace iteration."""
    width = min(len(graph), count + _SPARE_VECTORS)
    basis = generator(seed, "spectrum").standard_normal((len(graph), width), np.float32)
    for _ in range(_POWER_STEPS // 2):
        basis = np.linalg.qr(graph @ (graph @ basis))[0]
    values, turn = np.linalg.eigh(basis.T @ graph @ basis)
    return values[::-1][:count], basis @ turn[:, ::-1][:, :count]


def _groups(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """k-means from average linkage, which leaves large classes whole and needs no restarts."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(points) <= count:
        return np.arange(len(points))
    groups = fcluster(linkage(points, "average"), count, "maxclust")
    start = np.array([points[groups == group].mean(axis=0) for group in np.unique(groups)])
    return nearest(points, kmeans(points, len(start), generator(seed, "groups"), start=start))
