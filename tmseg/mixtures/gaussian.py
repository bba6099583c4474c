"""Full-covariance Gaussian mixtures, fitted by EM."""

import math
from dataclasses import dataclass

import numpy as np

from tmseg.core.compiler import vector_kernel
from tmseg.features.clustering import kmeans, nearest

# Features that sum to one have a singular covariance without it.
RIDGE = 1e-3
_TOLERANCE = 1e-3
_STEPS = 100
_BLOCK = 256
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

    def log_joint(self, blocks: np.ndarray) -> np.ndarray:
        """(K, N): the log of each component's weight times its density, on `_blocks`."""
        roots = np.linalg.cholesky(self.covariances)
        spread = np.log(np.einsum("kii->ki", roots) * math.sqrt(2 * math.pi)).sum(axis=1)
        parts = np.log(self.weights) - spread, self.means, np.linalg.inv(roots)
        return _log_joint(blocks, *(np.ascontiguousarray(part, np.float32) for part in parts))

    def predict(self, points: np.ndarray) -> np.ndarray:
        """The likeliest component of each of the (N, D) points."""
        return self.log_joint(_blocks(points))[:, : len(points)].argmax(axis=0).astype(np.int32)


def _blocks(points: np.ndarray) -> np.ndarray:
    """(blocks, D, _BLOCK) float32, padded with zeros: points lie in vector lanes, in the cache."""
    padded = np.pad(points, ((0, -len(points) % _BLOCK), (0, 0)))
    return np.ascontiguousarray(
        padded.reshape(-1, _BLOCK, points.shape[1]).swapaxes(1, 2), np.float32
    )


class MixtureFitter:
    """Fits mixtures of any size to one set of (N, D) points."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self._blocks = points, _blocks(points)

    def fit(self, count: int, rng: np.random.Generator) -> tuple[Mixture, float]:
        """A mixture started from k-means, and its mean log-likelihood per point."""
        size = len(self.points)
        means = kmeans(self.points[rng.permutation(size)[:_START_POINTS]], count, rng)
        shares = np.zeros((count, len(self._blocks) * _BLOCK), np.float32)
        shares[nearest(self.points, means), np.arange(size)] = 1
        previous = -np.inf
        for _ in range(_STEPS):
            mixture = self._maximise(shares, means.astype(np.float32))
            shares, means = mixture.log_joint(self._blocks), mixture.means
            peak = shares.max(axis=0)
            shares -= peak
            # The floor keeps the arithmetic off its slow path near underflow.
            total = np.exp(np.maximum(shares, -30, out=shares), out=shares).sum(axis=0)
            shares /= total
            shares[:, size:] = 0
            likelihood = float((np.log(total) + peak)[:size].mean(dtype=np.float64))
            if abs(likelihood - previous) < _TOLERANCE:
                break
            previous = likelihood
        return mixture, likelihood

    def _maximise(self, shares: np.ndarray, centres: np.ndarray) -> Mixture:
        sums = _moments(self._blocks, shares, centres)
        used = sums[:, -1, -1] > 1e-3
        sizes = sums[used, -1, -1]
        moments = sums[used] / sizes[:, None, None]
        shifts = moments[:, -1, :-1]
        covariances = moments[:, :-1, :-1] - shifts[:, :, None] * shifts[:, None]
        # Rounding must not take a direction without variance below the ridge.
        variances, axes = np.linalg.eigh(covariances)
        covariances = axes * (np.maximum(variances, 0) + RIDGE)[:, None] @ axes.swapaxes(1, 2)
        return Mixture(sizes / sizes.sum(), centres[used] + shifts, covariances)


@vector_kernel
def _log_joint(
    blocks: np.ndarray, constants: np.ndarray, means: np.ndarray, whiteners: np.ndarray
) -> np.ndarray:
    result = np.empty((len(means), len(blocks) * _BLOCK), np.float32)
    whitened, squares = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    for b in range(len(blocks)):
        for k in range(len(means)):
            for x in range(_BLOCK):
                squares[x] = 0
            for i in range(means.shape[1]):
                for x in range(_BLOCK):
                    whitened[x] = 0
                for j in range(i + 1):
                    factor, mean = whiteners[k, i, j], means[k, j]
                    for x in range(_BLOCK):
                        whitened[x] += factor * (blocks[b, j, x] - mean)
                for x in range(_BLOCK):
                    squares[x] += whitened[x] * whitened[x]
            constant, start = constants[k], np.uint64(b * _BLOCK)
            for x in range(np.uint64(_BLOCK)):
                result[k, start + x] = constant - squares[x] / np.float32(2)
    return result


@vector_kernel
def _moments(blocks: np.ndarray, shares: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Weighted sums of the products of (x - centre, 1). Small offsets keep float32 accurate."""
    count, width = centres.shape
    sums = np.zeros((count, width + 1, width + 1))
    offsets, weighted = np.ones((width + 1, _BLOCK), np.float32), np.empty(_BLOCK, np.float32)
    for b in range(len(blocks)):
        start = np.uint64(b * _BLOCK)
        for k in range(count):
            for i in range(width):
                centre = centres[k, i]
                for x in range(_BLOCK):
                    offsets[i, x] = blocks[b, i, x] - centre
            for i in range(width + 1):
                for x in range(np.uint64(_BLOCK)):
                    weighted[x] = shares[k, start + x] * offsets[i, x]
                for j in range(i + 1):
                    total = np.float32(0)
                    for x in range(_BLOCK):
                        total += weighted[x] * offsets[j, x]
                    sums[k, i, j] = sums[k, j, i] = sums[k, i, j] + total
    return sums


def fit_variational_mixture(points: np.ndarray, most: int, rng: np.random.Generator) -> Mixture:
    """scikit-learn's variational mixture, less the components that it left almost empty."""
    from sklearn.mixture import BayesianGaussianMixture

    values = points.astype(np.float64)
    fitted = BayesianGaussianMixture(
        n_components=most,
        reg_covar=RIDGE,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=1e-3,
        covariance_prior=np.cov(values.T) + RIDGE * np.eye(values.shape[1]),
        tol=_TOLERANCE * len(values) / 10,
        max_iter=2 * _STEPS,  # Pruning goes on slowly long after the labels have settled.
        random_state=int(rng.integers(2**32)),
    ).fit(values)
    kept = fitted.weights_ > 0.01
    weights = fitted.weights_[kept]
    return Mixture(weights / weights.sum(), fitted.means_[kept], fitted.covariances_[kept])
