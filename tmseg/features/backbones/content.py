"""DINOv2 tokens with their position taken out, so that they describe only what a patch shows."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from tmseg.core.compiler import vector_kernel
from tmseg.core.random_streams import generator
from tmseg.features.backbones.cache import Entry, cached_graph
from tmseg.features.backbones.dinov2 import Network
from tmseg.features.backbones.protocol import unit

# Directions removed from each of the four layers. The early layers hold mostly position.
REMOVED = 64, 64, 64, 32
COLOURS = 9
_EARLY_WEIGHTS = 0.5, 1.0, 1.0
_NOISE_SIDE = 28
# Each Lab channel becomes a point on a circle, so that dot products measure likeness of colour.
# The channels themselves follow, since black and white meet on that circle.
_LAB_PER_RADIAN, _LAB_PER_UNIT = 16, 80
# A token is averaged with those around it, weighted by their distance and by their cosine.
_SIGMA, _COSINE_SCALE = 1.5, 0.4


def main_axes(points: np.ndarray, count: int) -> np.ndarray:
    """(D, count) orthogonal directions along which (N, D) points lie furthest from the origin."""
    return np.ascontiguousarray(np.linalg.eigh(points.T @ points)[1][:, ::-1][:, :count])


def position_directions(network: Network) -> np.ndarray:
    """(4, width, n) float32: how each layer varies over grey noise, where only position differs."""
    identity = f"positions {network.facts()} {network.device} {np.__version__}"
    facts, data = cached_graph([Path(__file__)], identity, partial(_measured_positions, network))
    return np.frombuffer(bytearray(data), np.float32).reshape(facts["shape"])


def _measured_positions(network: Network) -> Entry:
    noise = generator(0, "noise").normal(0.5, 0.1, (10 * _NOISE_SIDE,) * 2).clip(0, 1)
    tokens = network.grid_tokens(noise, _NOISE_SIDE, _NOISE_SIDE)
    layers = unit(tokens.astype(np.float32)).reshape(-1, 4, network.width()).swapaxes(0, 1)
    # A narrow network would have nothing left.
    most = min(max(REMOVED), network.width() // 4)
    axes = np.stack([main_axes(layer - layer.mean(axis=0), most) for layer in layers])
    return {"shape": axes.shape}, axes.tobytes()


def describe_content(
    image: np.ndarray, grid: tuple[int, int], network: Network, positions: np.ndarray
) -> np.ndarray:
    """`content` of the tokens of a grid that is stretched over the image, then `with_colour`."""
    return with_colour(network.grid_tokens(image, *grid, partial(content, positions)), image)


def content(positions: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """(rows, columns, 2 * width + COLOURS) float16 of (rows, columns, 4, width) tokens.

    First comes the last layer, which tells objects apart. The sum of the earlier ones follows,
    which tells materials apart. Both have unit length. The rest is left for `with_colour`.
    """
    rows, columns, _, width = tokens.shape
    layers = []
    for layer, count in enumerate(REMOVED):
        points, axes = tokens[:, :, layer].reshape(-1, width), positions[layer, :, :count]
        points = points.astype(np.float32)
        layers.append(unit(points - points @ axes @ axes.T).reshape(rows, columns, width))
    result = np.zeros((rows, columns, 2 * width + COLOURS), np.float16)
    result[..., :width] = unit(_smooth(layers[-1], _SIGMA, _COSINE_SCALE))
    early = np.sum([weight * layer for weight, layer in zip(_EARLY_WEIGHTS, layers)], axis=0)
    result[..., width:-COLOURS] = unit(early)
    return result


def with_colour(described: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Fill in each cell's mean colour."""
    means = cv2.resize(image, described.shape[1::-1], interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(means.clip(0, 1), cv2.COLOR_RGB2Lab)
    angles = lab / _LAB_PER_RADIAN
    described[..., -COLOURS:] = np.dstack([np.cos(angles), np.sin(angles), lab / _LAB_PER_UNIT])
    return described


def cell_colours(described: np.ndarray) -> np.ndarray:
    """Each cell's mean colour in CIELab, as float32."""
    return described[..., -3:].astype(np.float32) * _LAB_PER_UNIT


@vector_kernel
def _smooth(tokens: np.ndarray, sigma: float, scale: float) -> np.ndarray:
    """A bilateral filter on unit vectors: it blends an object's parts and keeps its outline."""
    rows, columns, width = tokens.shape
    result, reach = np.zeros_like(tokens), int(2 * sigma + 0.5)
    for y in range(rows):
        for x in range(columns):
            own, total = tokens[y, x], result[y, x]
            for row in range(max(0, y - reach), min(rows, y + reach + 1)):
                for column in range(max(0, x - reach), min(columns, x + reach + 1)):
                    other, cosine = tokens[row, column], np.float32(0)
                    for d in range(width):
                        cosine += own[d] * other[d]
                    distance = ((row - y) ** 2 + (column - x) ** 2) / (2 * sigma**2)
                    weight = np.float32(np.exp((cosine - 1) / scale - distance))
                    for d in range(width):
                        total[d] += weight * other[d]
    return result
