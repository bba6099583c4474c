"""A token's class scores by ridge regression, from sums that do not grow with the images."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tmseg.supervised.tokens import LAYERS


class Prior(NamedTuple):
    """How many of the last layers are read, and how strongly the weights are held to 0.

    `place` is how strongly they are kept from reading where in the image a token lies.
    """

    layers: int
    penalty: float
    place: float = 1.0


@dataclass
class Moments:
    """Weighted sums over tokens. A last feature that is always 1 gives the totals and the bias."""

    products: np.ndarray  # (width + 1, width + 1)
    targets: np.ndarray  # (width + 1, classes)

    @classmethod
    def zero(cls, width: int, classes: int) -> "Moments":
        return cls(np.zeros((width + 1, width + 1)), np.zeros((width + 1, classes)))

    def add(self, tokens: np.ndarray, masses: np.ndarray) -> None:
        """`masses` is (tokens, classes): a row's sum is its weight, and its shares its targets."""
        used = masses.any(axis=1)
        if used.any():
            root = np.sqrt(masses[used].sum(axis=1, keepdims=True), dtype=np.float32)
            rows = np.hstack([tokens[used] * root, root])
            self.products += rows.T @ rows
            self.targets += rows.T @ (masses[used] / root).astype(np.float32)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.products + other.products, self.targets + other.targets)

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(self.products - other.products, self.targets - other.targets)

    def solve(self, *priors: Prior, places: np.ndarray | None = None) -> list[np.ndarray]:
        """For each prior, (width + 1, classes) float32: the weights, and then the bias.

        `places` is the covariance that a token's place alone gives it.
        """
        total, width = max(self.products[-1, -1], 1e-30), len(self.products) - 1
        mean, shares = self.products[-1, :-1] / total, self.targets[-1] / total
        covariance = (self.products[:-1, :-1] / total - np.outer(mean, mean)).astype(np.float32)
        cross = (self.targets[:-1] / total - np.outer(mean, shares)).astype(np.float32)
        solutions = []
        for layers, penalty, place in priors:
            read = slice(width - layers * width // LAYERS, width)
            system = covariance[read, read].copy()
            if places is not None and place:
                system += np.float32(place) * places[read, read]
            system[np.diag_indices_from(system)] += penalty
            factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
            weights = np.zeros(self.targets.shape, np.float32)
            weights[read] = cho_solve(factor, cross[read], check_finite=False)
            weights[-1] = shares - mean @ weights[:-1]
            solutions.append(weights)
        return solutions


def scores_of(weights: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Each class's estimated share of each token. They sum to 1, but may pass 0 and 1."""
    flat = tokens.reshape(-1, tokens.shape[-1]).astype(np.float32, copy=False)
    return (flat @ weights[:-1] + weights[-1]).reshape(*tokens.shape[:-1], -1)
