"""Between soft boundary maps and thin ones."""

import cv2
import numpy as np

from tmseg.core.checks import as_map
from tmseg.features.handcrafted.filterbank import gaussian

_ORIENTATION_SIGMA = 2.0
# Lets both pixels of a flat crest through; thinning then leaves one.
_SLACK = 1.001


def suppress(strength: np.ndarray) -> np.ndarray:
    """Keep the pixels that are strongest across their ridge, whose direction the Hessian gives.

    `strength` is a 2-D float array; the result is the same with zeros elsewhere.
    """
    strength = as_map(strength, "strength")
    values = np.ascontiguousarray(strength, np.float32)
    xx, yy, xy = (
        gaussian(values, _ORIENTATION_SIGMA, *order) for order in ((0, 2), (2, 0), (1, 1))
    )
    # The axis of greatest curvature, which is convex on the flanks.
    across = np.arctan2(-2 * xy, yy - xx) / 2 + (xx + yy > 0) * np.float32(np.pi / 2)
    dx, dy = np.cos(across), np.sin(across)
    y, x = np.indices(values.shape, np.float32)
    keep = np.ones(values.shape, bool)
    for side in (1, -1):
        beside = cv2.remap(
            values, x + side * dx, y + side * dy, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        keep &= values * _SLACK >= beside
    return np.where(keep, strength, 0)
