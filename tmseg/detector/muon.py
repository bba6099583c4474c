"""The Muon optimiser (Jordan et al., 2024), which trains a small network in few steps."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from tmseg.detector.unet import UNet
from tmseg.parallel import Workers

_MOMENTUM = 0.9
# Adam's running mean of the squared gradient forgets at this rate.
_FORGETTING = 0.01


class Muon:
    """Changes a trained network in place: its kernels by Muon, its biases and last layer by Adam.

    Batch norm is folded into the shipped weights, so each output channel has a scale of its own.
    A kernel therefore moves by a share of its length, as it did while the norm was there.
    """

    def __init__(self, network: UNet) -> None:
        self.weights, self.steps = network.weights, 0
        self.lengths = [np.linalg.norm(matrix[:-1], axis=0) for matrix in self.weights]
        # Running means of each layer's gradient, and of its square.
        self.speeds, self.powers = ([np.zeros_like(w) for w in self.weights] for _ in range(2))

    def step(
        self,
        gradients: Sequence[Sequence[np.ndarray]],
        rates: tuple[float, float],
        workers: Workers,
    ) -> None:
        """Move by the sum of several crops' `UNet.backward`, at Muon's and at Adam's rate."""
        self.steps += 1
        workers.gather(
            lambda layer: self._move(
                layer, reduce(add, (each[layer] for each in gradients)), *rates
            ),
            list(range(len(self.weights))),
        )

    def _move(self, layer: int, gradient: np.ndarray, rate: float, adam_rate: float) -> None:
        matrix, speed, power = self.weights[layer], self.speeds[layer], self.powers[layer]
        speed += (1 - _MOMENTUM) * (gradient - speed)
        # The last layer has too few outputs for Muon, which would move them all equally far.
        by_adam = slice(None) if matrix is self.weights[-1] else slice(-1, None)
        power[by_adam] += _FORGETTING * (gradient[by_adam] ** 2 - power[by_adam])
        usual = np.sqrt(power[by_adam] / (1 - (1 - _FORGETTING) ** self.steps)) + 1e-10
        matrix[by_adam] -= adam_rate * speed[by_adam] / usual
        if by_adam.start:
            ahead, lengths = _MOMENTUM * speed + (1 - _MOMENTUM) * gradient, self.lengths[layer]
            matrix[:-1] -= rate * lengths * orthogonal(ahead[:-1] * lengths)


def orthogonal(matrix: np.ndarray) -> np.ndarray:
    """The matrix with its singular values all brought near 1, by a Newton-Schulz iteration.

    Each round multiplies by a polynomial of the small square `matrix.T @ matrix`. Those factors
    are multiplied together first, so that the long matrix is gone through only twice.
    """
    if len(matrix) < matrix.shape[1]:
        return orthogonal(matrix.T).T
    matrix = matrix / (np.linalg.norm(matrix) + 1e-12)
    square = matrix.T @ matrix
    product = identity = np.eye(len(square), dtype=matrix.dtype)
    for _ in range(4):
        factor = 3.4445 * identity + square @ (2.0315 * square - 4.775 * identity)
        product, square = product @ factor, factor @ square @ factor
    return matrix @ product
