"""What every backbone offers: the costly part of a model, which knows no labels."""

from collections.abc import Callable
from typing import ClassVar, Protocol

import numpy as np

from tmseg.core.header import HeaderFacts
from tmseg.core.registry import BACKBONES, resolve

# The layers of DINOv2's tokens and of the filters'. Another backbone may have another number.
LAYERS = 4
# Turns the tokens of a part of the grid into floats of shape (its rows, its columns, ...).
Reduce = Callable[[np.ndarray], np.ndarray]


class Backbone(Protocol):
    """Describes an image as a grid of tokens, each of which is `layers` vectors.

    A new backbone is a class with these members, and a line in `registry.BACKBONES`.
    """

    layers: ClassVar[int]  # From the earliest, which tells the grain, to the last.
    # Whether it is a pretrained network. Those take `--weights` and `--device`, see something new
    # in a mirror image, and can tell a magnification without a hint from the image's size.
    is_network: ClassVar[bool]

    @classmethod
    def opened(cls, weights: str | None, device: str, stored: HeaderFacts | None) -> "Backbone":
        """The backbone for the user's options, run as a model's `stored` facts say."""

    def grid_tokens(
        self, image: np.ndarray, rows: int, columns: int, reduce: Reduce | None = None
    ) -> np.ndarray:
        """(rows, columns, layers, width) floats of an (H, W, 3) RGB image in [0, 1].

        The grid is stretched to cover the image exactly. With `reduce`, only what that returns
        is kept, which saves memory. It may be called on a part of the grid at a time.
        """

    def width(self) -> int:
        """The length of each layer's vector."""

    def facts(self) -> HeaderFacts:
        """What a model must record to get the same tokens again."""


def open_backbone(
    name: str, weights: str | None = None, device: str = "cpu", stored: HeaderFacts | None = None
) -> Backbone:
    """The backbone of this name in `registry.BACKBONES`; see `Backbone.opened`."""
    if name not in BACKBONES:
        raise ValueError(f"this tmseg does not know the backbone '{name}'")
    return resolve(BACKBONES[name]).opened(weights, device, stored)


def unit(vectors: np.ndarray) -> np.ndarray:
    """The vectors along the last axis, scaled to length 1."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-9)[..., None]


def unit_layers(tokens: np.ndarray) -> np.ndarray:
    """(rows, columns, layers * width) float32, with each layer at unit length."""
    return unit(tokens.astype(np.float32)).reshape(*tokens.shape[:2], -1)
