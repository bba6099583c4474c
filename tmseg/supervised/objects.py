"""Fitting a model whose task is "objects-by-depth": its scale, targets and loss.

Applying such a model needs nothing from here; that is in `depth_decoding.py`.
"""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from scipy.special import expit

from tmseg.core.records import VOID
from tmseg.detector.targets import median_size as typical_size  # noqa: F401
from tmseg.maps.splitting import depth_inside, highest
from tmseg.supervised.depth_decoding import CONTACT_ODDS, SMALLEST_CELL, DepthDecoder, renumbered
from tmseg.supervised.holdout import HeldOut
from tmseg.supervised.scale import Scale
from tmseg.supervised.task import Targets, class_gradient

# These values were tuned on the sets in docs/objects.md.
# A typical object is this many tokens across, and at most this many pixels of the working copy.
_FEWEST_TOKENS, _MOST_TOKENS, _WORKING_SIZE = 1.7, 4, 32
_NETWORK_PATCH = 14  # DINOv2's own, so a finer working copy would show it nothing more.
# The weights of the two extra losses. A pixel of contact counts so many times more again.
_DEPTH_WEIGHT, _CONTACT_WEIGHT, _CONTACT_EXTRA = 8, 2, 2
# Objects are in contact within this share of a typical object's size.
_REACH = 1 / 12


class ObjectTask(DepthDecoder):
    """A `DepthDecoder` that can be trained for."""

    @staticmethod
    def scale_of(sizes: Sequence[float], usual: Scale) -> Scale:
        """The scale for images with these `typical_size`s, near to the `usual` one."""
        size = float(np.median(sizes))
        tokens = np.clip(size / usual.cell, _FEWEST_TOKENS, _MOST_TOKENS)
        cell = max(round(size / tokens), SMALLEST_CELL)
        patch = min(2 * round(_WORKING_SIZE / tokens / 2), _NETWORK_PATCH)
        return Scale(cell, patch)

    def targets(self, labels: np.ndarray, objects: np.ndarray, scale: Scale) -> Targets:
        """The classes, depths and contacts to learn, from class indices and numbered objects."""
        # A crowd has a class but no outlines, so it teaches neither objects nor background.
        labels = np.where((objects > 0) | (labels == self.background), labels, VOID)
        objects = renumbered(objects)
        depth = (depth_inside(objects) - 0.5) * (objects > 0)
        depth /= np.maximum(highest(depth, objects), 0.5)[objects]
        side = 2 * max(round(_REACH * self._size_at(scale)), 1) + 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
        numbers = objects.astype(np.float32)
        contact = cv2.dilate(numbers, disc) > cv2.erode(np.where(objects, numbers, np.inf), disc)
        extra = scale.shrunk(np.dstack([depth, contact]))
        return Targets(scale.nearest(labels.astype(np.int16)), extra)

    def gradient(
        self, outputs: np.ndarray, labels: np.ndarray, extra: np.ndarray | None
    ) -> np.ndarray:
        """The gradient of the classes' loss, the depth's squared error and the contacts' loss."""
        assert extra is not None
        depth, contact = np.moveaxis(extra, -1, 0)
        known = (labels != VOID).astype(np.float32)
        known /= max(known.sum(), 1)
        gradient = np.empty_like(outputs)
        gradient[..., :-2] = class_gradient(outputs[..., :-2], labels)
        gradient[..., -2] = _DEPTH_WEIGHT * known * (outputs[..., -2] - depth)
        weights = _CONTACT_WEIGHT * known * (1 + _CONTACT_EXTRA * contact)
        gradient[..., -1] = weights * (expit(outputs[..., -1] + CONTACT_ODDS) - contact)
        return gradient

    def found_and_true(
        self, held_out: Iterable[tuple[HeldOut, np.ndarray]]
    ) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """The found and the true objects of each held-out example. What taught is VOID."""
        for (example, maps, labels, _), true in held_out:
            embedded = example.embedded
            known = (labels != VOID).astype(np.float32)[..., None]
            tested = embedded.scale.restored(known, embedded.size)
            yield self.decode(maps, embedded)["objects"], np.where(tested[..., 0] > 0.5, true, VOID)
