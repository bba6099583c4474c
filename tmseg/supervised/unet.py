"""A small U-Net: its layers, their gradients as matrix products, and its graph for ONNX Runtime."""

from typing import NamedTuple

import numpy as np

from tmseg.features.backbones.onnx_graph import Graph
from tmseg.supervised.readout import to_depth, to_space


class Layer(NamedTuple):
    """`same` is a 3x3 convolution. `down` and `up` are 2x2, and halve or double the size."""

    kind: str
    width: int
    skip: int | None = None  # The earlier layer whose output is added.


# The input has 2x2 pixels at each place, since wide matrices multiply faster than long ones.
_LAYERS = (
    *(Layer("same", 32), Layer("same", 32)),
    *(Layer("down", 48), Layer("same", 48)),
    *(Layer("down", 64), Layer("same", 64), Layer("same", 64)),
    *(Layer("up", 48, skip=3), Layer("same", 48)),
    *(Layer("up", 32, skip=1), Layer("same", 32)),
)
# An image's sides are multiples of this, and no output depends on a pixel further than the reach.
MULTIPLE, REACH = 8, 48

# For each layer a matrix, whose last row is the bias.
Weights = list[np.ndarray]


def layers(outputs: int) -> list[Layer]:
    return [*_LAYERS, Layer("up", outputs)]


def shapes(inputs: int, outputs: int) -> list[tuple[int, int]]:
    widths = [inputs, *(layer.width for layer in _LAYERS)]
    taps = {"same": (9, 1), "down": (4, 1), "up": (1, 4)}
    return [
        (taps[kind][0] * before + 1, taps[kind][1] * width)
        for before, (kind, width, _) in zip(widths, layers(outputs))
    ]


def initial(inputs: int, outputs: int, random: np.random.Generator) -> Weights:
    """A network that gives 0, so that training starts from the read-out."""
    weights = [np.zeros(shape, np.float32) for shape in shapes(inputs, outputs)]
    for matrix in weights[:-1]:
        matrix[:-1] = random.normal(0, (1 / len(matrix)) ** 0.5, matrix[:-1].shape)
    return weights


def forward(weights: Weights, inputs: np.ndarray) -> list[np.ndarray]:
    """The (h, w, channels) inputs, and then each layer's output."""
    values = [inputs]
    for matrix, (kind, _, skip) in zip(weights, layers(0)):
        read = values[-1]
        read = _around(read) if kind == "same" else to_depth(read, 2) if kind == "down" else read
        output = read @ matrix[:-1]  # Row by row, which BLAS multiplies without a copy.
        output += matrix[-1]
        output = to_space(output, 2) if kind == "up" else output
        if skip is not None:
            output += values[skip + 1]
        values.append(output if matrix is weights[-1] else np.maximum(output, 0, out=output))
    return values


def backward(weights: Weights, values: list[np.ndarray], gradient: np.ndarray) -> Weights:
    """The gradient by each matrix, from `forward`'s values and the gradient by the last."""
    gradients, skipped = [], dict[int, np.ndarray]()
    for number, (kind, _, skip) in reversed(list(enumerate(layers(0)))):
        read, matrix = values[number], weights[number][:-1]
        if number in skipped:
            gradient += skipped[number]
        if number < len(_LAYERS):
            gradient *= values[number + 1] > 0
        if skip is not None:
            skipped[skip] = gradient
        own = _flat(to_depth(gradient, 2) if kind == "up" else gradient)
        if kind == "same" and number:
            # Both gradients convolve the output's gradient, so its patches are gathered once.
            around, width = _around(gradient), read.shape[2]
            by_matrix = (_flat(around).T @ _flat(read)).reshape(9, -1, width)[::-1].swapaxes(1, 2)
            turned = matrix.reshape(9, width, -1)[::-1].swapaxes(1, 2).reshape(-1, width)
            gradient = around @ turned
        elif kind == "same":
            by_matrix = _flat(_around(read)).T @ own
        else:
            taken = to_depth(read, 2) if kind == "down" else read
            by_matrix, gradient = _flat(taken).T @ own, (own @ matrix.T).reshape(taken.shape)
            gradient = to_space(gradient, 2) if kind == "down" else gradient
        by_bias = np.ones(len(own), own.dtype) @ own
        gradients.append(np.vstack([by_matrix.reshape(matrix.shape), by_bias]))
    return gradients[::-1]


def graph(weights: Weights) -> bytes:
    """`forward`'s last value, of one (1, h, w, channels) input."""
    built = Graph()
    inputs = built.input("inputs", 1, "h", "w", (len(weights[0]) - 1) // 9)
    values = [built.node("Transpose", inputs, perm=[0, 3, 1, 2])]
    for matrix, (kind, _, skip) in zip(weights, layers(0)):
        side = {"same": 3, "down": 2, "up": 1}[kind]
        kernel = matrix[:-1].reshape(side, side, -1, matrix.shape[1]).transpose(3, 2, 0, 1)
        steps = {"pads": [1] * 4} if kind == "same" else {"strides": [side] * 2}
        output = built.node("Conv", values[-1], kernel, matrix[-1], **steps)
        if kind == "up":
            output = built.node("DepthToSpace", output, blocksize=2)
        if skip is not None:
            output = built.node("Add", output, values[skip + 1])
        values.append(output if matrix is weights[-1] else built.node("Relu", output))
    return built.finish(built.node("Transpose", values[-1], perm=[0, 2, 3, 1]))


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
