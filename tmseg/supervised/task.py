"""What is learnt. Classes and objects differ only in their targets, loss and decoding."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from tmseg.core.records import VOID
from tmseg.supervised.embedding import Embedded
from tmseg.supervised.scale import resized

# Turns the read-out's class shares into log-odds.
CLASS_GAIN = 6.0
# Against the colours at a border, the log-odds of the coarse tokens count this much.
_TRUST = 0.5


class Targets(NamedTuple):
    """On the working copy. The model has a channel for each class, and then the extra ones."""

    labels: np.ndarray  # (h, w) int16: each pixel's place in the list of classes, or VOID
    extra: np.ndarray | None = None  # (h, w, n) float32: values that no turn or zoom changes


class Example(NamedTuple):
    embedded: Embedded
    targets: Targets
    mirror: "Example | None" = None  # The same, flipped from left to right before it was embedded.


class Task(Protocol):
    @property
    def classes(self) -> int: ...

    @property
    def gains(self) -> np.ndarray:
        """(channels,) float32: the head's output is added to this many times the read-out's."""

    def gradient(
        self, outputs: np.ndarray, labels: np.ndarray, extra: np.ndarray | None
    ) -> np.ndarray:
        """Of the loss, by the (crops, h, w, channels) outputs."""

    def decode(self, maps: np.ndarray, embedded: Embedded) -> dict[str, np.ndarray]:
        """`labels`, and perhaps `objects`, at the image's size."""


@dataclass(frozen=True)
class ClassTask:
    classes: int
    # Whether the truth never showed a border, so that the image's colours must place them.
    by_colour: bool = False

    @property
    def gains(self) -> np.ndarray:
        return np.full(self.classes, CLASS_GAIN, np.float32)

    def gradient(
        self, outputs: np.ndarray, labels: np.ndarray, extra: np.ndarray | None
    ) -> np.ndarray:
        return class_gradient(outputs, labels)

    def decode(self, maps: np.ndarray, embedded: Embedded) -> dict[str, np.ndarray]:
        scale, (height, width) = embedded.scale, embedded.size
        if self.by_colour:
            from tmseg.maps.upsampling import label_pixels

            cells = softmax(_TRUST * resized(maps, scale.grid(embedded.size)))
            assert embedded.image is not None
            full = cv2.convertScaleAbs(scale.padded(embedded.image), alpha=255)
            return {
                "labels": label_pixels(cells, scale.patch, embedded.bands, full)[:height, :width]
            }
        # Class by class, since a large image has no room for all the maps at once.
        labels, best = np.zeros((height, width), np.int32), np.full((height, width), -np.inf, "f4")
        for each in range(self.classes):
            log_odds = scale.restored(maps[..., each, None], embedded.size)[..., 0]
            labels[log_odds > best] = each
            np.maximum(best, log_odds, out=best)
        return {"labels": labels}


def softmax(log_odds: np.ndarray, axis: int = -1) -> np.ndarray:
    odds = np.exp(log_odds - log_odds.max(axis=axis, keepdims=True))
    odds /= odds.sum(axis=axis, keepdims=True)
    return odds


def class_gradient(log_odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of the cross-entropy plus the soft Dice loss of the classes present, on labelled pixels."""
    labels = labels.ravel()
    known = labels != VOID
    # NumPy sums along a short last axis slowly, so classes come first here.
    chances = softmax(log_odds.reshape(len(labels), -1).T.copy(), axis=0) * known
    true = labels == np.arange(len(chances))[:, None]
    present = true.any(axis=1, keepdims=True)
    both = (chances * true).sum(axis=1, keepdims=True)
    total = (chances + true).sum(axis=1, keepdims=True) + 1
    weights = (2 * present / max(present.sum(), 1) / total).astype(np.float32)
    by_chance = weights * (both / total - true)
    dice = chances * (by_chance - (by_chance * chances).sum(axis=0))
    entropy = (chances - true) / np.float32(max(known.sum(), 1))
    return (entropy + dice).T.reshape(log_odds.shape)
