"""The head: a U-Net that sees the pixels and the read-out's maps, and corrects the maps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.core.raster import Window, windows
from tmseg.features.backbones.onnx_graph import open_session
from tmseg.parallel.cores import side_by_side
from tmseg.supervised import unet
from tmseg.supervised.embedding import sample_of
from tmseg.supervised.readout import to_depth
from tmseg.supervised.scale import resized

_BLOCK = 768


@dataclass(frozen=True)
class Head:
    levels: np.ndarray  # (2, bands) float32: each band's mean and spread in the teaching images
    weights: unet.Weights

    @classmethod
    def untrained(cls, images: list[np.ndarray], channels: int, seed: int) -> "Head":
        pixels = np.concatenate([sample_of(image) for image in images])
        levels = np.stack([pixels.mean(axis=0), pixels.std(axis=0) + np.float32(1e-3)])
        inputs = 4 * levels.shape[1] + channels
        return cls(levels, unet.initial(inputs, channels, generator(seed, "head")))

    def __getstate__(self) -> dict[str, Any]:
        return {"levels": self.levels, "weights": self.weights}

    def inputs(self, bands: np.ndarray, maps: np.ndarray) -> np.ndarray:
        """What the U-Net reads, of bands and maps of one even size."""
        mean, spread = np.tile(self.levels, 4)
        pixels = (to_depth(bands, 2) - mean) / spread
        return np.dstack([pixels, 2 * resized(maps, pixels.shape)])

    def correction(self, bands: np.ndarray, maps: np.ndarray) -> np.ndarray:
        def of_block(block: Window) -> np.ndarray:
            wider = tuple(slice(max(s.start - unet.REACH, 0), s.stop + unet.REACH) for s in block)
            padding = [(0, -length % unet.MULTIPLE) for length in bands[wider].shape[:2]]
            parts = (np.pad(each[wider], [*padding, (0, 0)], "symmetric") for each in (bands, maps))
            output = self._session.run(None, {"inputs": self.inputs(*parts)[None]})[0][0]
            return output[
                tuple(slice(s.start - w.start, s.stop - w.start) for s, w in zip(block, wider))
            ]

        result, blocks = np.empty_like(maps), list(windows(maps.shape, _BLOCK))
        for block, output in zip(blocks, side_by_side(of_block, blocks)):
            result[block] = output
        return result

    @cached_property
    def _session(self) -> Any:
        return open_session(unet.graph(self.weights))
