"""Outlining an object that the model missed, from one click inside it.

Most missed objects are faint, or far from the usual size. So the network looks again at the place
alone, at several zooms, and is believed more readily, since the click says that something is there.
"""

import cv2
import numpy as np

from tmseg.detector.decoding import candidates_in
from tmseg.detector.network import FOREGROUND
from tmseg.detector.targets import sigmoid
from tmseg.supervised.model import Model
from tmseg.supervised.object_finding import task_of
from tmseg.supervised.scale import Scale, by_fours

# Each look: its zoom against the usual one, and the side of its square in the network's pixels.
_LOOKS = (0.5, 96), (1, 96), (2, 48), (4, 48)
# The outline lies where the log-odds of an object are this far below those at the click.
_DROP = 1.5
# An outline's score is its summed IoU with the other looks' outlines, plus the network's
# confidence in it and how central the click is in it, with these weights.
_BY_CONFIDENCE, _BY_CENTRE = 2.0, 1.5
# An outline that covers more of its square than this is the flat ground, and no object.
_MOST_COVERED = 0.5


def outline_at(model: Model, bands: np.ndarray, size: float, x: int, y: int) -> np.ndarray:
    """The pixels of the object at (x, y) in stretched bands, where objects are `size` wide."""
    task = task_of(model)
    reach = round(size / task.working_size * max(side / zoom for zoom, side in _LOOKS) / 2)
    top, left = max(y - reach, 0), max(x - reach, 0)
    near = bands[top : y + reach, left : x + reach].astype(np.float32)
    looks = [
        _look(model, near, (x - left, y - top), zoom * task.working_size / size, side)
        for zoom, side in _LOOKS
    ]
    outlines = np.array([outline.ravel() for outline, _ in looks], np.float32)
    common = outlines @ outlines.T
    areas = common.diagonal()
    agreement = (common / np.maximum(areas + areas[:, None] - common, 1)).sum(axis=1)
    best = np.argmax(agreement + [merit for _, merit in looks])
    pixels = np.zeros(bands.shape[:2], bool)
    pixels[top : y + reach, left : x + reach] = looks[best][0]
    return pixels


def _look(
    model: Model, bands: np.ndarray, click: tuple[int, int], zoom: float, side: int
) -> tuple[np.ndarray, float]:
    """The outline that one zoom gives, and its merit apart from agreeing with the others."""
    task, middle = task_of(model), side // 2
    to_image = np.c_[np.eye(2), np.multiply(click, zoom) - middle] / zoom
    flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REFLECT
    # Shrinking needs a blur first, or noise would stay as strong as it was.
    smooth = np.atleast_3d(cv2.blur(bands, (round(1 / zoom) | 1,) * 2))
    square = by_fours(
        lambda part: cv2.warpAffine(part, to_image, (side, side), None, flags, border), smooth
    )
    maps = task.object_maps(model.predict(square, Scale(model.scale.patch, model.scale.patch)).maps)
    evidence = maps[..., FOREGROUND].copy()
    maps[..., FOREGROUND] -= min(evidence[middle, middle] - _DROP, 0)
    objects = candidates_in(maps, task.valley, task.plateau).objects
    own = (objects == objects[middle, middle]).astype(np.uint8)
    if own.mean() > _MOST_COVERED:
        return np.zeros(bands.shape[:2], bool), -np.inf
    depth = cv2.distanceTransform(np.pad(own, 1), cv2.DIST_L2, 3)
    merit = _BY_CONFIDENCE * sigmoid(evidence[own > 0]).mean()
    merit += _BY_CENTRE * depth[middle + 1, middle + 1] / depth.max()
    return cv2.warpAffine(own.astype(np.float32), to_image, bands.shape[1::-1]) > 0.5, merit
