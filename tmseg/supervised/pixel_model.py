"""The maximum-entropy tagger of pixels, which corrects the tokens' scores by finer evidence."""

from typing import NamedTuple

import numpy as np

from tmseg.supervised import pixel_features

# Turns the tokens' scores into log-odds.
GAIN = np.float32(8)
HIDDEN = 48
_STEPS, _BATCH, _RATE, _DECAY = 600, 256, 0.02, 3e-3
# Each example's contrast and brightness are changed by about this much.
_JITTER = 0.15


class PixelModel(NamedTuple):
    """Log-linear in a pixel's features, its scores, and a few learnt ramps of both."""

    ramps: np.ndarray  # (inputs, HIDDEN)
    weights: np.ndarray  # (inputs + HIDDEN, classes)

    def correction(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Log-odds to add, for (pixels, COUNT) features and (pixels, classes) scores."""
        inputs = _inputs(features, scores)
        count = inputs.shape[1]
        hidden = np.maximum(inputs @ self.ramps, 0)
        return inputs @ self.weights[:count] + hidden @ self.weights[count:]

    def scaled(self, factor: float) -> "PixelModel":
        return self._replace(weights=self.weights * np.float32(factor))


def input_count(classes: int) -> int:
    return pixel_features.COUNT + classes + 1


def softmax(log_odds: np.ndarray) -> np.ndarray:
    odds = np.exp(log_odds - log_odds.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _inputs(features: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.hstack([features, GAIN / 2 * scores, np.ones((len(scores), 1), np.float32)])


def fit_pixel_model(
    features: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    importance: np.ndarray,
    random: np.random.Generator,
) -> PixelModel:
    """Maximise the likelihood of `classes` with Adam, on pixels drawn by their `importance`.

    The scores must come from token models that did not see these pixels. scikit-learn's network
    can neither start from given log-odds nor vary the exposure as it learns.
    """
    mean, spread = features.mean(axis=0), features.std(axis=0) + np.float32(0.02)
    count = input_count(scores.shape[1])
    ramps = random.standard_normal((count, HIDDEN), np.float32) / np.float32(count**0.5)
    model = PixelModel(ramps, np.zeros((count + HIDDEN, scores.shape[1]), np.float32))
    speeds, powers = ([np.zeros_like(part) for part in model] for _ in range(2))
    batches = random.choice(len(classes), (_STEPS, _BATCH), p=importance / importance.sum())
    for step, batch in enumerate(batches, 1):
        gain, shift = _JITTER * random.standard_normal((2, _BATCH, 1), np.float32)
        varied = features[batch] * np.exp(gain)
        varied[:, : pixel_features.LEVELS] += shift / 2
        gradients = _gradients(model, (varied - mean) / spread, scores[batch], classes[batch])
        rate = _RATE * min(step / 20, 1) * (1 - step / _STEPS)
        for part, speed, power, gradient in zip(model, speeds, powers, gradients):
            speed += 0.1 * (gradient - speed)
            power += 0.01 * (gradient * gradient - power)
            part -= rate * speed / (np.sqrt(power / (1 - 0.99**step)) + 1e-8)
    # Fold the standardisation into the weights.
    for part in model:
        part[: len(mean)] /= spread[:, None]
        part[count - 1] -= mean @ part[: len(mean)]
    return model


def _gradients(
    model: PixelModel, features: np.ndarray, scores: np.ndarray, classes: np.ndarray
) -> list[np.ndarray]:
    inputs = _inputs(features, scores)
    hidden = np.maximum(inputs @ model.ramps, 0)
    expanded = np.hstack([inputs, hidden])
    excess = softmax(GAIN * scores + expanded @ model.weights)
    excess[np.arange(len(classes)), classes] -= 1
    excess /= len(classes)
    behind = excess @ model.weights[inputs.shape[1] :].T * (hidden > 0)
    return [inputs.T @ behind + _DECAY * model.ramps, expanded.T @ excess + _DECAY * model.weights]
