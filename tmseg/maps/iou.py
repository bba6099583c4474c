"""Intersection over union, from counts of pixels."""

import numpy as np


def iou(common: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of regions that have `first` and `second` pixels, and `common` pixels in both."""
    return common / (first + second - common)
