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
# After zooming, only this share of the objects should be under this share of the working size.
_SMALL_SHARE, _SMALL = 0.15, 0.75
# In zooming, a long object counts as up to this many times its size, so that the network sees more
# of its length at once.
_LONG = 1.5


class OutlinedImage(NamedTuple):
    """An image to train on, with all that can be worked out before crops are cut from it."""

    bands: np.ndarray  # (h, w, bands) float32, stretched
    objects: np.ndarray  # (h, w) int32: numbers from 1, 0 for the background, VOID where unknown
    depth: np.ndarray  # (h, w) float32, as `depth_and_sizes` gives it
    areas: np.ndarray  # By number.

    @classmethod
    def of(cls, bands: np.ndarray, objects: np.ndarray) -> "OutlinedImage":
        """From stretched bands, and objects with any numbers."""
        numbers = renumbered(np.maximum(objects, 0))
        depth, areas = depth_and_sizes(numbers)[0], np.bincount(numbers.ravel())
        return cls(bands, np.where(objects == VOID, np.int32(VOID), numbers), depth, areas)


def renumbered(objects: np.ndarray) -> np.ndarray:
    """The objects with numbers from 1 and none left out, in the same order."""
    return np.union1d(objects[objects > 0], 0).searchsorted(objects).astype(np.int32)


def depth_and_sizes(objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's depth, and by number each object's size, for objects numbered from 1.

    The depth is the distance to the object's edge over its largest, and 0 outside objects. The
    size is the diameter, or for a long, thin object twice its width.
    """
    distance = (depth_inside(objects) - 0.5) * (objects > 0)
    areas, deepest = np.bincount(objects.ravel()), highest(distance, objects)
    across = 2 * np.sqrt(areas / np.pi) if objects.ndim == 2 else np.cbrt(6 * areas / np.pi)
    return distance / np.maximum(deepest, 0.5)[objects], np.minimum(across, 4 * deepest + 2)


def _sizes_and_areas(objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each object, whatever their numbers. Void counts as background."""
    numbers = renumbered(objects.clip(0))
    return depth_and_sizes(numbers)[1][1:], np.bincount(numbers.ravel())[1:]


def median_size(objects: np.ndarray) -> float | None:
    """The median of the objects' sizes, whatever their numbers. None if there are none."""
    sizes, _ = _sizes_and_areas(objects)
    return float(np.median(sizes)) if len(sizes) else None


def size_to_zoom_to(sizes: np.ndarray, areas: np.ndarray, weights: np.ndarray | float = 1) -> float:
    """The size that stands for these when an image is zoomed: their median, or down to half of it.

    It is less than the median where many objects are far smaller, lest those be lost. Larger
    objects weigh more, by the root of their size, so that dust does not decide.
    """
    sizes = np.clip(2 * np.sqrt(areas / np.pi), sizes, _LONG * sizes)
    shares, weights = [_SMALL_SHARE, 0.5], weights * np.sqrt(sizes)
    small, median = np.quantile(sizes, shares, weights=weights, method="inverted_cdf")
    return float(np.clip(small / _SMALL, median / 2, median))


def usual_size(objects: np.ndarray) -> float | None:
    """The `size_to_zoom_to` of a plane's objects, with any numbers. None if there are none."""
    sizes, areas = _sizes_and_areas(objects)
    return size_to_zoom_to(sizes, areas) if len(sizes) else None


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
