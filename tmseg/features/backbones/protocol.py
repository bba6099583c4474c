"""What every backbone offers: the costly part of a model, which knows no labels."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tmseg.core.header import Facts

LAYERS = 4
# Turns the tokens of a part of the grid into floats of shape (its rows, its columns, ...).
Reduce = Callable[[np.ndarray], np.ndarray]


class Backbone(Protocol):
    """Describes an image as a grid of tokens, each of `LAYERS` vectors."""

    def grid_tokens(
        self, image: np.ndarray, rows: int, columns: int, reduce: Reduce | None = None
    ) -> np.ndarray:
        """(rows, columns, LAYERS, width) floats of an (H, W, 3) RGB image in [0, 1].

        The grid is stretched to cover the image exactly. With `reduce`, only what that returns
        is kept, which saves memory. It may be called on a part of the grid at a time.
        """

    def width(self) -> int:
        """The length of each layer's vector."""

    def facts(self) -> Facts:
        """What a model must record to get the same tokens again."""


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-9)[..., None]


def unit_layers(tokens: np.ndarray) -> np.ndarray:
    """(rows, columns, LAYERS * width) float32, with each layer at unit length."""
    return unit(tokens.astype(np.float32)).reshape(*tokens.shape[:2], -1)
