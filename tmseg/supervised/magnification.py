"""Telling from its tokens how magnified an image is, against the images that were taught.

A larger image is either a wider field or a finer picture, and its size cannot say which.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle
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
_GAINS, _PENALTY = (1, 0.7, 1.2, 0.85, 1), 1e-3
CROPS = len(_GAINS)
# In octaves: how much better a magnification must fit if the image's size does not suggest it.
_CLEARLY = 0.5
_SAME_SIZE, _FURTHEST = 0.4, 3.1


class Field(NamedTuple):
    """An image that is read by window, as (h, w, bands) floats."""

    size: tuple[int, int]
    read: Callable[[Window], np.ndarray]

    def around(self, place: Iterable[float], sides: Iterable[float]) -> np.ndarray:
        """A crop that lies inside, with its centre near these shares of the height and width."""
        spans = []
        for length, share, wanted in zip(self.size, place, sides):
            side = min(max(round(wanted), 1), length)
            start = min(max(round(share * length - side / 2), 0), length - side)
            spans.append(slice(start, start + side))
        return self.read((spans[0], spans[1]))


@dataclass(frozen=True)
class Gauge:
    area: float  # Of a typical teaching image.
    metres: float | None  # The side of its pixels, if its file states that.
    # (features + 1, 1): from a token to the octaves by which it is too magnified.
    weights: np.ndarray | None = None

    def fitted(self, embedder: Embedder, scale: Scale, fields: Sequence[Field]) -> "Gauge":
        """From a few crops of the teaching images, enlarged and shrunk."""
        random, crops = np.random.default_rng(0), dict[int, np.ndarray]()
        for octave in _OCTAVES:
            # Exposures vary too, lest a darker image seem to have another grain.
            crops[octave] = np.vstack(
                [
                    _crop_tokens(
                        embedder, scale, 2.0**-octave, each, random.uniform(0.1, 0.9, 2), gain
                    )
                    for each, gain in zip(cycle(fields), _GAINS)
                ]
            )
        counts = np.array([len(tokens) for tokens in crops.values()])
        if not counts.all():
            return self
        targets = np.repeat(np.array(_OCTAVES, np.float32), counts)[:, None]
        sums = Moments.of(np.vstack([*crops.values()]), targets, np.repeat(1 / counts, counts))
        weights = sums.solve(_PENALTY)
        weights[-1] -= read_out(weights, crops[0]).mean()
        return replace(self, weights=weights)

    def measure(
        self, embedder: Embedder, scale: Scale, field: Field, metres: float | None
    ) -> tuple[float, str]:
        """How many times as magnified the image is, and how that is known."""
        if metres and self.metres:
            return float(np.clip(self.metres / metres, 1 / 64, 64)), "by its pixel size"
        if (weights := self.weights) is None:
            return 1.0, "assumed"

        @cache
        def octaves(factor: float, place: tuple[float, float]) -> float:
            tokens = _crop_tokens(embedder, scale, factor, field, place)
            return float(read_out(weights, tokens).mean()) if len(tokens) else np.nan

        def misfit(factor: float) -> float:
            seen = [each for place in _PLACES if not np.isnan(each := octaves(factor, place))]
            return abs(float(np.mean(seen))) if seen else 0.0 if factor == 1 else np.inf

        # Had the image the taught field of view, it would be this many times as magnified.
        by_size = (field.size[0] * field.size[1] / self.area) ** 0.5
        # Filters mistake noise and focus for zoom, so they only weigh what the size suggests.
        free = _OCTAVES if embedder.backbone.facts().weights else ()
        rivals = {2.0**octave: _CLEARLY for octave in free if octave}
        if _SAME_SIZE < abs(np.log2(by_size)) < _FURTHEST:
            rivals[by_size] = 0
        elif abs(octaves(1, _PLACES[0])) < _CLEARLY:
            return 1.0, "measured"
        costs = {1.0: misfit(1)}
        if costs[1] > _SAME_SIZE:
            fitting = (factor for factor in rivals if misfit(factor) < _CLEARLY)
            costs |= {factor: misfit(factor) + rivals[factor] for factor in fitting}
        return min(costs, key=costs.__getitem__), "measured"


def _crop_tokens(
    embedder: Embedder,
    scale: Scale,
    factor: float,
    field: Field,
    place: Iterable[float],
    gain: float = 1,
) -> np.ndarray:
    """(tokens, width) of a square around `place`, if the image is `factor` times as magnified."""
    cell = scale.cell * factor
    rows, columns = (min(max(int(length / cell), 1), _TOKENS) for length in field.size)
    crop = field.around(place, [rows * cell, columns * cell])
    if (crop == crop[0, 0]).all():  # A blank, such as the fill around a map, has no grain.
        return np.empty((0, 2 * embedder.backbone.width()), np.float32)
    crop = resized(crop, (rows * scale.patch, columns * scale.patch))
    # The early layers tell the size of the grain, and the late ones what the picture shows.
    tokens = embedder.backbone.grid_tokens(embedder.picture(gain * crop), rows, columns)
    layers = unit_layers(tokens[:, :, :2])
    return layers.reshape(-1, layers.shape[2])
