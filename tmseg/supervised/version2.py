"""Applying a model of classes that was stored in format version 2. Nothing makes these any more.

Such a model scores each token, mixes the scores to the pixels by colour, corrects them by a small
network on filter responses, and settles the borders.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from tmseg.core.raster import windows
from tmseg.features.backbones.protocol import LAYERS, Backbone
from tmseg.features.handcrafted.pixel_features import BLOCK_SIDE, COUNT, PixelFeatures
from tmseg.maps.border_colours import settle_borders
from tmseg.maps.mixing import Mixing
from tmseg.maps.pairs import Pairs
from tmseg.supervised.readout import read_out
from tmseg.supervised.task import softmax

# The arrays whose digest names a model.
IDENTIFYING = "ids", "scale", "token_weights", "detailed", "pixel_ramps", "pixel_weights"
# Stored models depend on every number in this module, so none may change.
_GAIN, _BORDER_TRUST, _CHUNK = np.float32(8), np.float32(0.375), 8192


@dataclass(frozen=True)
class Version2Model:
    """The arrays of such a model, and the backbone that it was taught with."""

    arrays: Mapping[str, np.ndarray]
    backbone: Backbone
    # Whether a token covers as many pixels in an image of any size.
    absolute: bool

    @property
    def is_whole(self) -> bool:
        """Whether the shapes of its weights fit the backbone and the classes."""
        ramps, inputs = self.arrays.get("pixel_ramps"), COUNT + len(self.arrays["ids"]) + 1
        fits = len(self.arrays["token_weights"]) == LAYERS * self.backbone.width() + 1
        return fits and (ramps is None or len(ramps) == inputs)

    def working_copy(
        self, image: np.ndarray, full: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The image as the model needs it, and in 8 bits at full size if it was shrunk.

        An image that was read at full size is shrunk as much as the teaching images were.
        """
        if not self.absolute or (zoom := self.arrays["zoom"].item()) == 1:
            return image, full
        size = max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1)
        shrunk = cv2.resize(image, size, interpolation=cv2.INTER_AREA).clip(0, 1)
        return shrunk, np.rint(image * 255).astype(np.uint8)

    def label(self, image: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, float]:
        """The labels of the working copy of an image of `size`, and how sure they are."""
        grid, shape = self._grid(size), image.shape[:2]
        seen = _evenly_exposed(image) if self.backbone.facts().weights else image
        scores = self.backbone.grid_tokens(seen, *grid, self._scores).reshape(grid[0] * grid[1], -1)
        mixing, features = Mixing(image, grid), PixelFeatures(image, own_exposure=True)
        pairs = Pairs(*(np.empty(shape, dtype) for dtype in (np.int32, np.int32, np.float32)))
        corrected, sureness = "pixel_weights" in self.arrays, 0.0
        for block in windows(shape, BLOCK_SIDE):
            rows, columns = (places.ravel() for places in np.mgrid[block])
            planes = features.of(block).reshape(-1, len(rows)) if corrected else np.empty(0)
            for start in range(0, len(rows), _CHUNK):
                chunk = slice(start, start + _CHUNK)
                mixed = mixing.at(rows[chunk], columns[chunk]) @ scores
                log_odds = _GAIN * mixed
                if corrected:
                    log_odds += self._correction(planes[:, chunk].T, mixed)
                sureness += softmax(log_odds).max(axis=1).sum(dtype=float)
                for whole, part in zip(pairs, _two_best(log_odds)):
                    whole[rows[chunk], columns[chunk]] = part
        labels = pairs.first
        if not self.arrays["detailed"]:
            labels = settle_borders(pairs, mixing.lab, shape[1] / grid[1])
        return self.arrays["ids"][labels], sureness / labels.size

    def _grid(self, size: tuple[int, int]) -> tuple[int, int]:
        tokens, taught_area = self.arrays["scale"].tolist()
        area = size[0] * size[1]
        ratio = area / taught_area if self.absolute else min(max(area / taught_area, 1 / 1.6), 1.6)
        side = max((area / (tokens * ratio)) ** 0.5, 2.5)
        return max(round(size[0] / side), 1), max(round(size[1] / side), 1)

    def _scores(self, tokens: np.ndarray) -> np.ndarray:
        layers = tokens.astype(np.float32)
        layers /= np.sqrt(np.einsum("...i,...i", layers, layers))[..., None] + np.float32(1e-12)
        return read_out(self.arrays["token_weights"], layers.reshape(*layers.shape[:2], -1))

    def _correction(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        inputs = np.hstack([features, _GAIN / 2 * scores, np.ones((len(scores), 1), np.float32)])
        hidden = np.maximum(inputs @ self.arrays["pixel_ramps"], 0)
        weights, count = self.arrays["pixel_weights"], inputs.shape[1]
        return inputs @ weights[:count] + hidden @ weights[count:]


def _two_best(log_odds: np.ndarray) -> Pairs:
    pixels, first = np.arange(len(log_odds)), log_odds.argmax(axis=1)
    behind = log_odds - log_odds[pixels, first, None]
    behind[pixels, first] = -np.inf
    second = behind.argmax(axis=1)
    ratio = np.exp(_BORDER_TRUST * behind[pixels, second].astype(float))
    return Pairs(first, second, (1 - ratio) / (1 + ratio))


def _evenly_exposed(image: np.ndarray) -> np.ndarray:
    sample = image[:: -(-image.shape[0] // 256), :: -(-image.shape[1] // 256)].mean(axis=2)
    dimness = max(sample.mean() / 0.45, np.quantile(sample, 0.98), 1 / 6)
    stretch = np.clip(0.12 * dimness / (sample.std() + 1e-6), 1, 4)
    exposed = image * np.float32(stretch / dimness)
    exposed -= np.float32((stretch - 1) * sample.mean() / dimness)
    return np.clip(exposed, 0, 1, out=exposed)
