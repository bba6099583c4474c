"""Training the head. Each crop is one task, so the cores' number does not change the result."""

from dataclasses import dataclass, field

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.parallel import Workers
from tmseg.supervised import unet
from tmseg.supervised.crops import Crop, Crops
from tmseg.supervised.head import Head
from tmseg.supervised.task import Task

STEPS = 300
_BATCH = 8
_RATE, _PLAIN_RATE, _MOMENTUM, _DECAY = 0.02, 0.005, 0.9, 0.02
_WARM_STEPS = 10


@dataclass
class Trainer:
    """Changes the head's weights in place, by Muon (Jordan et al., 2024), and biases by Adam."""

    head: Head
    task: Task
    steps: int
    seed: int
    workers: Workers
    speeds: unet.Weights = field(init=False)
    powers: unet.Weights = field(init=False)

    def __post_init__(self) -> None:
        self.speeds, self.powers = ([np.zeros_like(w) for w in self.head.weights] for _ in range(2))

    def step(self, number: int, crops: Crops) -> None:
        weights, batch = self.head.weights, list(range(_BATCH))

        def forward(place: int) -> tuple[Crop, list[np.ndarray]]:
            crop = crops.draw(generator(self.seed, "crop", number, place))
            return crop, unet.forward(weights, self.head.inputs(crop.bands, crop.maps))

        drawn, values = zip(*self.workers.gather(forward, batch))
        _, maps, labels, extra = zip(*drawn)
        outputs = self.task.gains * np.stack(maps) + np.stack([each[-1] for each in values])
        by_output = self.task.gradient(
            outputs, np.stack(labels), None if extra[0] is None else np.stack(extra)
        ).astype(np.float32, order="C")
        parts = self.workers.gather(
            lambda n: unet.backward(weights, values[n], by_output[n]), batch
        )
        self.workers.gather(
            lambda layer: self._update(number, layer, sum(part[layer] for part in parts)),
            list(range(len(weights))),
        )

    def _update(self, number: int, layer: int, gradient: np.ndarray) -> None:
        matrix, speed, power = self.head.weights[layer], self.speeds[layer], self.powers[layer]
        pace = min((number + 1) / _WARM_STEPS, 1) * (1 - number / self.steps)
        speed += (1 - _MOMENTUM) * (gradient - speed)
        # The last layer has too few outputs for Muon, which would move them all equally far.
        plain = slice(None) if matrix is self.head.weights[-1] else slice(-1, None)
        power[plain] += 0.01 * (gradient[plain] ** 2 - power[plain])
        usual = np.sqrt(power[plain] / (1 - 0.99 ** (number + 1))) + 1e-10
        matrix[plain] -= pace * _PLAIN_RATE * speed[plain] / usual
        if plain.start:
            ahead = _MOMENTUM * speed[:-1] + (1 - _MOMENTUM) * gradient[:-1]
            matrix[:-1] -= pace * _RATE * (_orthogonal(ahead) + _DECAY * matrix[:-1])


def _orthogonal(matrix: np.ndarray) -> np.ndarray:
    """With its singular values all brought near 1, by Muon's Newton-Schulz iteration."""
    if len(matrix) < matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(5):
        square = matrix.T @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * square @ square - 4.775 * square)
    return matrix
