"""Telling from its tokens how magnified an image is, against the images that were taught.

A larger image is either a wider field or a finer picture, and its size cannot say which.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from typing import NamedTuple

import numpy as np

from tmseg.core.raster import Window
from tmseg.features.backbones.protocol import Backbone, unit_layers
from tmseg.supervised.embedding import Embedder
from tmseg.supervised.readout import Moments, read_out
from tmseg.supervised.scale import Scale, resized
from tmseg.supervised.stored_arrays import StoredArrays

# Crops are this many tokens wide, so that measuring costs a fraction of labelling.
_TOKENS = 10
# Only a backbone's first layers are read. They tell the size of the grain, and later ones what the
# picture shows.
_LAYERS = 2
# The regressor is taught these magnifications, as powers of 2, and chooses among them.
_OCTAVES = -2, -1, 0, 1, 2
# The centres of the crops that are measured, as shares of the image's height and width.
_PLACES = (0.5, 0.5), (0.25, 0.3), (0.75, 0.7), (0.3, 0.75)
# Each magnification is taught by one crop at each of these gains, so that a darker image does not
# seem to have another grain.
_GAINS = 1, 0.7, 1.2, 0.85, 1
CROPS = len(_GAINS)
# The ridge penalty for each token, tuned on the sets in docs/learn.md.
_PENALTY = 1e-3
# In octaves: how much better a magnification must fit if the image's size does not suggest it.
# Half an octave is midway between two of those that were taught.
_CLEARLY = 0.5
# In octaves: images that differ less in size count as the same size, and those that differ more
# lie too far beyond what was taught for their size to suggest anything.
_SAME_SIZE, _FURTHEST = 0.4, 3.1


class WindowReader(NamedTuple):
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


class TaughtSize(NamedTuple):
    """The size of a typical teaching image."""

    area: float = 1  # In pixels.
    metres: float | None = None  # The side of its pixels, if its file states that.


@dataclass(frozen=True)
class MagnificationRegressor:
    """A ridge regression from a token to the octaves by which its image is too magnified."""

    weights: np.ndarray  # (features + 1, 1)

    @classmethod
    def from_arrays(cls, stored: StoredArrays, backbone: Backbone) -> "MagnificationRegressor":
        """The regressor of a stored model."""
        return cls(stored.checked("gauge", min(_LAYERS, backbone.layers) * backbone.width() + 1, 1))

    @classmethod
    def fitted(
        cls, embedder: Embedder, scale: Scale, images: Sequence[WindowReader]
    ) -> "MagnificationRegressor | None":
        """Fit it on crops of the teaching images, enlarged and shrunk. None if those are blank."""
        random, crops = np.random.default_rng(0), dict[int, np.ndarray]()
        for octave in _OCTAVES:
            crops[octave] = np.vstack(
                [
                    _crop_tokens(
                        embedder, scale, 2.0**-octave, each, random.uniform(0.1, 0.9, 2), gain
                    )
                    for each, gain in zip(cycle(images), _GAINS)
                ]
            )
        counts = np.array([len(tokens) for tokens in crops.values()])
        if not counts.all():
            return None
        targets = np.repeat(np.array(_OCTAVES, np.float32), counts)[:, None]
        sums = Moments.of(np.vstack([*crops.values()]), targets, np.repeat(1 / counts, counts))
        weights = sums.solve(_PENALTY)
        weights[-1] -= read_out(weights, crops[0]).mean()
        return cls(weights)

    def measure(
        self, embedder: Embedder, scale: Scale, image: WindowReader, taught_area: float
    ) -> float:
        """How many times as magnified the image is as the taught ones.

        Each candidate factor is undone on a few crops. The right one leaves crops that look
        unmagnified, and the factor 1 wins unless another is clearly better.
        """

        @cache
        def octaves(factor: float, place: tuple[float, float]) -> float:
            tokens = _crop_tokens(embedder, scale, factor, image, place)
            return float(read_out(self.weights, tokens).mean()) if len(tokens) else np.nan

        def misfit(factor: float) -> float:
            seen = [each for place in _PLACES if not np.isnan(each := octaves(factor, place))]
            return abs(float(np.mean(seen))) if seen else 0.0 if factor == 1 else np.inf

        # Had the image the taught field of view, it would be this many times as magnified.
        by_size = (image.size[0] * image.size[1] / taught_area) ** 0.5
        # Filters mistake noise and focus for zoom, so they only weigh what the size suggests.
        free = _OCTAVES if embedder.backbone.is_network else ()
        rivals = {2.0**octave: _CLEARLY for octave in free if octave}
        if _SAME_SIZE < abs(np.log2(by_size)) < _FURTHEST:
            rivals[by_size] = 0
        elif abs(octaves(1, _PLACES[0])) < _CLEARLY:
            return 1.0
        costs = {1.0: misfit(1)}
        if costs[1] > _SAME_SIZE:
            fitting = (factor for factor in rivals if misfit(factor) < _CLEARLY)
            costs |= {factor: misfit(factor) + rivals[factor] for factor in fitting}
        return min(costs, key=costs.__getitem__)


def _crop_tokens(
    embedder: Embedder,
    scale: Scale,
    factor: float,
    image: WindowReader,
    place: Iterable[float],
    gain: float = 1,
) -> np.ndarray:
    """(tokens, width) of a square around `place`, if the image is `factor` times as magnified."""
    cell = scale.cell * factor
    rows, columns = (min(max(int(length / cell), 1), _TOKENS) for length in image.size)
    crop = image.around(place, [rows * cell, columns * cell])
    if (crop == crop[0, 0]).all():  # A blank, such as the fill around a map, has no grain.
        width = min(_LAYERS, embedder.backbone.layers) * embedder.backbone.width()
        return np.empty((0, width), np.float32)
    crop = resized(crop, (rows * scale.patch, columns * scale.patch))
    tokens = embedder.backbone.grid_tokens(embedder.picture(gain * crop), rows, columns)
    layers = unit_layers(tokens[:, :, :_LAYERS])
    return layers.reshape(-1, layers.shape[2])
