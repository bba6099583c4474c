"""Training the head. Each crop is one job, so the number of cores does not change the result."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.core.records import VOID
from tmseg.parallel import Workers
from tmseg.supervised import unet
from tmseg.supervised.crops import BLANKED, Crop, CropSampler, TrainingImage
from tmseg.supervised.head import Head
from tmseg.supervised.plan import Plan
from tmseg.supervised.task import Task

# The rates and shares below were tuned on the sets in docs/learn.md.
# Crops in a step. They are shared among the cores, so more cores than this do not help.
_BATCH = 8
# The head has settled when no class has a larger share of errors, after at least so many steps.
_SETTLED, _FEWEST_STEPS = 0.04, 12
# A head that settles has had it easy, and may just copy the read-out. From then on this share of
# crops gets wrong maps. Once it settles again, as many steps again end the training.
_MISLED = 0.1
# The learning rates of Muon and of Adam, their momentum, and Muon's weight decay.
_MUON_RATE, _ADAM_RATE, _MOMENTUM, _DECAY = 0.02, 0.005, 0.9, 0.02
# The rates rise over this many steps, while the momentum fills, and then fall to 0 at the end.
_WARM_STEPS = 10


class Trainer:
    """Trains a head in place: its weights by Muon (Jordan et al., 2024), and its biases by Adam."""

    def __init__(
        self,
        head: Head,
        task: Task,
        plan: Plan,
        seed: int,
        workers: Workers,
        progress: Callable[[float], object] | None,
        with_patchwork: bool = False,
    ) -> None:
        self.with_patchwork = with_patchwork
        self.head, self.task, self.seed, self.workers = head, task, seed, workers
        self.steps, self.may_end = plan.steps, plan.may_end_early
        self.done, self.progress, self.blanked = 0, progress, BLANKED * plan.blanks_bands
        # The share of crops with wrong maps, and the step from which settling is judged.
        self.misled, self.since = 0.0, 0
        # Running means of each layer's gradient, and of its square.
        self.speeds, self.powers = ([np.zeros_like(w) for w in head.weights] for _ in range(2))
        # For each class in the last few steps, its wrong pixels and its true ones.
        self.recent = np.zeros((2, task.classes))

    def train(self, images: list[TrainingImage], until: float) -> None:
        """Train on these images until the share `until` of the plan's steps is done."""
        crops = CropSampler.of(images, self.head.levels[1], self.with_patchwork)
        crops = replace(crops, blanked=self.blanked)
        planned = range(self.done, round(until * self.steps))
        for number in self.workers.track(planned, len(planned), "train"):
            self._step(number, replace(crops, misplaced=max(crops.misplaced, self.misled)))
            self.done += 1
            wrong, true = self.recent
            is_settled = (
                self.done >= self.since + _FEWEST_STEPS and (wrong <= _SETTLED * true).all()
            )
            if self.may_end and is_settled and self.misled:
                self.steps = min(self.steps, 2 * self.done)
            elif self.may_end and is_settled:
                self.misled, self.since = _MISLED, self.done + 2 * _FEWEST_STEPS
            if self.progress:
                self.progress(self.done / self.steps)
            if self.done >= round(until * self.steps):
                break

    def _note_errors(self, outputs: np.ndarray, labels: np.ndarray) -> None:
        """Add a batch to `recent`. A wrong pixel counts against its true and its given class."""
        true, given = labels[labels != VOID], outputs[labels != VOID].argmax(axis=1)
        counted = np.concatenate([true[true != given], given[true != given]]), true
        self.recent *= 0.8
        self.recent += [np.bincount(each, minlength=self.task.classes) for each in counted]

    def _step(self, number: int, crops: CropSampler) -> None:
        """Draw a batch of crops, and update every layer by their gradient."""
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
        if self.may_end:
            self._note_errors(outputs[:, ::2, ::2], np.stack(labels)[:, ::2, ::2])
        parts = self.workers.gather(
            lambda n: unet.backward(weights, values[n], by_output[n]), batch
        )
        self.workers.gather(
            lambda layer: self._update(number, layer, reduce(add, (part[layer] for part in parts))),
            list(range(len(weights))),
        )

    def _update(self, number: int, layer: int, gradient: np.ndarray) -> None:
        """Move one layer's weights, in step `number`."""
        matrix, speed, power = self.head.weights[layer], self.speeds[layer], self.powers[layer]
        pace = min((number + 1) / _WARM_STEPS, 1) * (1 - number / self.steps)
        speed += (1 - _MOMENTUM) * (gradient - speed)
        # The last layer has too few outputs for Muon, which would move them all equally far.
        plain = slice(None) if matrix is self.head.weights[-1] else slice(-1, None)
        power[plain] += 0.01 * (gradient[plain] ** 2 - power[plain])
        usual = np.sqrt(power[plain] / (1 - 0.99 ** (number + 1))) + 1e-10
        matrix[plain] -= pace * _ADAM_RATE * speed[plain] / usual
        if plain.start:
            ahead = _MOMENTUM * speed[:-1] + (1 - _MOMENTUM) * gradient[:-1]
            matrix[:-1] -= pace * _MUON_RATE * (_orthogonal(ahead) + _DECAY * matrix[:-1])


def _orthogonal(matrix: np.ndarray) -> np.ndarray:
    """The matrix with all its singular values brought near 1, by Muon's Newton-Schulz iteration."""
    if len(matrix) < matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(5):
        square = matrix.T @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * square @ square - 4.775 * square)
    return matrix
