"""The sweeps of Spatial LDA that a stored model of format 2 may ask for."""

import numpy as np

from tmseg.core.compiler import vector_kernel
from tmseg.core.settings.topics import SpatialLdaSettings, TopicSettings
from tmseg.features.backbones.content import LAB_PER_UNIT

_COLOUR_SCALE, _WIDEST_SIGMA = 6.0, 20
_NEGLIGIBLE, _SETTLED = 6.0, 1e-3


def swept(
    likelihood: np.ndarray, described: np.ndarray, settings: TopicSettings, patch: float
) -> np.ndarray:
    """Each sweep weighs the (rows, columns, T) likelihoods by their documents' topic shares."""
    posterior = likelihood
    colours = described[..., -3:].astype(np.float32) * LAB_PER_UNIT / np.float32(_COLOUR_SCALE)
    for _ in range(settings.iterations):
        if isinstance(settings, SpatialLdaSettings):
            sigma = float(min(settings.sigma / patch, _WIDEST_SIGMA))
            prior = (_local_shares(posterior, colours, sigma) + settings.alpha) ** 2
        else:
            prior = posterior.mean(axis=(0, 1)) + settings.alpha
        before, posterior = posterior, likelihood * prior
        posterior /= posterior.sum(axis=-1, keepdims=True)
        if np.abs(posterior - before).max() < _SETTLED:
            break
    return posterior


@vector_kernel
def _local_shares(shares: np.ndarray, colours: np.ndarray, sigma: float) -> np.ndarray:
    """Means of (rows, columns, T) shares over the cells that are near and of like colour."""
    rows, columns, topics = shares.shape
    result, reach = np.zeros_like(shares), int(1.4 * sigma)
    for y in range(rows):
        for x in range(columns):
            own, total = result[y, x], np.float32(0)
            for row in range(max(0, y - reach), min(rows, y + reach + 1)):
                for column in range(max(0, x - reach), min(columns, x + reach + 1)):
                    apart = ((row - y) ** 2 + (column - x) ** 2) / sigma**2
                    for channel in range(3):
                        apart += (colours[y, x, channel] - colours[row, column, channel]) ** 2
                    if apart < _NEGLIGIBLE:
                        weight, other = np.float32(np.exp(-apart)), shares[row, column]
                        total += weight
                        for topic in range(topics):
                            own[topic] += weight * other[topic]
            for topic in range(topics):
                own[topic] /= total
    return result
