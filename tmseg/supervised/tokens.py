"""A grid of tokens over an image: how fine it is, and what describes each cell."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from tmseg.features.backbones.dinov2 import Network
from tmseg.supervised import pixel_features
from tmseg.supervised.pixel_features import PixelFeatures, blocks

LAYERS = 4
# Narrower than this, a token sees little but the resampler's blur.
_NARROWEST = 2.5
# Images whose areas differ by no more than this keep one scale, as tiles of one survey should.
_AREA_SLACK = 1.6
_BRIGHTNESS, _MOST_GAIN = 0.45, 6
_CONTRAST, _MOST_STRETCH = 0.12, 4
_NOISE_GRID = 20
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
        return network.grid_tokens(_evenly_exposed(image), *grid, reduced)
    cells = _cell_features(image, grid)
    contexts = np.stack([cv2.GaussianBlur(cells, (0, 0), s) for s in _TEXTURE_CONTEXTS], axis=2)
    # Random cosines let a linear model draw curved borders. This generator's stream is frozen.
    random = np.random.RandomState(0)
    directions = random.normal(0, 0.7, (pixel_features.COUNT, _TEXTURE_WIDTH)).astype(np.float32)
    directions[-6:] *= 4  # Colours vary far less than the brightness does.
    phases = random.uniform(0, 2 * np.pi, _TEXTURE_WIDTH).astype(np.float32)
    return np.concatenate([reduced(np.cos(row[None] @ directions + phases)) for row in contexts])


def place_covariance(network: Network) -> np.ndarray:
    """How tokens vary with their place alone, as seen in an image of grey noise.

    A few strokes lie in a few places, which a model would otherwise learn instead of their looks.
    """
    noise = np.random.RandomState(0).normal(_BRIGHTNESS, 0.1, (14 * _NOISE_GRID,) * 2)
    image = np.dstack([cv2.GaussianBlur(noise.astype(np.float32), (0, 0), 0.7).clip(0, 1)] * 3)
    tokens = describe(network, image, (_NOISE_GRID,) * 2, lambda tokens: tokens)
    # Smoothing over the grid removes what the noise itself adds.
    taps = np.exp(-0.5 * np.subtract.outer(*[np.arange(_NOISE_GRID)] * 2) ** 2, dtype=np.float32)
    taps /= taps.sum(axis=1, keepdims=True)
    smooth = np.tensordot(taps, taps @ tokens, 1).reshape(_NOISE_GRID**2, -1)
    smooth -= smooth.mean(axis=0)
    return smooth.T @ smooth / len(smooth)


def _evenly_exposed(image: np.ndarray) -> np.ndarray:
    """At a middling brightness, unless that would burn out the highlights of a dark field."""
    sample = image[:: -(-image.shape[0] // 256), :: -(-image.shape[1] // 256)].mean(axis=2)
    dimness = max(sample.mean() / _BRIGHTNESS, np.quantile(sample, 0.98), 1 / _MOST_GAIN)
    # In a faint image, the tokens would tell more of where they lie than of what they see.
    stretch = np.clip(_CONTRAST * dimness / (sample.std() + 1e-6), 1, _MOST_STRETCH)
    exposed = image * np.float32(stretch / dimness)
    exposed -= np.float32((stretch - 1) * sample.mean() / dimness)
    return np.clip(exposed, 0, 1, out=exposed)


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
