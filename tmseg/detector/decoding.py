"""From the network's maps to numbered objects, in a plane or a volume. No size is built in."""

from typing import NamedTuple

import cv2
import numpy as np

from tmseg.detector.network import DEPTH, FOREGROUND, RIM
from tmseg.detector.targets import depth_and_sizes, sigmoid
from tmseg.maps.splitting import peaks

# Objects are the peaks of a height map: the depth, less this share of the rim's probability.
_RIM_DROP = 0.6
# An object's confidence is a logistic function of three things: the mean probability of the
# foreground, how far the predicted depth lies from the depth inside the object's outline, and log2
# of its size up to 16 pixels. The weights lie between those of two regressions on whether objects
# matched true ones, for the network's first and final stage. Their calibration is not measured.
_WEIGHTS, _INTERCEPT, _FULL_SIZE = (8, -11.5, 1.2), -8.6, 16


class Candidates(NamedTuple):
    """All that may be objects. The last three arrays go by number, and hold 0 for number 0."""

    objects: np.ndarray
    confidences: np.ndarray  # From 0 to 1: higher for those that are likelier to be true objects.
    areas: np.ndarray
    sizes: np.ndarray  # As `depth_and_sizes` gives them.

    @property
    def mean_confidence(self) -> float:
        """The mean confidence by area, or 1 if there is no candidate."""
        return float(np.average(self.confidences, weights=self.areas)) if self.areas.any() else 1.0

    def is_sure(self, least: float) -> bool:
        """Whether there are candidates, and their `mean_confidence` is above this."""
        return bool(self.areas.any()) and self.mean_confidence > least


def candidates_in(maps: np.ndarray, valley: float, plateau: float) -> Candidates:
    """The watershed of (..., 3) maps. A `valley` this deep parts two peaks into two objects.

    Heights are cut off at the `plateau`, so that a worm is one long peak and not a row of them.
    """
    height = maps[..., DEPTH] - _RIM_DROP * sigmoid(maps[..., RIM])
    inside = maps[..., FOREGROUND] > 0
    objects = peaks(np.minimum(height, plateau), inside, 1, valley)
    depth, sizes = depth_and_sizes(objects)
    areas = np.bincount(objects[inside], minlength=1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(objects[inside], values, 1) / areas.clip(1)

    probability = mean(sigmoid(maps[..., FOREGROUND][inside]))
    misfit = np.sqrt(mean((maps[..., DEPTH][inside] - depth[inside]) ** 2))
    evidence = np.c_[probability, misfit, np.log2(sizes.clip(1, _FULL_SIZE))] @ _WEIGHTS
    return Candidates(objects, sigmoid(evidence + _INTERCEPT) * (areas > 0), areas, sizes)


def at_image_size(objects: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A working copy's objects on the finer or coarser grid of `inside`, which outlines them."""
    if objects.shape == inside.shape:
        return objects * inside
    # The outlines may lie a little further out on the other grid, so the numbers reach further.
    numbers = objects.astype(np.float32)
    numbers = np.where(objects > 0, numbers, cv2.dilate(numbers, np.ones((3, 3))))
    while numbers.shape != inside.shape:
        # Where two numbers meet, a median is their vote, which smooths the steps of doubling.
        size = np.minimum(2 * np.array(numbers.shape), inside.shape)
        is_finer = size[0] > len(numbers)
        numbers = cv2.resize(numbers, size[::-1].tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
        numbers = cv2.medianBlur(numbers, 3) if is_finer else numbers
    return numbers.astype(np.int32) * inside
