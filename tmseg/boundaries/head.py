"""A small convolutional network that reads boundaries from DINOv2's tokens and the pixels.

It works on the tokens' grid, then on cells of two pixels, where the image joins in.
scripts/head trains it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tmseg.boundaries.readout import CELLS, PATCH, as_float
from tmseg.core.errors import DataError
from tmseg.core.records import digest
from tmseg.features.backbones.cache import cached_graph
from tmseg.features.backbones.onnx_graph import Graph, open_session
from tmseg.parallel import spare_cores

# A tagger's artifact holds the head's arrays under names that start so.
PREFIX = "head."
TOKEN_LENGTH = 1536
COARSE, FINE = 96, 16
# Each convolution's input channels, output channels, side, stride and dilation.
LAYERS = {
    "tokens": (TOKEN_LENGTH, COARSE, 1, 1, 1),
    "likeness": (16, COARSE, 1, 1, 1),
    "coarse1a": (COARSE, COARSE, 3, 1, 1),
    "coarse1b": (COARSE, COARSE, 3, 1, 1),
    "coarse2a": (COARSE, COARSE, 3, 1, 1),
    "coarse2b": (COARSE, COARSE, 1, 1, 1),
    "cells": (COARSE, CELLS**2 * FINE, 1, 1, 1),
    "pixels1": (3, FINE, 4, 2, 1),
    "pixels2": (FINE, FINE, 3, 1, 1),
    "both": (2 * FINE, FINE, 3, 1, 1),
    "fine1": (FINE, FINE, 3, 1, 2),
    "fine2": (FINE, FINE, 3, 1, 1),
    "last": (FINE, 4, 3, 1, 1),
}
# Pixels go in as (value - GREY) * GAIN.
GREY, GAIN = 115 / 255, 255 / 50
# Standardised tokens are clipped here.
SCORE_LIMIT = 127 / 24


def padding(side: int, stride: int, dilation: int) -> int:
    return (dilation * (side - 1) + 1 - stride) // 2


def likeness(scores: np.ndarray) -> np.ndarray:
    """(rows, columns, 16): how like its four neighbours each layer of a standardised token is."""
    rows, columns = scores.shape[:2]
    layers = scores.reshape(rows, columns, 4, -1)
    lengths = np.sqrt(np.einsum("yxld,yxld->yxl", layers, layers)) + 1e-6
    cosines = np.ones((rows, columns, 4, 4), np.float32)
    pairs: Any = (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])
    for side, (a, b) in enumerate(pairs):
        products = np.einsum("yxld,yxld->yxl", layers[a], layers[b])
        cosines[a][:, :, side] = cosines[b][:, :, side + 2] = products / (lengths[a] * lengths[b])
    return cosines.reshape(rows, columns, 16) * 4 - 2.5


@dataclass(frozen=True)
class BoundaryHead:
    """`arrays` are each layer's weight and bias, and the tokens' mean and deviation."""

    arrays: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("mean", "deviation"), (TOKEN_LENGTH,))
        for name, (inputs, outputs, side, _, _) in LAYERS.items():
            shapes |= {f"{name}.weight": (outputs, inputs, side, side), f"{name}.bias": (outputs,)}
        fits = {name: array.shape for name, array in self.arrays.items()} == shapes
        finite = all(a.dtype.kind == "f" and np.isfinite(a).all() for a in self.arrays.values())
        if not (fits and finite and self.arrays["deviation"].min() > 0):
            raise DataError("the boundary head is damaged, or is not the one that this tmseg runs")

    @classmethod
    def among(cls, arrays: Mapping[str, np.ndarray]) -> "BoundaryHead | None":
        own = {n.removeprefix(PREFIX): a for n, a in arrays.items() if n.startswith(PREFIX)}
        return cls(own) if own else None

    def stored(self) -> dict[str, np.ndarray]:
        return {PREFIX + name: array for name, array in self.arrays.items()}

    def log_odds(self, image: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """(H, W), of an RGB image in [0, 1] and its `Network.tokens(image, 10)`."""
        (height, width), grid = image.shape[:2], tokens.shape[:2]
        scores = as_float(tokens).reshape(*grid, -1)
        scores -= self.arrays["mean"]
        scores /= self.arrays["deviation"]
        scores.clip(-SCORE_LIMIT, SCORE_LIMIT, out=scores)
        padded = cv2.copyMakeBorder(
            image, 0, -height % PATCH, 0, -width % PATCH, cv2.BORDER_REPLICATE
        )
        inputs = {"pixels": (padded - GREY) * GAIN, "scores": scores, "likeness": likeness(scores)}
        session = _session(self._graph, spare_cores())
        (result,) = session.run(None, {name: array[None] for name, array in inputs.items()})
        return np.ascontiguousarray(result[0, 0, :height, :width])

    @cached_property
    def _graph(self) -> bytes:
        identity = digest(*(self.arrays[name] for name in sorted(self.arrays)))
        return cached_graph([Path(__file__)], identity, lambda: ({}, _build(self.arrays)))[1]


@lru_cache(maxsize=4)
def _session(graph: bytes, threads: int) -> Any:
    return open_session(graph, threads)


def _build(arrays: Mapping[str, np.ndarray]) -> bytes:
    graph = Graph()
    node = graph.node

    def planes(name: str, channels: int) -> str:
        given = graph.input(name, 1, f"{name} rows", f"{name} columns", channels)
        return node("Transpose", given, perm=[0, 3, 1, 2])

    def conv(name: str, values: str) -> str:
        side, stride, dilation = LAYERS[name][2:]
        weight, bias = (arrays[f"{name}.{part}"].astype(np.float32) for part in ("weight", "bias"))
        spacing = {"strides": [stride] * 2, "dilations": [dilation] * 2}
        return node(
            "Conv", values, weight, bias, pads=[padding(side, stride, dilation)] * 4, **spacing
        )

    def relu(values: str) -> str:
        return node("Relu", values)

    pixels = relu(conv("pixels2", relu(conv("pixels1", planes("pixels", 3)))))
    state = node(
        "Add",
        conv("tokens", planes("scores", TOKEN_LENGTH)),
        conv("likeness", planes("likeness", 16)),
    )
    for block in ("coarse1", "coarse2"):
        state = node("Add", state, conv(f"{block}b", relu(conv(f"{block}a", relu(state)))))
    state = node("DepthToSpace", conv("cells", relu(state)), blocksize=CELLS)
    state = relu(conv("both", node("Concat", state, pixels, axis=1)))
    for name in ("fine1", "fine2"):
        state = node("Add", state, relu(conv(name, state)))
    return graph.finish(node("DepthToSpace", conv("last", state), blocksize=2))
