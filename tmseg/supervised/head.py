"""The head: a U-Net that sees the pixels and the read-out's maps, and corrects the maps."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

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

_BLOCK = 768
# The side of the square that a pixel is compared with.
_SURROUND = 15
# An image is mirrored out this far, as the crops that cross its edge are in training.
_RIM = 16
_REACH = unet.REACH + unet.MULTIPLE  # The surround adds to the network's own.


@dataclass(frozen=True)
class Head:
    # (3, bands) float32: in the teaching images, each band's mean, its spread, and its detail's.
    levels: np.ndarray
    weights: unet.Weights

    @classmethod
    def untrained(cls, images: list[np.ndarray], channels: int, seed: int) -> "Head":
        pixels = np.concatenate([sample_of(image) for image in images])
        details = np.concatenate([sample_of(_detail(image)) for image in images])
        spreads = np.stack([pixels.std(axis=0), 1.5 * np.abs(details).mean(axis=0)])
        levels = np.vstack([pixels.mean(axis=0), spreads + np.float32(1e-3)])
        inputs = 8 * levels.shape[1] + channels
        return cls(levels, unet.initial(inputs, channels, generator(seed, "head")))

    def __getstate__(self) -> dict[str, Any]:
        return {"levels": self.levels, "weights": self.weights}

    def inputs(self, bands: np.ndarray, maps: np.ndarray) -> np.ndarray:
        """What the U-Net reads, of bands and maps of one even size."""
        mean, spread, fine = np.tile(self.levels, 4)
        pixels, details = (to_depth(bands, 2) - mean) / spread, to_depth(_detail(bands), 2) / fine
        return np.dstack([pixels, details, 2 * resized(maps, pixels.shape)])

    def corrected(self, bands: np.ndarray, maps: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """`gains` times the maps, plus the U-Net's output."""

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
