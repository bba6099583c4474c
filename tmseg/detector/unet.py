"""A small U-Net: its layers, their gradients as matrix products, and its graph for ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.records import digest
from tmseg.features.backbones.cache import cached_graph
from tmseg.features.backbones.onnx_graph import Graph, open_session


class Layer(NamedTuple):
    """`same` is a 3x3 convolution. `down` and `up` are 2x2, and halve or double the size."""

    kind: str
    width: int
    skip: int | None = None  # The earlier layer whose output is added before the ReLU.


# By kind of layer, how many places it reads and how many it writes.
_PLACES = {"same": (9, 1), "down": (4, 1), "up": (1, 4)}


def shapes(hidden: Sequence[Layer], inputs: int, outputs: int) -> list[tuple[int, int]]:
    """The shape of each matrix, in a network with so many input and output channels."""
    widths = [inputs, *(layer.width for layer in hidden)]
    return [
        (_PLACES[kind][0] * before + 1, _PLACES[kind][1] * width)
        for before, (kind, width, _) in zip(widths, [*hidden, Layer("up", outputs)])
    ]


@dataclass(frozen=True)
class UNet:
    """The `hidden` layers, and then an `up` layer with no ReLU, which gives the output.

    The input holds 2x2 pixels at each place (see `to_depth`), since wide matrices multiply faster
    than long ones. The output is therefore twice as high and as wide as the input.
    """

    hidden: tuple[Layer, ...]
    weights: list[np.ndarray]  # For each layer a float32 matrix, whose last row is the bias.

    def __getstate__(self) -> dict[str, Any]:
        return {"hidden": self.hidden, "weights": self.weights}  # A session cannot be pickled.

    @property
    def layers(self) -> list[Layer]:
        """The hidden layers and the last one."""
        return [*self.hidden, Layer("up", self.weights[-1].shape[1] // 4)]

    def copy(self) -> "UNet":
        """A network that further training of this one leaves as it is."""
        return UNet(self.hidden, [matrix.copy() for matrix in self.weights])

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """The output for (n, h, w, channels) inputs. The weights must not change afterwards."""
        return self._session.run(None, {"inputs": inputs})[0]

    def forward(self, inputs: np.ndarray) -> list[np.ndarray]:
        """The (h, w, channels) inputs and then each layer's output, as `backward` needs them."""
        values = [inputs]
        for matrix, (kind, _, skip) in zip(self.weights, self.layers):
            read = values[-1]
            if kind != "up":
                read = _around(read) if kind == "same" else to_depth(read, 2)
            output = (_flat(read) @ matrix[:-1]).reshape(*read.shape[:2], -1)
            output += matrix[-1]
            output = to_space(output, 2) if kind == "up" else output
            if skip is not None:
                output += values[skip + 1]
            is_last = matrix is self.weights[-1]
            values.append(output if is_last else np.maximum(output, 0, out=output))
        return values

    def backward(self, values: list[np.ndarray], gradient: np.ndarray) -> list[np.ndarray]:
        """The loss's gradient by each matrix, from `forward`'s values and that by the output."""
        gradients, skipped = [], dict[int, np.ndarray]()
        for number, (kind, _, skip) in reversed(list(enumerate(self.layers))):
            read, matrix = values[number], self.weights[number][:-1]
            if number in skipped:
                gradient += skipped[number]
            if number < len(self.hidden):
                gradient *= values[number + 1] > 0
            if skip is not None:
                skipped[skip] = gradient + skipped[skip] if skip in skipped else gradient
            own = _flat(to_depth(gradient, 2) if kind == "up" else gradient)
            if kind == "same" and number:
                # Both gradients convolve the output's gradient, so its patches are gathered once.
                around, width = _flat(_around(gradient)), read.shape[2]
                by_matrix = (around.T @ _flat(read)).reshape(9, -1, width)[::-1].swapaxes(1, 2)
                turned = matrix.reshape(9, width, -1)[::-1].swapaxes(1, 2).reshape(-1, width)
                gradient = (around @ turned).reshape(read.shape)
            elif kind == "same":
                by_matrix = _flat(_around(read)).T @ own
            else:
                taken = to_depth(read, 2) if kind == "down" else read
                by_matrix, gradient = _flat(taken).T @ own, (own @ matrix.T).reshape(taken.shape)
                gradient = to_space(gradient, 2) if kind == "down" else gradient
            by_bias = np.ones(len(own), own.dtype) @ own
            gradients.append(np.vstack([by_matrix.reshape(matrix.shape), by_bias]))
        return gradients[::-1]

    @cached_property
    def _session(self) -> Any:
        # Writing the graph means importing onnx, which takes longer than a small image's pass.
        identity = f"{self.hidden} {digest(*self.weights)}"
        return open_session(
            cached_graph([Path(__file__)], identity, lambda: ({}, self._graph()))[1]
        )

    def _graph(self) -> bytes:
        built = Graph()
        inputs = built.input("inputs", "n", "h", "w", (len(self.weights[0]) - 1) // 9)
        values = [built.node("Transpose", inputs, perm=[0, 3, 1, 2])]
        for matrix, (kind, _, skip) in zip(self.weights, self.layers):
            side = {"same": 3, "down": 2, "up": 1}[kind]
            kernel = matrix[:-1].reshape(side, side, -1, matrix.shape[1]).transpose(3, 2, 0, 1)
            steps = {"pads": [1] * 4} if kind == "same" else {"strides": [side] * 2}
            output = built.node("Conv", values[-1], kernel, matrix[-1], **steps)
            if kind == "up":
                output = built.node("DepthToSpace", output, blocksize=2)
            if skip is not None:
                output = built.node("Add", output, values[skip + 1])
            values.append(output if matrix is self.weights[-1] else built.node("Relu", output))
        return built.finish(built.node("Transpose", values[-1], perm=[0, 2, 3, 1]))


def to_depth(maps: np.ndarray, side: int) -> np.ndarray:
    """(..., H, W, C) as (..., H / side, W / side, side * side * C)."""
    *outer, height, width, _ = maps.shape
    squares = maps.reshape(*outer, height // side, side, width // side, -1).swapaxes(-3, -2)
    return squares.reshape(*outer, height // side, width // side, -1)


def to_space(maps: np.ndarray, side: int) -> np.ndarray:
    """The inverse of `to_depth`."""
    *outer, height, width, _ = maps.shape
    squares = maps.reshape(*outer, height, width, side, -1).swapaxes(-3, -2)
    return squares.reshape(*outer, height * side, width * side, -1)


def _flat(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(-1, maps.shape[-1])


def _around(maps: np.ndarray) -> np.ndarray:
    """(h, w, 9 * channels): the 3x3 places around each, with 0 outside."""
    height, width, channels = maps.shape
    padded = np.zeros((height + 2, width + 2, channels), maps.dtype)
    padded[1:-1, 1:-1] = maps
    down, across, step = padded.strides
    shape, strides = (height, width, 3, 3 * channels), (down, across, down, step)
    return np.ndarray(shape, maps.dtype, padded, 0, strides).reshape(height, width, -1)
