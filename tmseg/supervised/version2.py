"""A learnt model of classes, and labelling one image with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from tmseg.core.compiler import vector_kernel
from tmseg.features.backbones.dinov2 import Network
from tmseg.maps.border_colours import settle_borders
from tmseg.maps.pairs import Pairs
from tmseg.supervised.mixing import Mixing
from tmseg.supervised.pixel_features import PixelFeatures, blocks
from tmseg.supervised.pixel_model import GAIN, PixelModel
from tmseg.supervised.ridge import scores_of
from tmseg.supervised.tokens import Scale, describe

# Pixels are scored this many at a time, so that their features stay in the processor's cache.
_CHUNK = 8192
# The scores' log-odds count this much against the colours at a border, since tokens are coarse.
_BORDER_TRUST = 0.375


@dataclass(frozen=True)
class ClassModel:
    ids: np.ndarray  # (classes,) int32: the label of each column of the weights
    scale: Scale
    weights: np.ndarray  # (width + 1, classes) float32
    pixels: PixelModel | None = None
    # Whether the classes hang on detail finer than a token. The pixel model then places borders.
    detailed: bool = False

    def arrays(self) -> dict[str, np.ndarray]:
        scale = np.array([self.scale.tokens, self.scale.area], np.float64)
        pixels = self.pixels._asdict() if self.pixels else {}
        arrays = {"ids": self.ids, "scale": scale, "token_weights": self.weights}
        arrays["detailed"] = np.array(self.detailed)
        return arrays | {f"pixel_{name}": array for name, array in pixels.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], absolute: bool) -> "ClassModel":
        tokens, area = arrays["scale"].tolist()
        pixels = None
        if "pixel_weights" in arrays:
            pixels = PixelModel(arrays["pixel_ramps"], arrays["pixel_weights"])
        scale, detailed = Scale(tokens, area, absolute), bool(arrays["detailed"])
        return cls(arrays["ids"], scale, arrays["token_weights"], pixels, detailed)

    def label(
        self, network: Network | None, image: np.ndarray, size: tuple[int, int]
    ) -> tuple[np.ndarray, float]:
        """The int32 labels of the working copy of an image of `size`, and how sure they are.

        That is the mean probability of each pixel's likeliest class.
        """
        grid = self.scale.grid(size)
        scores = describe(network, image, grid, partial(scores_of, self.weights))
        pairs, confidence, lab = self._pairs(scores, image)
        if self.detailed:
            return self.ids[pairs.first], confidence
        return self.ids[settle_borders(pairs, lab, image.shape[1] / grid[1])], confidence

    def _pairs(self, scores: np.ndarray, image: np.ndarray) -> tuple[Pairs, float, np.ndarray]:
        shape, mixing, features = image.shape[:2], Mixing(image, scores.shape), PixelFeatures(image)
        pairs = Pairs(*(np.empty(shape, dtype) for dtype in (np.int32, np.int32, np.float32)))
        scores, sureness = scores.reshape(-1, len(self.ids)), 0.0
        for block in blocks(shape):
            rows, columns = (places.ravel() for places in np.mgrid[block])
            planes = features.of(block).reshape(-1, len(rows)) if self.pixels else np.empty(0)
            for start in range(0, len(rows), _CHUNK):
                chunk = slice(start, start + _CHUNK)
                mixed = mixing.at(rows[chunk], columns[chunk]) @ scores
                log_odds = GAIN * mixed
                if self.pixels:
                    log_odds += self.pixels.correction(planes[:, chunk].T, mixed)
                sureness += _rank(log_odds, rows[chunk], columns[chunk], *pairs)
        return pairs, sureness / pairs.first.size, mixing.lab


def resized(image: np.ndarray, zoom: float) -> np.ndarray:
    size = max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA).clip(0, 1)


@vector_kernel
def _rank(
    log_odds: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    margin: np.ndarray,
) -> float:
    """Note each pixel's two best classes. Returns the sum of the best ones' probabilities."""
    sureness = 0.0
    for pixel in range(len(rows)):
        best, other = (0, 1) if log_odds[pixel, 0] >= log_odds[pixel, 1] else (1, 0)
        for each in range(2, log_odds.shape[1]):
            if log_odds[pixel, each] > log_odds[pixel, best]:
                best, other = each, best
            elif log_odds[pixel, each] > log_odds[pixel, other]:
                other = each
        total = 0.0
        for each in range(log_odds.shape[1]):
            behind = log_odds[pixel, each] - log_odds[pixel, best]
            if behind > -7:  # Less than this adds nothing worth its time.
                total += np.exp(behind)
        sureness += 1 / total
        ratio = np.exp(_BORDER_TRUST * (log_odds[pixel, other] - log_odds[pixel, best]))
        y, x = rows[pixel], columns[pixel]
        first[y, x], second[y, x], margin[y, x] = best, other, (1 - ratio) / (1 + ratio)
    return sureness
