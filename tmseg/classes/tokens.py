"""A grid of tokens over an image: how fine it is, and what describes each cell."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from tmseg.classes import pixel_features
from tmseg.classes.pixel_features import PixelFeatures, blocks
from tmseg.features.dinov2 import Network

LAYERS = 4
# Narrower than this, a token sees little but the resampler's blur.
_NARROWEST = 2.5
# Images whose areas differ by no more than this keep one scale, as tiles of one survey should.
_AREA_SLACK = 1.6
_TEXTURE_WIDTH = 192
_TEXTURE_PIXELS = 6
_TEXTURE_CONTEXTS = 4, 2, 1, 0.3


@dataclass(frozen=True)
class Scale:
    """A typical teaching image has `area` pixels at full size, and gets `tokens` tokens."""

    tokens: float
    area: float
    # Whether a token covers as many pixels in an image of any size. Otherwise, a much larger or
    # smaller image is taken for a like scene at another resolution.
    absolute: bool = False

    def grid(self, size: tuple[int, int]) -> tuple[int, int]:
        area = size[0] * size[1]
        ratio = area / self.area
        ratio = ratio if self.absolute else min(max(ratio, 1 / _AREA_SLACK), _AREA_SLACK)
        side = max((area / (self.tokens * ratio)) ** 0.5, _NARROWEST)
        return max(round(size[0] / side), 1), max(round(size[1] / side), 1)


def describe(
    network: Network | None,
    image: np.ndarray,
    grid: tuple[int, int],
    reduce: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """`reduce` of the (rows, columns, LAYERS * width) float32 tokens, each layer at unit length.

    With no network, the tokens describe texture and colour.
    """

    def reduced(layers: np.ndarray) -> np.ndarray:
        layers = layers.astype(np.float32)
        layers /= np.sqrt(np.einsum("...i,...i", layers, layers))[..., None] + np.float32(1e-12)
        return reduce(layers.reshape(*layers.shape[:2], -1))

    if network:
        return network.grid_tokens(image, *grid, reduced)
    cells = _cell_features(image, grid)
    contexts = np.stack([cv2.GaussianBlur(cells, (0, 0), s) for s in _TEXTURE_CONTEXTS], axis=2)
    # Random cosines let a linear model draw curved borders. This generator's stream is frozen.
    random = np.random.RandomState(0)
    directions = random.normal(0, 0.7, (pixel_features.COUNT, _TEXTURE_WIDTH)).astype(np.float32)
    directions[-6:] *= 4  # Colours vary far less than the brightness does.
    phases = random.uniform(0, 2 * np.pi, _TEXTURE_WIDTH).astype(np.float32)
    return np.concatenate([reduced(np.cos(row[None] @ directions + phases)) for row in contexts])


def width_of(network: Network | None) -> int:
    return LAYERS * (network.width() if network else _TEXTURE_WIDTH)


def _cell_features(image: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    side = _TEXTURE_PIXELS
    scaled = cv2.resize(image, (grid[1] * side, grid[0] * side), interpolation=cv2.INTER_AREA)
    features = PixelFeatures(scaled)
    cells = np.empty((*grid, pixel_features.COUNT), np.float32)
    for block in blocks(scaled.shape, 128 * side):
        down, across = (slice(span.start // side, span.stop // side) for span in block)
        size = across.stop - across.start, down.stop - down.start
        means = [cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in features.of(block)]
        cells[down, across] = np.dstack(means)
    return cells
