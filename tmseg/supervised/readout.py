"""Ridge regression from a token to a 4x4 grid of targets inside it."""

from dataclasses import dataclass

import numpy as np

from tmseg.core.records import VOID
from tmseg.detector.unet import to_depth
from tmseg.supervised.scale import resized
from tmseg.supervised.task import Example

# The read-out predicts this many parts along each side of a token, so its maps are finer than that.
FINER = 4


@dataclass
class Moments:
    """Weighted sums over tokens, which do not grow with the images.

    A last feature that is always 1 gives the totals and the bias.
    """

    products: np.ndarray  # (width + 1, width + 1)
    targets: np.ndarray  # (width + 1, outputs)

    @classmethod
    def of(cls, tokens: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> "Moments":
        """The sums over these tokens and their targets. Tokens of weight 0 are left out."""
        used = weights > 0
        root = np.sqrt(weights[used], dtype=np.float32)[:, None]
        rows = np.hstack([tokens[used] * root, root])
        return cls((rows.T @ rows).astype(float), (rows.T @ (targets[used] * root)).astype(float))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.products + other.products, self.targets + other.targets)

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(self.products - other.products, self.targets - other.targets)

    def solve(self, penalty: float, ignored: np.ndarray | None = None) -> np.ndarray:
        """(width + 1, outputs) float32: the weights, and then the bias.

        The penalty is per token. `ignored` is the covariance of what the weights should not read.
        """
        from scipy.linalg import cho_factor, cho_solve

        total = max(self.products[-1, -1], 1e-30)
        mean, average = self.products[-1, :-1] / total, self.targets[-1] / total
        system = (self.products[:-1, :-1] / total - np.outer(mean, mean)).astype(np.float32)
        cross = (self.targets[:-1] / total - np.outer(mean, average)).astype(np.float32)
        if ignored is not None:
            system += ignored
        system[np.diag_indices_from(system)] += penalty
        factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        weights = cho_solve(factor, cross, check_finite=False)
        return np.vstack([weights, average - mean @ weights]).astype(np.float32)


def read_out(weights: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Apply the weights from `Moments.solve` to (..., width) tokens."""
    flat = tokens.reshape(-1, tokens.shape[-1]).astype(np.float32, copy=False)
    return (flat @ weights[:-1] + weights[-1]).reshape(*tokens.shape[:-1], -1)


def token_targets(example: Example, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each token's (FINER * FINER * channels) targets, and each class's share of the token."""
    labels, extra = example.targets
    rows, columns = example.embedded.tokens.shape[:2]
    size, known = (FINER * rows, FINER * columns), labels != VOID
    sums = np.zeros((*size, classes), np.float32)
    for each in np.flatnonzero(np.bincount(labels[known])):
        sums[..., [each]] = resized((labels == each).astype(np.float32)[..., None], size)
    if extra is not None:
        sums = np.dstack([sums, resized(extra * known[..., None], size)])
    parts = to_depth(sums, FINER).reshape(rows, columns, FINER**2, -1)
    labelled, whole = parts[..., :classes].sum(axis=3, keepdims=True), parts.mean(axis=2)
    # One system serves all the parts, so an unlabelled part takes its token's mean.
    means = whole[:, :, None] / np.maximum(labelled.mean(axis=2, keepdims=True), 1e-6)
    return (parts + (1 - labelled) * means).reshape(rows, columns, -1), whole[..., :classes]
