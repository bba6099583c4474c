"""A conditional maximum-entropy model of two tags, which is logistic regression."""

from dataclasses import dataclass

import numpy as np

from tmseg.core.errors import DataError
from tmseg.parallel import Workers

PATTERNS = 256
_BLOCK = 16384


@dataclass(frozen=True)
class LogLinear:
    """With z = (features - mean) / scale, the log-odds of an edge are

    bias + weights . z + z . pair_weights . z + pattern_weights[pattern]

    where the last two terms are optional. All are linear in the weights.
    """

    mean: np.ndarray
    scale: np.ndarray
    bias: np.ndarray
    weights: np.ndarray
    pair_weights: np.ndarray | None = None
    pattern_weights: np.ndarray | None = None

    def log_odds(self, features: np.ndarray, patterns: np.ndarray | None = None) -> np.ndarray:
        """For (F, N) features and, if the model has them, (N,) patterns."""
        _check_events(features, patterns)
        if len(features) != len(self.mean):
            raise DataError(f"the model reads {len(self.mean)} features, not {len(features)}")
        if patterns is None and self.pattern_weights is not None:
            raise DataError("the model also reads each pixel's pattern")
        result = np.empty(features.shape[1], np.float32)
        for start in range(0, len(result), 2048):
            z = (features[:, start : start + 2048] - self.mean[:, None]) / self.scale[:, None]
            result[start : start + 2048] = _polynomial(z, self.weights, self.pair_weights)
        if self.pattern_weights is not None:
            result += self.pattern_weights[patterns]
        return result + self.bias


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def _check_events(features: np.ndarray, patterns: np.ndarray | None) -> None:
    if features.ndim != 2 or not features.size or features.dtype.kind not in "iubf":
        raise DataError("features must be numbers of shape (features, events)")
    if not (np.isfinite(features.min()) and np.isfinite(features.max())):
        raise DataError("features must not hold NaN or infinity")
    if patterns is None:
        return
    fits = patterns.shape == features.shape[1:] and patterns.dtype.kind in "iu"
    if not (fits and patterns.min() >= 0 and patterns.max() < PATTERNS):
        raise DataError(f"patterns must be an integer from 0 to {PATTERNS - 1} for each event")


def _check_targets(events: int, targets: np.ndarray, importance: np.ndarray) -> None:
    if not (targets.shape == (events,) and targets.min() >= 0 and targets.max() <= 1):
        raise DataError("targets must be a number from 0 to 1 for each event")
    if not (
        importance.shape == (events,) and importance.min() >= 0 and 0 < importance.sum() < np.inf
    ):
        raise DataError("importance must be a finite weight from 0 up for each event, not all 0")


def _polynomial(z: np.ndarray, weights: np.ndarray, pairs: np.ndarray | None) -> np.ndarray:
    return weights @ z if pairs is None else weights @ z + np.einsum("fn,fn->n", pairs @ z, z)


def fit_log_linear(
    features: np.ndarray,
    targets: np.ndarray,
    importance: np.ndarray,
    *,
    patterns: np.ndarray | None = None,
    pairs: bool = False,
    regularization: float = 0.0,
    steps: int = 300,
    workers: Workers | None = None,
) -> LogLinear:
    """Maximise the weighted likelihood of (N,) targets in [0, 1] given (F, N) features.

    With no regularization, each feature's expectation under the result equals its mean in the
    training set. scikit-learn would need every product of two features as a column in memory;
    here they stay a quadratic form.
    """
    from scipy.optimize import minimize

    features, targets, importance = map(np.asarray, (features, targets, importance))
    patterns = None if patterns is None else np.asarray(patterns)
    _check_events(features, patterns)
    _check_targets(features.shape[1], targets, importance)
    if not (0 <= regularization < np.inf and steps >= 1):
        raise DataError("regularization must be finite and not negative, and steps at least 1")
    workers = workers or Workers(1)
    count = len(features)
    mean = features.mean(axis=1, dtype=np.float64).astype(np.float32)
    scale = np.array([max(row.std(dtype=np.float64), 1e-4) for row in features], np.float32)
    spans = [slice(i, i + _BLOCK) for i in range(0, len(targets), _BLOCK)]
    blocks = [(features[:, span] - mean[:, None]) / scale[:, None] for span in spans]
    # The search runs on decorrelated features, where it needs far fewer steps.
    variances, axes = np.linalg.eigh(np.sum([b @ b.T for b in blocks], 0, float) / len(targets))
    whiten = (axes / np.sqrt(np.maximum(variances, 0) + 0.02)).T
    for block in blocks:
        block[:] = whiten.astype(np.float32) @ block
    shares = (importance / importance.sum()).astype(np.float32)
    sizes = [1, count, count**2 * pairs, PATTERNS * (patterns is not None)]
    # Rare patterns have little curvature, so they take longer strides.
    stride = 1.0 if patterns is None else (np.bincount(patterns, shares, PATTERNS) + 1e-4) ** -0.5

    def unpack(flat: np.ndarray) -> list[np.ndarray]:
        bias, weights, pair, pattern = np.split(flat, np.cumsum(sizes)[:-1])
        return [bias, weights, pair.reshape(count, -1), pattern * stride]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        bias, weights, pair, pattern = (part.astype(np.float32) for part in unpack(flat))

        def of_block(index: int) -> np.ndarray:
            z, span = blocks[index], spans[index]
            log_odds = _polynomial(z, weights, pair if pairs else None).astype(float) + bias
            if patterns is not None:
                log_odds += pattern[patterns[span]]
            loss = shares[span] @ (np.logaddexp(0, log_odds) - targets[span] * log_odds)
            excess = (shares[span] * (sigmoid(log_odds) - targets[span])).astype(np.float32)
            parts = [[loss, excess.sum(dtype=float)], z @ excess]
            if pairs:
                parts.append(((z * excess) @ z.T).ravel())
            if patterns is not None:
                parts.append(np.bincount(patterns[span], excess, PATTERNS) * stride)
            return np.concatenate(parts)

        total = np.sum(workers.gather(of_block, list(range(len(blocks)))), axis=0)
        penalised = np.concatenate([[0], flat[1:]])
        prior = regularization * penalised @ penalised / 2
        next(progress, None)
        return total[0] + prior, total[1:] + regularization * penalised

    progress = iter(workers.track(range(steps), steps, "fitting"))
    options = {"maxiter": steps, "maxcor": 30, "ftol": 1e-10, "gtol": 1e-7}
    best = minimize(objective, np.zeros(sum(sizes)), jac=True, method="L-BFGS-B", options=options)
    bias, weights, pair, pattern = unpack(best.x)
    return LogLinear(
        mean,
        scale,
        np.array(bias[0], np.float32),
        (whiten.T @ weights).astype(np.float32),
        (whiten.T @ pair @ whiten).astype(np.float32) if pairs else None,
        None if patterns is None else pattern.astype(np.float32),
    )
