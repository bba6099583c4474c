"""The head: a U-Net that sees the pixels and the read-out's maps, and refines the maps."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from tmseg.core.random_streams import generator
from tmseg.core.raster import Window, windows
from tmseg.core.records import digest
from tmseg.features.backbones.cache import cached_graph
from tmseg.features.backbones.onnx_graph import open_session
from tmseg.parallel.cores import side_by_side
from tmseg.supervised import unet
from tmseg.supervised.embedding import sample_of
from tmseg.supervised.readout import to_depth
from tmseg.supervised.scale import by_fours, resized
from tmseg.supervised.stored_arrays import StoredArrays

# An image goes through in blocks of this side, which bounds the memory and shares out the work.
_BLOCK = 768
# The side of the square that a pixel is compared with: a few times the width of a crack or vessel.
_SURROUND = 15
# An image is mirrored out this far, as the crops that cross its edge are in training.
_RIM = 16
_REACH = unet.REACH + unet.MULTIPLE  # The surround adds to the network's own.
# The U-Net reads 2x2 pixels at each place, each with its value and its detail.
_INPUTS_PER_BAND = 8


@dataclass(frozen=True)
class Head:
    """A small U-Net, with the levels by which its inputs are standardised."""

    # (3, bands) float32: in the teaching images, each band's mean, its spread, and its detail's.
    levels: np.ndarray
    weights: unet.Weights

    kind: ClassVar[str] = "small-unet"  # Its name in a manifest.

    @classmethod
    def untrained(cls, images: list[np.ndarray], channels: int, seed: int) -> "Head":
        """A head for images like these, whose output is 0 until it is trained."""
        pixels = np.concatenate([sample_of(image) for image in images])
        details = np.concatenate([sample_of(_detail(image)) for image in images])
        spreads = np.stack([pixels.std(axis=0), 1.5 * np.abs(details).mean(axis=0)])
        levels = np.vstack([pixels.mean(axis=0), spreads + np.float32(1e-3)])
        inputs = _INPUTS_PER_BAND * levels.shape[1] + channels
        return cls(levels, unet.initial(inputs, channels, generator(seed, "head")))

    @classmethod
    def from_arrays(cls, stored: StoredArrays, bands: int, channels: int) -> "Head":
        """The inverse of `arrays`, for images of so many bands and maps of so many channels."""
        shapes = unet.shapes(_INPUTS_PER_BAND * bands + channels, channels)
        weights = [stored.checked(f"head_{n}", *shape) for n, shape in enumerate(shapes)]
        return cls(stored.checked("head_levels", 3, bands), weights)

    def arrays(self) -> dict[str, np.ndarray]:
        """What a stored model keeps of the head, by name."""
        return {"head_levels": self.levels} | {f"head_{n}": w for n, w in enumerate(self.weights)}

    def __getstate__(self) -> dict[str, Any]:
        return {"levels": self.levels, "weights": self.weights}

    def inputs(self, bands: np.ndarray, maps: np.ndarray) -> np.ndarray:
        """The U-Net's input at half the size, from bands and maps whose sides are even."""
        mean, spread, fine = np.tile(self.levels, 4)
        pixels, details = (to_depth(bands, 2) - mean) / spread, to_depth(_detail(bands), 2) / fine
        return np.dstack([pixels, details, 2 * resized(maps, pixels.shape)])

    def apply(self, bands: np.ndarray, maps: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """The refined maps: `gains` times the read-out's maps, plus the U-Net's output."""

        def of_block(block: Window) -> np.ndarray:
            wider = tuple(slice(max(s.start - _REACH, 0), s.stop + _REACH) for s in block)
            padding = [(_RIM, _RIM + -side % unet.MULTIPLE) for side in bands[wider].shape[:2]]
            parts = (np.pad(each[wider], [*padding, (0, 0)], "symmetric") for each in (bands, maps))
            output = self._session.run(None, {"inputs": self.inputs(*parts)[None]})[0][0]
            return output[_RIM:, _RIM:][
                tuple(slice(s.start - w.start, s.stop - w.start) for s, w in zip(block, wider))
            ]

        result, blocks = np.empty_like(maps), list(windows(maps.shape, _BLOCK))
        for block, output in zip(blocks, side_by_side(of_block, blocks)):
            result[block] = output + gains * maps[block]
        return result

    @cached_property
    def _session(self) -> Any:
        # Writing the graph means importing onnx, which takes longer than the head's pass.
        identity, source = digest(*self.weights), Path(unet.__file__)
        _, graph = cached_graph([source], identity, lambda: ({}, unet.graph(self.weights)))
        return open_session(graph)


def _detail(bands: np.ndarray) -> np.ndarray:
    """How each pixel differs from its surround. Faint lines are learnt far sooner from this."""
    return bands - by_fours(lambda part: cv2.blur(part, (_SURROUND, _SURROUND)), bands)
