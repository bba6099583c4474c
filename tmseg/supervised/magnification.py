"""Telling from its tokens how magnified an image is, against the images that were taught.

A larger image is either a wider field or a finer picture, and its size cannot say which.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from tmseg.core.raster import Window
from tmseg.features.backbones.protocol import unit_layers
from tmseg.supervised.embedding import Embedder
from tmseg.supervised.readout import Moments, read_out
from tmseg.supervised.scale import Scale, resized

_TOKENS = 10
_OCTAVES = -2, -1, 0, 1, 2
# The centres of the crops, as shares of the image's height and width.
_PLACES = (0.5, 0.5), (0.25, 0.3), (0.75, 0.7), (0.3, 0.75)
CROPS, _PENALTY = 5, 1e-3
# In octaves: how much better a magnification must fit if the image's size does not suggest it.
_CLEARLY = 0.5


class Field(NamedTuple):
    """An image that is read by window, as (h, w, bands) floats."""

    size: tuple[int, int]
    read: Callable[[Window], np.ndarray]


@dataclass(frozen=True)
class Gauge:
    weights: np.ndarray  # (width + 1, 1): from a token to the octaves by which it is too magnified
    area: float  # Of a typical teaching image.

    @classmethod
    def fitted(cls, embedder: Embedder, scale: Scale, fields: Sequence[Field]) -> "Gauge":
        """From a few crops of the teaching images, enlarged and shrunk."""
        random, crops = np.random.default_rng(0), dict[int, np.ndarray]()
        for octave in _OCTAVES:
            chosen = islice(cycle(fields), CROPS)
            crop = partial(_crop_tokens, embedder, scale, 2.0**-octave)
            crops[octave] = np.vstack([crop(each, random.uniform(0.1, 0.9, 2)) for each in chosen])
        counts = np.array([len(tokens) for tokens in crops.values()])
        targets = np.repeat(np.float32(_OCTAVES), counts)[:, None]
        sums = Moments.of(np.vstack([*crops.values()]), targets, np.repeat(1 / counts, counts))
        weights = sums.solve(_PENALTY)
        weights[-1] -= read_out(weights, crops[0]).mean()
        return cls(weights, float(np.median([np.prod(each.size) for each in fields])))

    def measure(self, embedder: Embedder, scale: Scale, field: Field) -> float:
        """How many times as magnified the image is."""

        @cache
        def octaves(factor: float, place: tuple[float, float]) -> float:
            tokens = _crop_tokens(embedder, scale, factor, field, place)
            return float(read_out(self.weights, tokens).mean())

        def misfit(factor: float) -> float:
            return abs(float(np.mean([octaves(factor, place) for place in _PLACES])))

        # Had the image the taught field of view, it would be this many times as magnified.
        by_size = (field.size[0] * field.size[1] / self.area) ** 0.5
        rivals = {2.0**octave: _CLEARLY for octave in _OCTAVES if octave}
        if abs(np.log2(by_size)) > 0.4:
            rivals[by_size] = 0
        elif abs(octaves(1, _PLACES[0])) < _CLEARLY:
            return 1.0
        costs = {1.0: misfit(1)}
        costs |= {f: misfit(f) + lead for f, lead in rivals.items() if lead < costs[1]}
        return min(costs, key=costs.__getitem__)


def _crop_tokens(
    embedder: Embedder, scale: Scale, factor: float, field: Field, place: Iterable[float]
) -> np.ndarray:
    """(tokens, width) of a square around `place`, if the image is `factor` times as magnified."""
    cell = scale.cell * factor
    grid = [min(max(int(length / cell), 1), _TOKENS) for length in field.size]
    spans = []
    for length, share, tokens in zip(field.size, place, grid):
        side = min(max(round(tokens * cell), 1), length)
        start = min(max(round(share * length - side / 2), 0), length - side)
        spans.append(slice(start, start + side))
    crop = resized(field.read((spans[0], spans[1])), [tokens * scale.patch for tokens in grid])
    # The early layers tell the size of the grain, and the late ones what the picture shows.
    layers = unit_layers(embedder.backbone.grid_tokens(embedder.picture(crop), *grid)[:, :, :2])
    return layers.reshape(-1, layers.shape[2])
