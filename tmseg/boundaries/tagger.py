"""The boundary tagger: its training pixels, its fit and its prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from tmseg.boundaries.features import FeatureSet, crop, tiles_of
from tmseg.boundaries.maxent import LogLinear, fit_log_linear, sigmoid
from tmseg.core.errors import DataError
from tmseg.core.records import as_image
from tmseg.core.settings.boundaries import MaxentSettings
from tmseg.features.handcrafted.filterbank import gaussian
from tmseg.features.tiling import Tile, join
from tmseg.maps.thinning import thin
from tmseg.parallel import Workers, side_by_side

# Added to a pixel's target to give its chance of being sampled.
_BACKGROUND_CHANCE = 0.12
_FLAT_WINDOW = np.ones((15, 15), np.uint8)
# Each holds a tile's features, so more would make memory grow with the machine.
_MOST_THREADS = 4


class PixelSample(NamedTuple):
    """Training pixels."""

    names: list[str]
    features: np.ndarray  # (F, N)
    patterns: np.ndarray  # (N,) local binary patterns; 0 where they are not used
    targets: np.ndarray  # The share of annotators with a boundary within one pixel.
    importance: np.ndarray  # How many pixels each stands for.


@dataclass(frozen=True)
class Tagger:
    """A trained model."""

    features: FeatureSet
    names: Sequence[str]
    model: LogLinear

    def predict(self, image: np.ndarray, tokens: np.ndarray | None = None) -> np.ndarray:
        """Each pixel's probability, (H, W) float32, that a person draws a boundary within 1 pixel.

        The map is not thinned. A DINOv2 model also needs `Network.tokens(image, 10)`.
        """
        image = as_image(image)
        tokens, tiles = self.features.checked(tokens, image.shape), tiles_of(*image.shape[:2])

        def of_tile(tile: Tile) -> np.ndarray:
            return self._probability(*crop(tile, image, tokens))

        joined = join(tiles, side_by_side(of_tile, tiles, _MOST_THREADS))
        return joined.clip(0, 1, out=joined)

    def _probability(self, image: np.ndarray, tokens: np.ndarray | None) -> np.ndarray:
        maps, patterns = self.features.compute(image, tokens)
        if list(maps) != list(self.names):
            raise DataError("the model names other features than this tmseg computes")
        stacked = np.stack(list(maps.values())).reshape(len(maps), -1)
        log_odds = self.model.log_odds(stacked, patterns.ravel()).reshape(patterns.shape)
        # Where nothing changes there is no boundary, whatever the prior says.
        varies = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _FLAT_WINDOW).any(axis=-1)
        # The head's ridges are smooth already, and blurring would join those that lie close.
        probability = sigmoid(log_odds)
        return varies * (probability if self.features.head else gaussian(probability, 1))


def training_target(
    boundaries: Sequence[np.ndarray], ignored: np.ndarray | None, shape: tuple[int, ...]
) -> np.ndarray:
    """The share of annotators with a boundary within a pixel, on a copy of size `shape`."""
    shapes = {np.shape(mask) for mask in (*boundaries, ignored) if mask is not None}
    if not len(boundaries) or len(shapes) > 1 or len(shapes.pop()) != 2:
        raise DataError("the truth must be one or more 2-D boundary maps of the same size")

    def shrunk(mask: np.ndarray) -> np.ndarray:
        return cv2.resize(mask.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA) > 0

    near = [cv2.dilate(thin(shrunk(drawn)).view(np.uint8), np.ones((3, 3))) for drawn in boundaries]
    target = np.array(near, np.float32).mean(axis=0)
    return target if ignored is None else np.where(shrunk(ignored), np.float32("nan"), target)


def sample_pixels(
    features: FeatureSet,
    image: np.ndarray,
    target: np.ndarray,
    count: int,
    rng: np.random.Generator,
    tokens: np.ndarray | None = None,
) -> PixelSample:
    """Draw pixels, boundaries more often; importance undoes that. NaN targets are void."""
    image = as_image(image)
    tokens = features.checked(tokens, image.shape)
    if target.shape != image.shape[:2] or (target < 0).any() or (target > 1).any():
        raise DataError("the target must have the image's size, and lie from 0 to 1")
    chances = np.nan_to_num(target.ravel().astype(np.float64) + _BACKGROUND_CHANCE)
    total = chances.sum()
    drawn = rng.choice(len(chances), count, p=chances / total) if total else np.zeros(0, int)
    y, x = np.unravel_index(drawn, target.shape)
    columns: dict[str, np.ndarray] = {}
    patterns, best = np.zeros(len(drawn), np.uint8), np.zeros(len(drawn), np.float32)
    for down, across in tiles_of(*target.shape):
        maps, tile_patterns = features.compute(*crop((down, across), image, tokens))
        # A pixel takes its features from the tile that has the greatest share in it.
        share = down.share_at(y) * across.share_at(x)
        taken, best = share > best, np.maximum(share, best)
        at = y[taken] - down.start, x[taken] - across.start
        patterns[taken] = tile_patterns[at]
        for name, values in maps.items():
            columns.setdefault(name, np.empty(len(drawn), np.float32))[taken] = values[at]
    values, importance = np.array(list(columns.values())), total / count / chances[drawn]
    return PixelSample(list(columns), values, patterns, target[y, x], importance)


def fit_tagger(
    features: FeatureSet,
    samples: Sequence[PixelSample],
    regularization: float = MaxentSettings.regularization,
    workers: Workers | None = None,
) -> Tagger:
    """The slides' features enter singly; the other sets also as products of two."""
    if not any(sample.targets.any() for sample in samples):
        raise DataError("the truth has no boundary pixels to learn from")
    if any(sample.names != samples[0].names for sample in samples):
        raise DataError("the samples do not all have the same features")
    values, patterns, targets, importance = (
        np.concatenate(part, axis=-1) for part in zip(*(sample[1:] for sample in samples))
    )
    is_slides = features.name == "slides"
    model = fit_log_linear(
        values,
        targets,
        importance,
        patterns=patterns if is_slides else None,
        pairs=not is_slides,
        regularization=regularization,
        workers=workers,
    )
    return Tagger(features, samples[0].names, model)
