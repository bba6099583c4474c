"""Visual words: k-means centres of standardised patch descriptors."""

from dataclasses import dataclass

import numpy as np

from tmseg.core.errors import DataError, SettingError
from tmseg.core.random_streams import generator
from tmseg.core.settings.topics import DEFAULT_WORDS, MAX_WORDS
from tmseg.features.clustering import kmeans, nearest
from tmseg.parallel import Workers
from tmseg.topics.words.checks import as_numbers, check_count

# On grey or flat images some dimensions hold only rounding noise, which must not be magnified.
_SMALLEST_SCALE = 0.01


@dataclass(frozen=True)
class Codebook:
    """(V, D) centres in the space of `(descriptor - mean) / scale`."""

    centres: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    def quantize(self, descriptors: np.ndarray) -> np.ndarray:
        """(rows, columns, D) descriptors to (rows, columns) int16 words."""
        descriptors = as_numbers("descriptors", descriptors)
        if descriptors.shape[-1:] != self.mean.shape:
            raise DataError(
                f"descriptors must have the codebook's {len(self.mean)} values along their last "
                f"axis, but have the shape {descriptors.shape}"
            )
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
    descriptors = as_numbers("descriptors", descriptors)
    if descriptors.ndim != 2:
        raise DataError(f"descriptors must have the shape (N, D), not {descriptors.shape}")
    if words is not None:
        check_count("--words", words, 1, MAX_WORDS)
    if words is not None and words > len(descriptors):
        raise DataError(f"only {len(descriptors)} patches for {words} words; lower --words")
    points = descriptors.astype(np.float32)
    mean = np.zeros(points.shape[1], np.float32)
    scale = np.ones_like(mean)
    if emphasis is not None:
        weights = as_numbers("emphasis", emphasis)
        if (
            weights.shape not in ((), mean.shape)
            or not 1e-6 <= weights.min() <= weights.max() <= 1e6
        ):
            raise SettingError(f"emphasis must be one positive number, or {len(mean)} of them")
        mean[:] = points.mean(axis=0, dtype=np.float64)
        scale[:] = np.maximum(points.std(axis=0, dtype=np.float64), _SMALLEST_SCALE) / emphasis
        points = (points - mean) / scale
    count = words or min(DEFAULT_WORDS, len(points))
    return Codebook(kmeans(points, count, generator(seed, "codebook"), workers), mean, scale)
