"""The space in which a set's tokens are compared, chosen without truth.

The network's last layer spreads everyday photographs widely. Cells, micrographs or satellite
tiles all look much alike to it, and there the earlier layers and colour tell classes apart. So
the less the last layer varies over a set, the more those weigh.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmseg.features.backbones.content import COLOURS, main_axes
from tmseg.features.backbones.protocol import unit

DIMENSIONS = 128
_POINTS_FOR_AXES = 8000


class Emphasis(NamedTuple):
    """How a set's descriptors are weighed. The last layer weighs 1."""

    early: float
    colour: float
    shrinking: float  # How strongly differences between whole images are suppressed.
    kept_mean: float  # The share of the set's mean that is not subtracted.
    # Keeps small, isolated groups from taking a topic, such as border cells of mixed colour.
    damping: float


# By the last layer's variance over the set, and linear in between.
_EMPHASES = {
    0.31: Emphasis(1.5, 3.0, 3.0, 0.0, 0.04),  # Stained cells and micrographs lie below this,
    0.40: Emphasis(1.0, 0.25, 0.5, 0.5, 0.0),  # satellite tiles near it,
    0.65: Emphasis(0.0, 0.0, 0.0, 0.5, 0.0),  # and sets of photographs above it.
}


@dataclass(frozen=True)
class TokenSpace:
    """An affine map of `content` descriptors, whose results are brought to unit length."""

    projection: np.ndarray  # (D, d) float32
    offset: np.ndarray  # (d,) float32

    def __call__(self, described: np.ndarray) -> np.ndarray:
        return unit(described.astype(np.float32) @ self.projection + self.offset)


def emphasis_for(sample: np.ndarray) -> Emphasis:
    last = sample[:_POINTS_FOR_AXES, : (sample.shape[1] - COLOURS) // 2].astype(np.float32)
    variance, columns = last.var(axis=0).sum(), zip(*_EMPHASES.values())
    return Emphasis(*(float(np.interp(variance, list(_EMPHASES), column)) for column in columns))


def fit_space(sample: np.ndarray, image_means: np.ndarray) -> TokenSpace:
    """From (N, D) descriptors in random order, and the mean descriptor of each image."""
    emphasis, width = emphasis_for(sample), (sample.shape[1] - COLOURS) // 2
    parts = 1, emphasis.early, emphasis.colour
    weights = np.repeat(np.array(parts, np.float32), (width, width, COLOURS))
    used = np.count_nonzero(weights)
    points = sample[:_POINTS_FOR_AXES, :used] * weights[:used]
    axes = main_axes(points, DIMENSIONS)
    projection = np.zeros((len(weights), axes.shape[1]), np.float32)
    projection[:used] = weights[:used, None] * axes
    points = points @ axes
    mean = points.mean(axis=0)
    shrink = _shrinking(points - mean, image_means @ projection, emphasis.shrinking)
    offset = emphasis.kept_mean * mean - mean @ shrink
    return TokenSpace((projection @ shrink).astype(np.float32), offset.astype(np.float32))


def _shrinking(centred: np.ndarray, image_means: np.ndarray, power: float) -> np.ndarray:
    """A matrix that shrinks each direction by the share of its variance that lies between images.

    Where all images show the same kinds of thing, such directions are exposure and staining.
    """
    apart = (image_means - image_means.mean(axis=0)).astype(np.float64)
    total = (centred.T @ centred).astype(np.float64) / len(centred)
    total += np.eye(len(total)) * (0.5 * total.diagonal().mean() + 1e-9)
    root = np.linalg.cholesky(total)
    whitened = np.linalg.solve(root, apart.T)
    shares, axes = np.linalg.eigh(whitened @ whitened.T / len(apart))
    kept = np.clip(1 - shares, 0.01, 1) ** power
    return np.linalg.solve(root.T, (axes * kept) @ axes.T @ root.T)
