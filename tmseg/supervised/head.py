"""The head of models stored in format version 3. Nothing trains one any more.

Stored models depend on every number here, so none may change.
"""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from tmseg.core.raster import Window, by_fours, windows
from tmseg.detector.unet import Layer, UNet, shapes, to_depth
from tmseg.maps.mosaic import within
from tmseg.parallel.cores import side_by_side
from tmseg.supervised.scale import resized
from tmseg.supervised.stored_arrays import StoredArrays

_LAYERS = (
    *(Layer("same", 32), Layer("same", 32)),
    *(Layer("down", 48), Layer("same", 48)),
    *(Layer("down", 64), Layer("same", 64), Layer("same", 64)),
    *(Layer("up", 48, skip=3), Layer("same", 48)),
    *(Layer("up", 32, skip=1), Layer("same", 32)),
)
# An image goes through in blocks of this side, each seeing so far beyond itself. The sides of what
# the network reads are multiples of 8.
_BLOCK, _REACH, _MULTIPLE = 768, 56, 8
# The side of the square that a pixel is compared with.
_SURROUND = 15
# An image is mirrored out this far, as the crops that crossed its edge were in training.
_RIM = 16
# The U-Net reads 2x2 pixels at each place, each with its value and its detail.
_INPUTS_PER_BAND = 8


@dataclass(frozen=True)
class Head:
    """A small U-Net, with the levels by which its inputs are standardised."""

    # (3, bands) float32: in the teaching images, each band's mean, its spread, and its detail's.
    levels: np.ndarray
    network: UNet

    kind: ClassVar[str] = "small-unet"  # Its name in a manifest.

    @classmethod
    def from_arrays(cls, stored: StoredArrays, bands: int, channels: int) -> "Head":
        """The inverse of `arrays`, for images of so many bands and maps of so many channels."""
        expected = shapes(_LAYERS, _INPUTS_PER_BAND * bands + channels, channels)
        weights = [stored.checked(f"head_{n}", *shape) for n, shape in enumerate(expected)]
        return cls(stored.checked("head_levels", 3, bands), UNet(_LAYERS, weights))

    def arrays(self) -> dict[str, np.ndarray]:
        """What a stored model keeps of the head, by name."""
        weights = {f"head_{number}": matrix for number, matrix in enumerate(self.network.weights)}
        return {"head_levels": self.levels} | weights

    def apply(self, bands: np.ndarray, maps: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """The refined maps: `gains` times the read-out's maps, plus the U-Net's output."""

        def of_block(block: Window) -> np.ndarray:
            down, across = (slice(max(s.start - _REACH, 0), s.stop + _REACH) for s in block)
            padding = [(_RIM, _RIM + -side % _MULTIPLE) for side in bands[down, across].shape[:2]]
            parts = (
                np.pad(a[down, across], [*padding, (0, 0)], "symmetric") for a in (bands, maps)
            )
            output = self.network.predict(self._inputs(*parts)[None])[0]
            return output[_RIM:, _RIM:][within(block, (down, across))]

        result, blocks = gains * maps, list(windows(maps.shape, _BLOCK))
        for block, output in zip(blocks, side_by_side(of_block, blocks)):
            result[block] += output
        return result

    def _inputs(self, bands: np.ndarray, maps: np.ndarray) -> np.ndarray:
        mean, spread, fine = np.tile(self.levels, 4)
        detail = bands - by_fours(lambda part: cv2.blur(part, (_SURROUND, _SURROUND)), bands)
        pixels = (to_depth(bands, 2) - mean) / spread
        return np.dstack([pixels, to_depth(detail, 2) / fine, 2 * resized(maps, pixels.shape)])
