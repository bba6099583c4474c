"""Learning objects: the targets, their loss, the working scale, and decoding.

Beside the classes, the model learns each pixel's depth inside its object, and where objects touch.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit, logsumexp

from tmseg.core.records import VOID
from tmseg.maps.overlaps import largest, overlaps
from tmseg.maps.splitting import depth_inside, highest, only, peaks
from tmseg.supervised.embedding import Embedded
from tmseg.supervised.holdout import HeldOut
from tmseg.supervised.model import Model
from tmseg.supervised.scale import Scale
from tmseg.supervised.task import CLASS_GAIN, Targets, class_gradient

# A typical object is this many tokens across, and at most this many pixels of the working copy.
_FEWEST_TOKENS, _MOST_TOKENS, _WORKING_SIZE = 1.7, 4, 32
_NETWORK_PATCH, _SMALLEST_CELL = 14, 2
# Images keep this share of their difference in size, up to half an octave, so that the head sees
# a range of sizes, and so that most new images need only one pass.
_KEPT_SHARE, _KEPT_OCTAVES = 0.4, 0.5
_SAME_OCTAVES, _MOST_PASSES = 0.2, 3
_DEPTH_WEIGHT, _CONTACT_WEIGHT = 8, 2
# Contacts are rare, so their log-odds start this low, and each counts this many times more.
_CONTACT_ODDS, _CONTACT_EXTRA = -4, 2
# As shares of a typical object's size: a contact's reach, the smoothing, and the smallest object.
_REACH, _SMOOTHING, _SMALLEST = 1 / 12, 0.05, 0.18
# In log-odds. A faint object would shrink at the level that suits a plain one. So an outline lies
# this share of the object's peak above the lowest level, up to the highest.
_OUTLINE_SHARE, _LOWEST_LEVEL, _HIGHEST_LEVEL, _FAINTEST = 0.3, -1.5, 1.0, 2.5
# In depths, from 0 to 1: how low a contact lies, a valley between two objects, and the lowest peak.
_CONTACT_DEPTH, _VALLEY, _LOWEST_PEAK = 0.5, 0.2, 0.4


def typical_size(objects: np.ndarray) -> float | None:
    """The median diameter. That of a long, thin object counts as twice its width."""
    objects = _renumbered(objects)
    areas = np.bincount(objects.ravel())[1:]
    widths = 2 * highest(depth_inside(objects), objects)[1:]
    return (
        float(np.median(np.minimum(2 * np.sqrt(areas / np.pi), 2 * widths))) if len(areas) else None
    )


def _inside(height: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    candidates = peaks(height, log_odds > _LOWEST_LEVEL, 1, _VALLEY)
    tops = highest(log_odds, candidates)
    levels = np.minimum(_LOWEST_LEVEL + _OUTLINE_SHARE * tops, _HIGHEST_LEVEL)
    return log_odds > np.where(tops > _FAINTEST, levels, np.inf)[candidates]


def _renumbered(objects: np.ndarray) -> np.ndarray:
    return np.union1d(objects, 0).searchsorted(objects).astype(np.int32)


@dataclass(frozen=True)
class ObjectTask:
    classes: int
    background: int  # Its place among the classes, or VOID if objects filled the images.
    size: float  # Of a typical taught object, in pixels.
    scale: Scale  # For objects of that size.

    @classmethod
    def of(
        cls, classes: int, background: int, sizes: Sequence[float], usual: Scale
    ) -> "ObjectTask":
        """From each image's `typical_size`, with about as many tokens as the `usual` scale has."""
        size = float(np.median(sizes))
        tokens = np.clip(size / usual.cell, _FEWEST_TOKENS, _MOST_TOKENS)
        cell = max(round(size / tokens), _SMALLEST_CELL)
        patch = min(2 * round(_WORKING_SIZE / tokens / 2), _NETWORK_PATCH)
        return cls(classes, background, size, Scale(cell, patch))

    def scale_for(self, size: float | None, magnified: float = 1) -> Scale:
        """For objects of this `typical_size`, in an image that is known to be so `magnified`."""
        octaves = np.log2(size / self.size / magnified) if size else 0
        octaves -= np.clip(_KEPT_SHARE * octaves, -_KEPT_OCTAVES, _KEPT_OCTAVES)
        cell = round(self.scale.cell * magnified * 2**octaves)
        return Scale(max(cell, _SMALLEST_CELL), self.scale.patch)

    def targets(self, labels: np.ndarray, objects: np.ndarray, scale: Scale) -> Targets:
        """Of an image's places among the classes, and its objects' numbers."""
        # A crowd has a class but no outlines, so it teaches neither objects nor background.
        labels = np.where((objects > 0) | (labels == self.background), labels, VOID)
        objects = _renumbered(objects)
        depth = (depth_inside(objects) - 0.5) * (objects > 0)
        depth /= np.maximum(highest(depth, objects), 0.5)[objects]
        side = 2 * max(round(_REACH * self._size_at(scale)), 1) + 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
        numbers = objects.astype(np.float32)
        contact = cv2.dilate(numbers, disc) > cv2.erode(np.where(objects, numbers, np.inf), disc)
        extra = scale.shrunk(np.dstack([depth, contact]))
        return Targets(scale.nearest(labels.astype(np.int16)), extra)

    @property
    def gains(self) -> np.ndarray:
        return np.array([*[CLASS_GAIN] * self.classes, 1, CLASS_GAIN], np.float32)

    def gradient(
        self, outputs: np.ndarray, labels: np.ndarray, extra: np.ndarray | None
    ) -> np.ndarray:
        """Of the classes' loss, the depth's squared error, and the contacts' cross-entropy."""
        assert extra is not None
        depth, contact = np.moveaxis(extra, -1, 0)
        known = (labels != VOID).astype(np.float32)
        known /= max(known.sum(), 1)
        gradient = np.empty_like(outputs)
        gradient[..., :-2] = class_gradient(outputs[..., :-2], labels)
        gradient[..., -2] = _DEPTH_WEIGHT * known * (outputs[..., -2] - depth)
        weights = _CONTACT_WEIGHT * known * (1 + _CONTACT_EXTRA * contact)
        gradient[..., -1] = weights * (expit(outputs[..., -1] + _CONTACT_ODDS) - contact)
        return gradient

    def decode(self, maps: np.ndarray, embedded: Embedded) -> dict[str, np.ndarray]:
        """Each peak of the depth is an object, whose class is that of most of its pixels."""
        scale, size = embedded.scale, self._size_at(embedded.scale)

        def restored(values: np.ndarray) -> np.ndarray:
            return scale.restored(np.atleast_3d(values), embedded.size)

        def smoothed(values: np.ndarray) -> np.ndarray:
            sigma = _SMOOTHING * size * scale.patch / scale.cell
            return restored(cv2.GaussianBlur(values, (0, 0), sigma))[..., 0]

        height = maps[..., -2] - _CONTACT_DEPTH * expit(maps[..., -1] + _CONTACT_ODDS)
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
        self, model: Model, embed: Callable[[Scale], Embedded], magnified: float = 1
    ) -> tuple[np.ndarray, Embedded]:
        """An image's maps, at the scale that suits the objects which a first look finds in it.

        `embed` gives the tokens as `model.reduce` leaves them.
        """
        scale = self.scale_for(None, magnified)
        for _ in range(_MOST_PASSES):
            embedded = embed(scale)
            maps = model.predict_maps(embedded, reduced=True)
            size = typical_size(self.decode(maps, embedded)["objects"])
            scale = self.scale_for(size, magnified) if size else scale
            if abs(np.log2(scale.cell / embedded.scale.cell)) <= _SAME_OCTAVES:
                break
        return maps, embedded

    def found_and_true(
        self, held_out: Iterable[tuple[HeldOut, np.ndarray]]
    ) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """Of each example and its true objects, the maps to score, with VOID where it taught."""
        for (example, maps, labels), true in held_out:
            embedded = example.embedded
            known = (labels != VOID).astype(np.float32)[..., None]
            tested = embedded.scale.restored(known, embedded.size)
            yield self.decode(maps, embedded)["objects"], np.where(tested[..., 0] > 0.5, true, VOID)

    def _size_at(self, scale: Scale) -> float:
        return self.size * scale.cell / self.scale.cell

    def arrays(self) -> dict[str, np.ndarray]:
        return {"object_size": np.array(self.size), "background": np.array(self.background)}
