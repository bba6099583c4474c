"""DINOv2 tokens with their position taken out, so that they describe only what a patch shows.

A cell's content is three parts side by side: the last layer, which tells objects apart; the sum of
the earlier ones, which tells materials apart; and its colour.
"""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from tmseg.core.compiler import vector_kernel
from tmseg.core.random_streams import generator
from tmseg.features.backbones.cache import Entry, cached_graph
from tmseg.features.backbones.dinov2 import Network
from tmseg.features.backbones.onnx_graph import runtime_identity
from tmseg.features.backbones.protocol import LAYERS, unit

# Directions removed from each of the four layers. The early layers hold mostly position.
REMOVED = 64, 64, 64, 32
# The columns of a cell's own colour, and of its colour relative to the rest of its image.
COLOURS, CONTRASTS = 9, 3
_EARLY_WEIGHTS = 0.5, 1.0, 1.0
_NOISE_SIDE = 28
_LAB_PER_RADIAN, LAB_PER_UNIT = 16, 80
# In Lab units. It keeps the noise of a flat image from being stretched into contrast.
_LEAST_SPREAD = 1.5
# A token is averaged with those around it, weighted by their distance in tokens, their cosine,
# and the difference of their colours as a share of the image's spread.
_SIGMA, _COSINE_SCALE, _COLOUR_SCALE = 3.0, 0.25, 0.4
# A neighbour whose weight is below exp(-this) is passed over.
_NEGLIGIBLE = 4.5


def main_axes(points: np.ndarray, count: int) -> np.ndarray:
    """(D, count) orthogonal directions along which (N, D) points lie furthest from the origin."""
    return np.ascontiguousarray(np.linalg.eigh(points.T @ points)[1][:, ::-1][:, :count])


def position_directions(network: Network) -> np.ndarray:
    """(4, width, n) float32: how each layer varies over grey noise, where only position differs."""
    identity = f"positions {network.facts()} {network.device} {runtime_identity()} {np.__version__}"
    facts, data = cached_graph([Path(__file__)], identity, partial(_measured_positions, network))
    return np.frombuffer(bytearray(data), np.float32).reshape(facts["shape"])


def _measured_positions(network: Network) -> Entry:
    noise = generator(0, "noise").normal(0.5, 0.1, (10 * _NOISE_SIDE,) * 2).clip(0, 1)
    tokens = network.grid_tokens(noise, _NOISE_SIDE, _NOISE_SIDE)
    layers = unit(tokens.astype(np.float32)).reshape(-1, LAYERS, network.width()).swapaxes(0, 1)
    # A narrow network would have nothing left.
    most = min(max(REMOVED), network.width() // 4)
    axes = np.stack([main_axes(layer - layer.mean(axis=0), most) for layer in layers])
    return {"shape": axes.shape}, axes.tobytes()


def placeless_layers(positions: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """(rows, columns, 2, width) float32: the last layer and the early ones, at unit length."""
    rows, columns, _, width = tokens.shape
    layers = []
    for layer, count in enumerate(REMOVED):
        points, axes = tokens[:, :, layer].reshape(-1, width), positions[layer, :, :count]
        points = points.astype(np.float32)
        layers.append(unit(points - points @ axes @ axes.T).reshape(rows, columns, width))
    early = np.sum([weight * layer for weight, layer in zip(_EARLY_WEIGHTS, layers)], axis=0)
    return np.stack([layers[-1], unit(early)], axis=2)


def content(layers: np.ndarray, image: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """(rows, columns, 2 * width + COLOURS + CONTRASTS) float16, from `placeless_layers`.

    An object's token also colours the tokens just past its outline. Those have the background's
    colour, so the smoothing gives them back to the background.
    """
    lab = cell_lab(image, layers.shape)
    seen = lab[visible] if visible.any() else lab.reshape(-1, 3)
    contrasts = (lab - seen.mean(axis=0)) / np.sqrt(seen.var(axis=0).sum() + _LEAST_SPREAD**2)
    last = np.ascontiguousarray(layers[:, :, 0])
    last = unit(smooth(last, contrasts / _COLOUR_SCALE, _SIGMA, _COSINE_SCALE))
    parts = last, layers[:, :, 1], colour_columns(lab), contrasts
    return np.concatenate(parts, axis=-1, dtype=np.float16)


def version2_layers(positions: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Models of format 2 smooth tile by tile, less widely, and whatever the colour."""
    layers = placeless_layers(positions, tokens)
    last = np.ascontiguousarray(layers[:, :, 0])
    layers[:, :, 0] = unit(smooth(last, np.zeros_like(last[..., :1]), 1.5, 0.4))
    return layers.astype(np.float16)


def version2_content(layers: np.ndarray, image: np.ndarray) -> np.ndarray:
    parts = layers[:, :, 0], layers[:, :, 1], colour_columns(cell_lab(image, layers.shape))
    return np.concatenate(parts, axis=-1, dtype=np.float16)


def cell_lab(image: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """The mean CIELab colour of each cell of a grid that covers the image."""
    means = cv2.resize(image, (grid[1], grid[0]), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(means.clip(0, 1), cv2.COLOR_RGB2Lab)


def colour_columns(lab: np.ndarray) -> np.ndarray:
    """Each channel as a point on a circle, so that dot products measure likeness of colour.

    The channels themselves follow, since black and white meet on that circle.
    """
    angles = lab / _LAB_PER_RADIAN
    return np.dstack([np.cos(angles), np.sin(angles), lab / LAB_PER_UNIT])


@vector_kernel
def smooth(tokens: np.ndarray, colours: np.ndarray, sigma: float, scale: float) -> np.ndarray:
    """A bilateral filter on unit vectors: it blends an object's parts and keeps its outline."""
    rows, columns, width = tokens.shape
    result, reach = np.zeros_like(tokens), int(2 * sigma + 0.5)
    for y in range(rows):
        for x in range(columns):
            own, total = tokens[y, x], result[y, x]
            for row in range(max(0, y - reach), min(rows, y + reach + 1)):
                for column in range(max(0, x - reach), min(columns, x + reach + 1)):
                    distance = ((row - y) ** 2 + (column - x) ** 2) / (2 * sigma**2)
                    for channel in range(colours.shape[2]):
                        apart = colours[y, x, channel] - colours[row, column, channel]
                        distance += apart**2 / 2
                    if distance > _NEGLIGIBLE:
                        continue
                    other, cosine = tokens[row, column], np.float32(0)
                    for d in range(width):
                        cosine += own[d] * other[d]
                    weight = np.float32(np.exp((cosine - 1) / scale - distance))
                    for d in range(width):
                        total[d] += weight * other[d]
    return result
