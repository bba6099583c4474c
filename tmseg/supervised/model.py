"""A learnt model, and applying it to an embedded image."""

from dataclasses import dataclass

import numpy as np

from tmseg.core.records import VOID
from tmseg.supervised.bridges import add_bridges
from tmseg.supervised.embedding import Embedded
from tmseg.supervised.head import Head
from tmseg.supervised.readout import FINER, read_out, to_space
from tmseg.supervised.scale import resized
from tmseg.supervised.specks import drop_specks
from tmseg.supervised.task import Task, softmax

_SAMPLE_SIDE = 200


@dataclass(frozen=True)
class Model:
    task: Task
    readout: np.ndarray  # (width + 1, FINER * FINER * channels) float32
    head: Head | None = None
    # Multiplies the log-odds, so that the probabilities hold on pixels that were held out.
    sharpness: float = 1.0
    # For each class: what is added to its log-odds, its largest speck, and its bridges' lag.
    shifts: np.ndarray | None = None
    specks: np.ndarray | None = None
    bridges: np.ndarray | None = None

    def reduce(self, tokens: np.ndarray) -> np.ndarray:
        """All that the model needs of the tokens."""
        return read_out(self.readout, tokens)

    def predict_maps(self, embedded: Embedded, reduced: bool = False) -> np.ndarray:
        """(h, w, channels) on the working copy: each class's log-odds, then the task's extras."""
        parts = embedded.tokens if reduced else self.reduce(embedded.tokens)
        maps = self.corrected(embedded.bands, to_space(parts, FINER))
        if self.shifts is not None:
            maps[..., : self.task.classes] += self.shifts
        if self.bridges is not None:
            add_bridges(maps, self.bridges)
        if self.specks is not None and self.specks.any():
            drop_specks(maps, self.specks)
        return maps

    def corrected(self, bands: np.ndarray, maps: np.ndarray) -> np.ndarray:
        """The read-out's maps at the size of the working copy, after the head."""
        maps = resized(maps, bands.shape)
        if not self.head:
            return maps * self.task.gains
        return self.head.corrected(bands, maps, self.task.gains)

    def decode(self, maps: np.ndarray, embedded: Embedded) -> dict[str, np.ndarray]:
        return self.task.decode(maps, embedded)

    def predict_proba(self, embedded: Embedded, maps: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(H, W, classes) float32, under which the decoded `labels` are the likeliest."""
        log_odds = np.float32(self.sharpness) * maps[..., : self.task.classes]
        chances = softmax(embedded.scale.restored(log_odds, embedded.size))
        # Where decoding overruled the maps, the two classes change places.
        likeliest = chances.argmax(axis=2)
        rows, columns = np.nonzero((likeliest != labels) & (labels != VOID))
        pair = np.stack([likeliest[rows, columns], labels[rows, columns]])
        chances[rows, columns, pair] = chances[rows, columns, pair[::-1]]
        return chances

    def confidence(self, embedded: Embedded, maps: np.ndarray, hidden: np.ndarray | None) -> float:
        """The mean probability of the likeliest class, over a sample of the visible pixels."""
        hidden = np.zeros(embedded.size, bool) if hidden is None else hidden
        step = max(round(hidden.size**0.5 / _SAMPLE_SIDE), 1)
        places = np.argwhere(~hidden[::step, ::step]) * step
        rows, columns = places.T * embedded.scale.patch // embedded.scale.cell
        chances = softmax(self.sharpness * maps[rows, columns, : self.task.classes].T, axis=0)
        return float(chances.max(axis=0).mean()) if len(places) else 1.0
