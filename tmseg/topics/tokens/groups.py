"""Groups of like tokens: the words of several codebooks, clustered spectrally as one graph.

With one codebook, luck decides which classes are split or joined. Several make the seed matter
less, and cost less than one that is as large as all of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmseg.features.backbones.protocol import unit
from tmseg.features.clustering import kmeans, nearest
from tmseg.topics.spectral import cluster_by_linkage, eigenpairs, normalised

_POINTS_PER_WORD, _SEEDING_POINTS_PER_WORD, _LLOYD_STEPS = 30, 10, 4
_COSINE_POWER = 5
_SAME_IMAGE_DISCOUNT = 0.8
_MOST_IMAGES_COUNTED = 50
# Every link gains this share of the mean one, so that a few odd tokens cannot take a topic.
_DAMPING = 0.001


class Words(NamedTuple):
    centres: np.ndarray  # (V, d) at unit length
    found: np.ndarray  # (N,) each point's word
    occurrences: np.ndarray  # (V, images)

    @classmethod
    def of(
        cls, points: np.ndarray, images: np.ndarray, count: int, rng: np.random.Generator
    ) -> "Words":
        """Rough k-means of unit vectors. Its start favours what is varied, not what is common."""
        some = points[rng.permutation(len(points))[: _POINTS_PER_WORD * count]]
        pool = some[: _SEEDING_POINTS_PER_WORD * count]
        distances, chosen = np.full(len(pool), 2, np.float32), []
        for draw in rng.random(count):
            cumulative = distances.cumsum(dtype=np.float64)
            chosen.append(cumulative.searchsorted(draw * cumulative[-1]))
            np.minimum(np.maximum(1 - pool @ pool[chosen[-1]], 0), distances, out=distances)
        centres = kmeans(some, count, rng, steps=_LLOYD_STEPS, start=pool[chosen])
        found, width = nearest(points, centres), images.max() + 1
        occurrences = np.bincount(found * width + images, minlength=count * width)
        return cls(unit(centres), found, occurrences.reshape(count, width).astype(np.float32))


class WordGraph:
    """The words of some codebooks, ready to be cut into up to `most` groups."""

    def __init__(self, codebooks: Sequence[Words], most: int) -> None:
        centres, found, occurrences = zip(*codebooks)
        self.found = np.array(found) + len(centres[0]) * np.arange(len(found))[:, None]
        graph = normalised(_links(np.vstack(centres), np.vstack(occurrences)))
        values, vectors = eigenpairs(graph, most)
        self.values, self.vectors = values[::-1], vectors[:, ::-1]  # The largest first.

    def votes(self, count: int) -> np.ndarray:
        """(N, count) float32: the share of the codebooks that put each point in each group."""
        groups = cluster_by_linkage(unit(self.vectors[:, :count]), count)
        return np.eye(count, dtype=np.float32)[groups[self.found]].mean(axis=0)


def _links(words: np.ndarray, occurrences: np.ndarray) -> np.ndarray:
    """(V, V) links between like words, given how often each occurs in each image.

    A class recurs from image to image. So a word weighs more the more images it is spread over,
    and a link counts for less if its words occur in the same images, where all tokens are alike.
    """
    graph = words @ words.T
    # Links this weak count for nothing, and their powers would be slow subnormal floats.
    np.maximum(graph, 1e-2, out=graph)
    np.fill_diagonal(graph, 1e-2)
    graph **= _COSINE_POWER
    shares = occurrences / np.maximum(occurrences.sum(axis=1, keepdims=True), 1)
    roots = np.sqrt(shares)
    graph *= 1 - _SAME_IMAGE_DISCOUNT * roots @ roots.T
    graph += _DAMPING * graph.mean()
    weights = np.maximum((shares**2).sum(axis=1), 1 / _MOST_IMAGES_COUNTED) ** -0.5
    weights[~shares.any(axis=1)] = 1e-3
    graph *= weights
    graph *= weights[:, None]
    return graph
