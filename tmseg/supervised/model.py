"""A learnt model, and applying it to an embedded image."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tmseg.supervised import unet
from tmseg.supervised.embedding import Embedded
from tmseg.supervised.head import Head
from tmseg.supervised.readout import FINER, read_out, to_space
from tmseg.supervised.scale import resized
from tmseg.supervised.task import Task, softmax


@dataclass(frozen=True)
class Model:
    task: Task
    readout: np.ndarray  # (width + 1, FINER * FINER * channels) float32
    head: Head | None = None
    # Multiplies the log-odds, so that the probabilities hold on pixels that were held out.
    sharpness: float = 1.0

    def reduce(self, tokens: np.ndarray) -> np.ndarray:
        """All that the model needs of the tokens."""
        return read_out(self.readout, tokens)

    def predict_maps(self, embedded: Embedded, reduced: bool = False) -> np.ndarray:
        """(h, w, channels) on the working copy: each class's log-odds, then the task's extras."""
        parts = embedded.tokens if reduced else self.reduce(embedded.tokens)
        maps = resized(to_space(parts, FINER), embedded.bands.shape)
        correction = self.head.correction(embedded.bands, maps) if self.head else 0
        return self.task.gains * maps + correction

    def predict_proba(self, embedded: Embedded, maps: np.ndarray | None = None) -> np.ndarray:
        """(H, W, classes) float32. Pass the image's `maps` if they are at hand."""
        maps = self.predict_maps(embedded) if maps is None else maps
        log_odds = np.float32(self.sharpness) * maps[..., : self.task.classes]
        return softmax(embedded.scale.restored(log_odds, embedded.size))

    def decode(self, maps: np.ndarray, embedded: Embedded) -> dict[str, np.ndarray]:
        return self.task.decode(maps, embedded)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"readout": self.readout, "sharpness": np.array(self.sharpness)}
        if self.head:
            arrays["head_levels"] = self.head.levels
            arrays |= {f"head_{n}": matrix for n, matrix in enumerate(self.head.weights)}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], task: Task) -> "Model":
        head = None
        if "head_levels" in arrays:
            weights = [arrays[f"head_{n}"] for n in range(len(unet.layers(0)))]
            head = Head(arrays["head_levels"], weights)
        return cls(task, arrays["readout"], head, float(arrays["sharpness"]))
