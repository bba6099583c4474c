"""A log-linear read-out of boundaries from frozen DINOv2 tokens.

Each token adds log-odds to a square of small cells that is centred on it and overlaps its
neighbours' squares. Weights have the shape (token length + 1, span, span); the last row is a bias.
"""

from collections.abc import Callable
from functools import reduce

import cv2
import numpy as np

from tmseg.boundaries.maxent import sigmoid
from tmseg.core.compiler import kernel
from tmseg.core.errors import DataError
from tmseg.features.handcrafted.filterbank import gaussian
from tmseg.features.handcrafted.local import enlarge, wide_blur
from tmseg.parallel import Workers

PATCH = 10
CELLS = 5  # Along a token's side.
SPAN = 7
_EPOCHS = 12
_FEWEST_EXAMPLES_SEEN = 200
# Caps the step size, since few tokens give a noisy gradient.
_FEWEST_TOKENS = 400
_BATCH = 4
# Overlapping squares add up, so a wider span needs a lower rate to stay stable.
_RATE = 0.22
_MOMENTUM = 0.8
_DAMPING = 1.0
_PRIOR_LOG_ODDS = -3.0

Example = tuple[np.ndarray, np.ndarray]


def read_out(tokens: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(rows, columns, ...) tokens to the log-odds at each pixel of an image of this shape."""
    cells = _log_odds(_design(tokens), tokens.shape[:2], weights.astype(np.float32))
    return np.ascontiguousarray(enlarge(cells, PATCH // CELLS, shape))


def odds_features(group: str, log_odds: np.ndarray) -> dict[str, np.ndarray]:
    """A map of log-odds at several scales."""
    probability = sigmoid(log_odds)
    features = {f"{group}.log_odds{sigma}": gaussian(log_odds, sigma) for sigma in (1, 3)}
    return features | {f"{group}.nearby{s}": wide_blur(probability, s) for s in (1.5, 6, 16)}


def gradient_features(tokens: np.ndarray, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """How fast each layer's tokens change, at each pixel."""
    layers = as_float(tokens).reshape(tokens.shape)
    layers -= layers.mean(axis=(0, 1))
    layers /= np.sqrt(np.einsum("yxld,yxld->yxl", layers, layers))[..., None] + 1e-6
    padded = np.pad(layers, ((1, 1), (1, 1), (0, 0), (0, 0)), "edge")
    across = (padded[2:, 1:-1], padded[:-2, 1:-1]), (padded[1:-1, 2:], padded[1:-1, :-2])
    cosines = sum(np.einsum("yxld,yxld->lyx", *pair, order="C") for pair in across)
    gradients = enumerate(np.sqrt(np.maximum(2 - cosines, 0)), 1)
    return {f"dinov2.gradient{layer}": enlarge(each, PATCH, shape) for layer, each in gradients}


def cell_targets(target: np.ndarray) -> np.ndarray:
    """A per-pixel target on the read-out's cells."""
    padded = np.pad(target, [(0, -n % PATCH) for n in target.shape], "edge")
    return cv2.resize(
        padded, None, fx=CELLS / PATCH, fy=CELLS / PATCH, interpolation=cv2.INTER_AREA
    )


_HALF_FLOATS = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def as_float(tokens: np.ndarray) -> np.ndarray:
    """(tokens, length) float32. A table converts half floats several times faster than NumPy."""
    flat = np.ascontiguousarray(tokens).reshape(tokens.shape[0] * tokens.shape[1], -1)
    if flat.dtype != np.float16:
        return flat.astype(np.float32)
    return _looked_up(_HALF_FLOATS, flat.view(np.uint16).ravel()).reshape(flat.shape)


@kernel
def _looked_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return table[codes]


def _design(tokens: np.ndarray) -> np.ndarray:
    flat = as_float(tokens)
    return np.concatenate([flat, np.ones((len(flat), 1), np.float32)], axis=1)


def _log_odds(design: np.ndarray, grid: tuple[int, ...], weights: np.ndarray) -> np.ndarray:
    span = weights.shape[1]
    rim, (rows, columns) = (span - CELLS) // 2, grid
    squares = (design @ weights.reshape(len(weights), -1)).reshape(rows, columns, span, span)
    canvas = np.zeros((rows * CELLS + span, columns * CELLS + span), np.float32)
    for y in range(span):
        for x in range(span):
            canvas[y::CELLS, x::CELLS][:rows, :columns] += squares[:, :, y, x]
    return canvas[rim : rim + rows * CELLS, rim : rim + columns * CELLS]


def fit_readout(
    example: Callable[[int], Example], count: int, rng: np.random.Generator, workers: Workers
) -> np.ndarray:
    """Weights fitted on `count` examples, each its tokens and `cell_targets`, read on demand.

    Stochastic gradient steps are scaled by the tokens' inverse covariance, and the result is the
    mean of the later steps. Stopping after a few epochs stands in for a prior.
    """

    if count < 1:
        raise DataError("the read-out needs at least one example")

    def moments(index: int) -> np.ndarray:
        design = _design(example(index)[0])[::4]
        return design.T @ design / len(design)

    some = range(0, count, max(1, count // 64))
    covariance = reduce(np.add, workers.map(moments, some, len(some), "covariance")) / len(some)
    damping = np.append(np.full(len(covariance) - 1, _DAMPING), 1e-3)
    scaling = np.linalg.inv(covariance + np.diag(damping)).astype(np.float32)
    weights = np.zeros((len(scaling), SPAN, SPAN), np.float32)
    rim = (SPAN - CELLS) // 2
    weights[-1, rim : rim + CELLS, rim : rim + CELLS] = _PRIOR_LOG_ODDS
    velocity, average = np.zeros_like(weights), np.zeros_like(weights)

    def gradient(index: int) -> np.ndarray:
        tokens, targets = example(index)
        design = _design(tokens)
        excess = sigmoid(_log_odds(design, tokens.shape[:2], weights)) - targets
        padded = np.pad(np.nan_to_num(excess), rim)  # Void cells have NaN targets.
        squares = np.lib.stride_tricks.sliding_window_view(padded, (SPAN, SPAN))[::CELLS, ::CELLS]
        return design.T @ squares.reshape(len(design), -1) / max(len(design), _FEWEST_TOKENS)

    epochs = max(_EPOCHS, _FEWEST_EXAMPLES_SEEN // count)
    order = np.concatenate([rng.permutation(count) for _ in range(epochs)]).tolist()
    steps = -(-len(order) // _BATCH)
    for step in workers.track(range(steps), steps, "read-out"):
        batch = order[step * _BATCH : (step + 1) * _BATCH]
        mean = np.mean(workers.gather(gradient, batch), axis=0)
        velocity = _MOMENTUM * velocity + (scaling @ mean).reshape(weights.shape)
        weights -= _RATE * (1 - _MOMENTUM) * velocity
        if step >= steps // 2:
            average += weights / (steps - steps // 2)
    return average.astype(np.float16)
