"""Applying a model whose task is "objects-by-depth": decoding its maps, and its second look.

Beside the classes, such a model gives each pixel's depth inside its object, and where objects
touch. Stored models depend on every constant here, so none may change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from scipy.special import expit, logsumexp

from tmseg.core.records import VOID
from tmseg.detector.targets import median_size
from tmseg.maps.overlaps import largest, overlaps
from tmseg.maps.splitting import highest, only, peaks
from tmseg.supervised.embedding import Embedded
from tmseg.supervised.scale import Scale
from tmseg.supervised.stored_arrays import StoredArrays
from tmseg.supervised.task import CLASS_GAIN, Prediction

# A token covers at least this many pixels, however small the objects are.
SMALLEST_CELL = 2
# Images keep this share of their difference in size, up to half an octave, so that the head sees
# a range of sizes, and so that most new images need only one pass.
_KEPT_SHARE, _KEPT_OCTAVES = 0.4, 0.5
# Another look is taken if the scale would change by more than this, up to so many looks.
_SAME_OCTAVES, _MOST_PASSES = 0.2, 3
# Contacts are rare, so this is added to their log-odds.
CONTACT_ODDS = -4
# As shares of a typical object's size: the smoothing of the maps, and the smallest object.
_SMOOTHING, _SMALLEST = 0.05, 0.18
# In log-odds. A faint object would shrink at the level that suits a plain one. So an outline lies
# this share of the object's peak above the lowest level, up to the highest.
_OUTLINE_SHARE, _LOWEST_LEVEL, _HIGHEST_LEVEL, _FAINTEST = 0.3, -1.5, 1.0, 2.5
# In depths, from 0 to 1: how low a contact lies, a valley between two objects, and the lowest peak.
_CONTACT_DEPTH, _VALLEY, _LOWEST_PEAK = 0.5, 0.2, 0.4


def _inside(height: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Which pixels belong to an object. Each object is outlined at a level of its own."""
    candidates = peaks(height, log_odds > _LOWEST_LEVEL, 1, _VALLEY)
    tops = highest(log_odds, candidates)
    levels = np.minimum(_LOWEST_LEVEL + _OUTLINE_SHARE * tops, _HIGHEST_LEVEL)
    return log_odds > np.where(tops > _FAINTEST, levels, np.inf)[candidates]


@dataclass(frozen=True)
class DepthDecoder:
    """Turns maps of classes, depth and contacts into numbered objects."""

    classes: int
    background: int  # Its index among the classes, or VOID if objects filled the images.
    size: float  # Of a typical taught object, in pixels.
    scale: Scale  # For objects of that size.

    name: ClassVar[str] = "objects-by-depth"
    finds_own_scale: ClassVar[bool] = True

    @classmethod
    def from_arrays(cls, stored: StoredArrays, classes: int, scale: Scale) -> "DepthDecoder":
        """The inverse of `arrays`."""
        background = stored.checked("background", low=-1, high=classes - 1, kind="i8").item()
        size = stored.checked("object_size", low=0.1, kind="f8").item()
        return cls(classes, background, size, scale)

    def scale_for(self, size: float | None, magnified: float = 1) -> Scale:
        """The scale for objects of this `median_size`, in an image that is so `magnified`."""
        octaves = np.log2(size / self.size / magnified) if size else 0
        octaves -= np.clip(_KEPT_SHARE * octaves, -_KEPT_OCTAVES, _KEPT_OCTAVES)
        cell = round(self.scale.cell * magnified * 2**octaves)
        return Scale(max(cell, SMALLEST_CELL), self.scale.patch)

    @property
    def gains(self) -> np.ndarray:
        """The factors on the read-out's maps: of the classes, the depth and the contacts."""
        return np.array([*[CLASS_GAIN] * self.classes, 1, CLASS_GAIN], np.float32)

    def decode(self, maps: np.ndarray, embedded: Embedded) -> dict[str, np.ndarray]:
        """Each peak of the depth is an object, whose class is that of most of its pixels."""
        scale, size = embedded.scale, self._size_at(embedded.scale)

        def restored(values: np.ndarray) -> np.ndarray:
            return scale.restored(np.atleast_3d(values), embedded.size)

        def smoothed(values: np.ndarray) -> np.ndarray:
            sigma = _SMOOTHING * size * scale.patch / scale.cell
            return restored(cv2.GaussianBlur(values, (0, 0), sigma))[..., 0]

        height = maps[..., -2] - _CONTACT_DEPTH * expit(maps[..., -1] + CONTACT_ODDS)
        height = smoothed(height)
        kinds = np.setdiff1d(np.arange(self.classes, dtype=np.int32), self.background)
        inside = np.ones(embedded.size, bool)
        if self.background != VOID:
            log_odds = logsumexp(maps[..., kinds], axis=2) - maps[..., self.background]
            inside = _inside(height, smoothed(log_odds))
        objects = peaks(height, inside, 1, _VALLEY)
        is_large = np.bincount(objects.ravel()) >= np.pi / 4 * (_SMALLEST * size) ** 2
        objects = only(objects, is_large & (highest(height, objects) > _LOWEST_PEAK))
        classes = np.full(objects.max() + 1, kinds[0])
        if len(kinds) > 1:
            numbers, best, _ = largest(overlaps(objects, restored(maps[..., kinds]).argmax(2))).T
            classes[numbers] = kinds[best]
        classes[0] = self.background
        return {"labels": classes[objects], "objects": objects}

    def look(
        self, predict: Callable[[Scale], Prediction], taught: Scale, magnification: float
    ) -> Prediction:
        """Predict, and predict again at another scale if the objects found call for one."""
        scale = self.scale_for(None, magnification)
        for _ in range(_MOST_PASSES):
            prediction = predict(scale)
            size = median_size(self.decode(*prediction)["objects"])
            scale = self.scale_for(size, magnification) if size else scale
            if abs(np.log2(scale.cell / prediction.embedded.scale.cell)) <= _SAME_OCTAVES:
                break
        return prediction

    def _size_at(self, scale: Scale) -> float:
        return self.size * scale.cell / self.scale.cell

    def arrays(self) -> dict[str, np.ndarray]:
        """What a stored model keeps of the task, by name."""
        return {"object_size": np.array(self.size), "background": np.array(self.background)}
