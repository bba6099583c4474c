"""Full-covariance Gaussian mixtures, fitted by EM.

A Gaussian's log density is linear in a point's monomials up to degree two, and the M step needs
only their weighted sums. With the monomials computed once, each step is two matrix products.
"""

import math
from dataclasses import dataclass

import numpy as np

from tmseg.features.kmeans import kmeans, nearest

# Features that sum to one have a singular covariance without it.
RIDGE = 1e-3
_TOLERANCE = 1e-3
_STEPS = 100
_BLOCK = 2048
_START_POINTS = 4000


@dataclass(frozen=True)
class Mixture:
    """K Gaussians in D dimensions."""

    weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, D)
    covariances: np.ndarray  # (K, D, D)

    @property
    def parameters(self) -> int:
        count, width = self.means.shape
        return count * (1 + width + width * (width + 1) // 2) - 1

    def coefficients(self) -> np.ndarray:
        """(K, monomials): the log of each component's weight times its density."""
        width = self.means.shape[1]
        precisions = np.linalg.inv(self.covariances)
        linear = np.einsum("kij,kj->ki", precisions, self.means)
        spread = np.linalg.slogdet(self.covariances)[1] + width * math.log(2 * math.pi)
        constant = np.log(self.weights) - (spread + (linear * self.means).sum(axis=1)) / 2
        i, j = np.triu_indices(width)
        return np.column_stack([constant, linear, -precisions[:, i, j] * np.where(i == j, 0.5, 1)])

    def predict(self, points: np.ndarray) -> np.ndarray:
        """The likeliest component of each of the (N, D) points."""
        coefficients = self.coefficients()
        best = [(coefficients @ _monomials(block)).argmax(axis=0) for block in _blocks(points)]
        return np.concatenate(best).astype(np.int32)


def _blocks(points: np.ndarray) -> list[np.ndarray]:
    return [points[start : start + _BLOCK] for start in range(0, len(points), _BLOCK)]


def _monomials(points: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(points.T, np.float64)
    i, j = np.triu_indices(len(rows))
    return np.concatenate([np.ones((1, len(points))), rows, rows[i] * rows[j]])


class MixtureFitter:
    """Fits mixtures of any size to one set of (N, D) points."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._monomials = [_monomials(block) for block in _blocks(points)]

    def fit(self, count: int, rng: np.random.Generator) -> tuple[Mixture, float]:
        """A mixture started from k-means, and its mean log-likelihood per point."""
        subset = self.points[rng.permutation(len(self.points))[:_START_POINTS]]
        centres = kmeans(subset, count, rng)
        starts = (np.eye(count)[nearest(block, centres)].T for block in _blocks(self.points))
        sums = sum(start @ monomials.T for start, monomials in zip(starts, self._monomials))
        previous = -np.inf
        for _ in range(_STEPS):
            mixture = self._maximise(np.asarray(sums))
            sums, likelihood = self._expect(mixture)
            if abs(likelihood - previous) < _TOLERANCE:
                break
            previous = likelihood
        return mixture, likelihood

    def _expect(self, mixture: Mixture) -> tuple[np.ndarray, float]:
        coefficients = mixture.coefficients()
        sums, likelihood = np.zeros_like(coefficients), 0.0
        for monomials in self._monomials:
            joint = coefficients @ monomials
            peak = joint.max(axis=0)
            # The floor keeps the exponential off its slow path near underflow.
            np.exp(np.maximum(joint - peak, -60), out=joint)
            total = joint.sum(axis=0)
            likelihood += (np.log(total) + peak).sum()
            sums += (joint / total) @ monomials.T
        return sums, likelihood / len(self.points)

    def _maximise(self, sums: np.ndarray) -> Mixture:
        width = self.points.shape[1]
        sums = sums[sums[:, 0] > 1e-6]
        moments = sums / sums[:, :1]
        means = moments[:, 1 : width + 1]
        i, j = np.triu_indices(width)
        squares = np.empty((len(sums), width, width))
        squares[:, i, j] = squares[:, j, i] = moments[:, width + 1 :]
        covariances = squares - means[:, :, None] * means[:, None] + RIDGE * np.eye(width)
        return Mixture(sums[:, 0] / sums[:, 0].sum(), means, covariances)


def fit_variational_mixture(points: np.ndarray, most: int, rng: np.random.Generator) -> Mixture:
    """scikit-learn's variational mixture, less the components that it left almost empty."""
    import warnings

    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import BayesianGaussianMixture

    # Pruning goes on slowly long after the labels have settled.
    warnings.simplefilter("ignore", ConvergenceWarning)
    values = points.astype(np.float64)
    fitted = BayesianGaussianMixture(
        n_components=most,
        reg_covar=RIDGE,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=1e-3,
        covariance_prior=np.cov(values.T) + RIDGE * np.eye(values.shape[1]),
        init_params="k-means++",
        tol=_TOLERANCE * len(values) / 10,
        max_iter=2 * _STEPS,
        random_state=int(rng.integers(2**32)),
    ).fit(values)
    kept = fitted.weights_ > 0.01
    weights = fitted.weights_[kept]
    return Mixture(weights / weights.sum(), fitted.means_[kept], fitted.covariances_[kept])
