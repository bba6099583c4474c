"""Tokens of texture and colour, which need no download."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from tmseg.core.header import HeaderFacts
from tmseg.core.raster import windows
from tmseg.core.records import unchanged
from tmseg.features.backbones.protocol import Reduce
from tmseg.features.handcrafted.pixel_features import COUNT, PixelFeatures

_WIDTH = 192
# The image is scaled so that a token is this many pixels wide.
_CELL = 6
# Each layer pools the filters' responses over this many tokens around its own.
_CONTEXTS = 4, 2, 1, 0.3
# So few tokens stay in the processor's cache.
_AT_A_TIME = 256


@dataclass(frozen=True)
class Filters:
    """A `Backbone`. Its tokens are quicker to compute than to read, so they are not cached."""

    own_exposure: bool = False  # As for `PixelFeatures`.

    layers: ClassVar[int] = len(_CONTEXTS)
    is_network: ClassVar[bool] = False

    @classmethod
    def opened(cls, weights: str | None, device: str, stored: HeaderFacts | None) -> "Filters":
        """The filters, which have no options."""
        return cls()

    def grid_tokens(
        self, image: np.ndarray, rows: int, columns: int, reduce: Reduce | None = None
    ) -> np.ndarray:
        """Random cosines of the filters' responses, pooled more widely in each earlier layer."""
        cells, reduce = self._cell_features(image, rows, columns), reduce or unchanged
        contexts = np.stack([cv2.GaussianBlur(cells, (0, 0), s) for s in _CONTEXTS], axis=2)
        # Random cosines let a linear model draw curved borders. This generator's stream is frozen.
        random = np.random.RandomState(0)
        directions = random.normal(0, 0.7, (COUNT, _WIDTH)).astype(np.float32)
        directions[-6:] *= 4  # Colours vary far less than the brightness does.
        phases = random.uniform(0, 2 * np.pi, _WIDTH).astype(np.float32)

        def tokens(part: np.ndarray) -> np.ndarray:
            angles = part.reshape(-1, COUNT) @ directions
            angles += phases
            return reduce(np.cos(angles, out=angles).reshape(*part.shape[:-1], _WIDTH))

        step = -(-_AT_A_TIME // columns)
        return np.concatenate([tokens(contexts[top : top + step]) for top in range(0, rows, step)])

    def width(self) -> int:
        """The length of each layer's vector."""
        return _WIDTH

    def facts(self) -> HeaderFacts:
        """Nothing, since the filters are always the same."""
        return HeaderFacts()

    def _cell_features(self, image: np.ndarray, rows: int, columns: int) -> np.ndarray:
        scaled = cv2.resize(image, (columns * _CELL, rows * _CELL), interpolation=cv2.INTER_AREA)
        features = PixelFeatures(scaled, self.own_exposure)
        cells = np.empty((rows, columns, COUNT), np.float32)
        for block in windows(scaled.shape, 128 * _CELL):
            down, across = (slice(span.start // _CELL, span.stop // _CELL) for span in block)
            size = across.stop - across.start, down.stop - down.start
            means = [cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in features.of(block)]
            cells[down, across] = np.dstack(means)
        return cells
