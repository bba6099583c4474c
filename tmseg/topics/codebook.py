"""Visual words: k-means centres of standardised patch descriptors."""

from dataclasses import dataclass

import numpy as np

from tmseg.clustering import kmeans, nearest
from tmseg.errors import DataError
from tmseg.parallel import Workers
from tmseg.random_streams import generator

DEFAULT_WORDS = 200
# Standardising must not blow rounding noise up into words, as it would on grey or flat images.
_SMALLEST_SCALE = 0.01


@dataclass(frozen=True)
class Codebook:
    """(V, D) centres in the space of `(descriptor - mean) / scale`."""

    centres: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    def quantize(self, descriptors: np.ndarray) -> np.ndarray:
        """(rows, columns, D) descriptors to (rows, columns) int16 words."""
        points = (descriptors.reshape(-1, len(self.mean)) - self.mean) / self.scale
        return nearest(points, self.centres).astype(np.int16).reshape(descriptors.shape[:-1])


def fit_codebook(
    descriptors: np.ndarray,
    words: int | None = None,
    *,
    emphasis: np.ndarray | float | None = 1.0,
    seed: int = 0,
    workers: Workers | None = None,
) -> Codebook:
    """Cluster (N, D) descriptors into `words` words: by default 200, or N if that is fewer.

    Each dimension is standardised and multiplied by its `emphasis`; None leaves them as they are.
    """
    if words is not None and words > len(descriptors):
        raise DataError(f"only {len(descriptors)} patches for {words} words; lower --words")
    points = descriptors.astype(np.float32)
    mean = np.zeros(points.shape[1], np.float32)
    scale = np.ones_like(mean)
    if emphasis is not None:
        mean[:] = points.mean(axis=0, dtype=np.float64)
        scale[:] = np.maximum(points.std(axis=0, dtype=np.float64), _SMALLEST_SCALE) / emphasis
        points = (points - mean) / scale
    count = words or min(DEFAULT_WORDS, len(points))
    return Codebook(kmeans(points, count, generator(seed, "codebook"), workers), mean, scale)
