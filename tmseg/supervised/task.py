"""What a model is asked for. Classes and objects differ in their targets, loss and decoding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import cv2
import numpy as np

from tmseg.core.records import VOID
from tmseg.supervised.embedding import Embedded
from tmseg.supervised.scale import Scale, resized

# Turns the read-out's class shares, from 0 to 1, into log-odds: a full share is odds of 400 to 1.
# Stored models depend on this and the next value.
CLASS_GAIN = 6.0
# Where colours place the borders, the log-odds are weakened by this, so that colour can win.
_TOKEN_TRUST = 0.5


class Targets(NamedTuple):
    """What a model should give on the working copy: a map for each class, then any extra maps."""

    labels: np.ndarray  # (h, w) int16: each pixel's index in the list of classes, or VOID
    extra: np.ndarray | None = None  # (h, w, n) float32: values that no turn or zoom changes


class Example(NamedTuple):
    """An embedded teaching image and its targets."""

    embedded: Embedded
    targets: Targets
    mirror: "Example | None" = None  # The same, flipped from left to right before it was embedded.


class Prediction(NamedTuple):
    """A model's maps of an image, before they are decoded into labels."""

    maps: np.ndarray  # (h, w, channels) on the working copy: the log-odds, then any extra maps
    embedded: Embedded


class Decoder(Protocol):
    """A task: what a model's maps mean, and how they become labels."""

    # Whether `look` may choose another scale than the one that the magnification gives.
    finds_own_scale: ClassVar[bool]

    @property
    def name(self) -> str:
        """The task's name in a manifest, and in `storage.py`."""

    @property
    def classes(self) -> int:
        """The number of classes."""

    @property
    def gains(self) -> np.ndarray:
        """(channels,) float32: the read-out's maps are multiplied by this."""

    def look(
        self, predict: Callable[[Scale], Prediction], taught: Scale, magnification: float
    ) -> Prediction:
        """Predict at the scale that suits an image of this magnification."""

    def decode(self, maps: np.ndarray, embedded: Embedded) -> dict[str, np.ndarray]:
        """`labels` as indices of classes, and perhaps `objects`, at the image's size."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What a stored model keeps of the task, by name."""


@dataclass(frozen=True)
class ClassTask:
    """Giving each pixel a class. `Decoder` documents the methods."""

    classes: int
    # Whether the image's colours place the borders, because there is no head to draw them.
    by_colour: bool = False

    finds_own_scale: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """The task's name in a manifest."""
        return "classes-by-colour" if self.by_colour else "classes"

    @property
    def gains(self) -> np.ndarray:
        """The factor from the read-out's shares to log-odds, for each class."""
        return np.full(self.classes, CLASS_GAIN, np.float32)

    def look(
        self, predict: Callable[[Scale], Prediction], taught: Scale, magnification: float
    ) -> Prediction:
        """Predict once, with tokens that cover as much of the scene as the taught ones did."""
        return predict(taught.magnified(magnification))

    def decode(self, maps: np.ndarray, embedded: Embedded) -> dict[str, np.ndarray]:
        """The likeliest class of each pixel, as `labels` of the image's size."""
        scale, (height, width) = embedded.scale, embedded.size
        if self.by_colour:
            from tmseg.maps.upsampling import label_pixels

            cells = softmax(_TOKEN_TRUST * resized(maps, scale.grid(embedded.size)))
            assert embedded.image is not None
            full = cv2.convertScaleAbs(scale.padded(embedded.image), alpha=255)
            labels = label_pixels(cells, scale.patch, embedded.bands, full)
            return {"labels": labels[:height, :width]}
        # Class by class, since a large image has no room for all the maps at once.
        labels, best = np.zeros((height, width), np.int32), np.full((height, width), -np.inf, "f4")
        for each in range(self.classes):
            log_odds = scale.restored(maps[..., each, None], embedded.size)[..., 0]
            labels[log_odds > best] = each
            np.maximum(best, log_odds, out=best)
        return {"labels": labels}

    def arrays(self) -> dict[str, np.ndarray]:
        """Nothing: the task's name and the list of classes say it all."""
        return {}


def softmax(log_odds: np.ndarray, axis: int = -1) -> np.ndarray:
    """Probabilities that sum to 1 along `axis`."""
    odds = np.exp(log_odds - log_odds.max(axis=axis, keepdims=True))
    odds /= odds.sum(axis=axis, keepdims=True)
    return odds


def class_gradient(log_odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The gradient of cross-entropy plus soft Dice loss, with respect to the log-odds.

    Only labelled pixels count, and the Dice loss is the mean over the classes that are present.
    """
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
