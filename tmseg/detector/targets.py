"""What the network is trained to give for outlined objects, and the gradient of its loss."""

from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.records import VOID
from tmseg.detector.network import DEPTH, RIM
from tmseg.maps.splitting import depth_inside, highest

# The loss is the foreground's cross-entropy, plus these times the depth's squared error and the
# rim's cross-entropy. Pixels on a rim are rare, so they count twice.
_DEPTH_WEIGHT, _RIM_WEIGHT = 6, 2
# A pixel weighs sqrt(_USUAL_AREA / its object's area), within bounds, so that small objects count.
_USUAL_AREA, _LIGHTEST, _HEAVIEST = 400, 0.6, 3


class OutlinedImage(NamedTuple):
    """An image to train on, with all that can be worked out before crops are cut from it."""

    bands: np.ndarray  # (h, w, bands) float32, stretched
    objects: np.ndarray  # (h, w) int32: numbers from 1, 0 for the background, VOID where unknown
    depth: np.ndarray  # (h, w) float32, as `relative_depth` gives it
    areas: np.ndarray  # By number.

    @classmethod
    def of(cls, bands: np.ndarray, objects: np.ndarray) -> "OutlinedImage":
        """From stretched bands, and objects with any numbers."""
        numbers = renumbered(np.maximum(objects, 0))
        depth, areas = relative_depth(numbers), np.bincount(numbers.ravel())
        return cls(bands, np.where(objects == VOID, np.int32(VOID), numbers), depth, areas)


def renumbered(objects: np.ndarray) -> np.ndarray:
    """The objects with numbers from 1 and none left out, in the same order."""
    return np.union1d(objects, 0).searchsorted(objects).astype(np.int32)


def relative_depth(objects: np.ndarray) -> np.ndarray:
    """Each pixel's distance to its object's edge, over the object's largest. 0 outside objects."""
    depth = (depth_inside(objects) - 0.5) * (objects > 0)
    return depth / np.maximum(highest(depth, objects), 0.5)[objects]


def sizes_of(objects: np.ndarray) -> np.ndarray:
    """The diameters of objects 1 to n. That of a long, thin object counts as twice its width."""
    areas = np.bincount(objects.ravel())[1:]
    widths = 2 * highest(depth_inside(objects), objects)[1:]
    across = 2 * np.sqrt(areas / np.pi) if objects.ndim == 2 else np.cbrt(6 * areas / np.pi)
    return np.minimum(across, 2 * widths)


def median_size(objects: np.ndarray) -> float | None:
    """The median of `sizes_of` the objects, whatever their numbers. None if there are none."""
    sizes = sizes_of(renumbered(objects.clip(0)))
    return float(np.median(sizes)) if len(sizes) else None


def rims_of(objects: np.ndarray) -> np.ndarray:
    """Whether each pixel lies in an object, and beside a pixel that is not in it."""
    numbers, cross = objects.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return (cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, cross) > 0) & (objects > 0)


def weights_of(objects: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """How much each pixel counts in the loss. `areas` are the whole objects', by number."""
    by_number = np.sqrt(_USUAL_AREA / np.maximum(areas, 1)).clip(_LIGHTEST, _HEAVIEST)
    by_number[0] = 0
    # The ground beside an object weighs as the object does, lest small ones come out too large.
    weights = cv2.dilate(by_number.astype(np.float32)[np.maximum(objects, 0)], np.ones((5, 5)))
    return np.where(weights > 0, weights, 1) * (objects != VOID)


def loss_gradient(outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The gradient of the summed loss by the (..., 3) outputs, for targets of the same shape."""
    errors = sigmoid(outputs) - targets
    errors[..., DEPTH] = 2 * _DEPTH_WEIGHT * (outputs[..., DEPTH] - targets[..., DEPTH])
    errors[..., RIM] *= _RIM_WEIGHT * (1 + targets[..., RIM])
    return errors * weights[..., None]


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """The probability for these log-odds. SciPy's would cost a quick command its import."""
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)
