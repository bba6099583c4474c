"""The head that starts from the shipped network. It sees the pixels and the read-out's maps."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tmseg.core.raster import Window, windows
from tmseg.detector.network import LAYERS, MULTIPLE, adapted, inputs_of, stretched
from tmseg.detector.unet import UNet, shapes
from tmseg.maps.mosaic import within
from tmseg.parallel.cores import side_by_side
from tmseg.supervised.scale import resized
from tmseg.supervised.stored_arrays import StoredArrays

# An image goes through in blocks of this side, which bounds the memory and shares out the work.
_BLOCK = 896
# A block sees this far beyond itself. The network reaches further, but its training crops did not.
_MARGIN = 64
# The network reads 2x2 pixels at each place, each with its value and its local contrast.
_INPUTS_PER_BAND = 8


@dataclass(frozen=True)
class NetworkHead:
    """A copy of the shipped network, with the values of each band that are black and white."""

    exposure: np.ndarray  # (2, bands) float32
    network: UNet

    kind: ClassVar[str] = "shipped-unet"  # Its name in a manifest.

    @classmethod
    def started(cls, exposure: np.ndarray, outputs: np.ndarray) -> "NetworkHead":
        """A head whose channels start as these (3, channels) mixes of the shipped maps."""
        return cls(exposure, adapted(exposure.shape[1], outputs.shape[1], outputs))

    @classmethod
    def from_arrays(cls, stored: StoredArrays, bands: int, channels: int) -> "NetworkHead":
        """The inverse of `arrays`, for images of so many bands and maps of so many channels."""
        expected = shapes(LAYERS, _INPUTS_PER_BAND * bands + channels, channels)
        weights = [stored.checked(f"head_{n}", *shape) for n, shape in enumerate(expected)]
        return cls(stored.checked("head_exposure", 2, bands), UNet(LAYERS, weights))

    def arrays(self) -> dict[str, np.ndarray]:
        """What a stored model keeps of the head, by name."""
        weights = {f"head_{number}": matrix for number, matrix in enumerate(self.network.weights)}
        return {"head_exposure": self.exposure} | weights

    def copy(self) -> "NetworkHead":
        """A head to apply, which further training of this one leaves as it is."""
        return NetworkHead(self.exposure, self.network.copy())

    def inputs(self, bands: np.ndarray, maps: np.ndarray) -> np.ndarray:
        """The network's input at half the size, from bands and maps whose sides are even."""
        pixels = inputs_of(stretched(bands, self.exposure))
        return np.dstack([pixels, 2 * resized(maps, pixels.shape)])

    def apply(self, bands: np.ndarray, maps: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """The refined maps: `gains` times the read-out's maps, plus the network's output."""

        def of_block(block: Window) -> np.ndarray:
            down, across = (slice(max(s.start - _MARGIN, 0), s.stop + _MARGIN) for s in block)
            padding = [(0, -side % MULTIPLE) for side in bands[down, across].shape[:2]] + [(0, 0)]
            parts = (np.pad(each[down, across], padding, "symmetric") for each in (bands, maps))
            return self.network.predict(self.inputs(*parts)[None])[0][within(block, (down, across))]

        result, blocks = gains * maps, list(windows(maps.shape, _BLOCK))
        for block, output in zip(blocks, side_by_side(of_block, blocks)):
            result[block] += output
        return result
