"""The spaces in which a set's tokens may be compared.

The network's last layer tells everyday objects apart. Cells, micrographs or satellite tiles all
look much alike to it, and there the earlier layers or colour may tell classes apart. Neither
weighting serves every set, so a fit tries both.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from tmseg.features.backbones.content import COLOURS, CONTRASTS, main_axes
from tmseg.features.backbones.protocol import unit

_LAST_AXES, _EARLY_AXES, _DIMENSIONS = 128, 64, 128
_POINTS_FOR_AXES = 5000


class Emphasis(NamedTuple):
    """How the parts of a descriptor are weighed. The last layer weighs 1."""

    early: float
    colour: float
    contrast: float
    shrinking: float  # How strongly differences between whole images are suppressed.
    kept_mean: float  # The share of the set's mean that is not subtracted.


OBJECTS = Emphasis(early=0, colour=0, contrast=0, shrinking=0.15, kept_mean=0.5)
MATERIALS = Emphasis(early=1, colour=0.25, contrast=0.25, shrinking=1, kept_mean=0.3)


@dataclass(frozen=True)
class TokenSpace:
    """An affine map of descriptors, whose results are brought to unit length."""

    projection: np.ndarray  # (D, d) float32
    offset: np.ndarray  # (d,) float32

    def __call__(self, described: np.ndarray) -> np.ndarray:
        return unit(described.astype(np.float32, copy=False) @ self.projection + self.offset)


class Basis(NamedTuple):
    """The main axes of each part of a descriptor, which all the spaces share."""

    axes: np.ndarray  # (D, d) float32
    widths: tuple[int, ...]  # The columns of each part.

    @classmethod
    def of(cls, sample: np.ndarray) -> "Basis":
        """From (N, D) `content` descriptors in random order."""
        layers = sample[:_POINTS_FOR_AXES, : -COLOURS - CONTRASTS].astype(np.float32)
        last, early = map(main_axes, np.hsplit(layers, 2), (_LAST_AXES, _EARLY_AXES))
        axes = block_diag(last, early, np.eye(COLOURS + CONTRASTS, dtype=np.float32))
        return cls(axes, (last.shape[1], early.shape[1], COLOURS, CONTRASTS))

    def variety(self, points: np.ndarray) -> float:
        """The last layer's variance over `points`, which are given along the axes: from 0 to 1.

        It is about .75 for everyday photographs and .25 for micrographs, whatever their exposure.
        """
        return float(points[:, : self.widths[0]].var(axis=0).sum())

    def space(self, points: np.ndarray, images: np.ndarray, emphasis: Emphasis) -> TokenSpace:
        """A space for `points`, which are given along the axes. `images` numbers their images."""
        parts = 1, emphasis.early, emphasis.colour, emphasis.contrast
        weights = np.repeat(np.array(parts, np.float32), self.widths)
        projection = weights[:, None] * main_axes(points[:_POINTS_FOR_AXES] * weights, _DIMENSIONS)
        points = points @ projection
        mean = points.mean(axis=0)
        shrink = _shrinking(points - mean, images, emphasis.shrinking)
        offset = emphasis.kept_mean * mean - mean @ shrink
        return TokenSpace((projection @ shrink).astype(np.float32), offset.astype(np.float32))


def _shrinking(centred: np.ndarray, images: np.ndarray, power: float) -> np.ndarray:
    """A matrix that shrinks each direction by the share of its variance that lies between images.

    Where all images show the same kinds of thing, such directions are exposure and staining.
    """
    members = (images == np.unique(images)[:, None]).astype(np.float32)
    apart = members @ centred / np.sqrt(members.sum(axis=1, keepdims=True) * len(centred))
    total = (centred.T @ centred).astype(np.float64) / len(centred)
    total += np.eye(len(total)) * (0.5 * total.diagonal().mean() + 1e-9)
    root = np.linalg.cholesky(total)
    whitened = np.linalg.solve(root, apart.T)
    shares, axes = np.linalg.eigh(whitened @ whitened.T)
    kept = np.clip(1 - shares, 0.01, 1) ** power
    return np.linalg.solve(root.T, (axes * kept) @ axes.T @ root.T)
