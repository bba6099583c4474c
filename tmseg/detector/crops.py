"""The varied crops that the network is trained on, both before it ships and in `learn`."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.raster import by_fours
from tmseg.detector.targets import OutlinedImage, rims_of, weights_of

# The most that a crop is stretched along one axis, as a natural logarithm.
_SQUEEZE = 0.15
# How far the exposure varies: the logarithms of gamma and gain, and the ground's rise and slope.
_GAMMA, _LEAST_GAIN, _MOST_GAIN, _OFFSET, _SLOPE = 0.4, -0.9, 0.3, 0.3, 0.25


class Crop(NamedTuple):
    """A square to train on."""

    bands: np.ndarray  # (side, side, bands)
    targets: np.ndarray  # (side, side, 3), in the order of the network's output
    weights: np.ndarray  # (side, side): how much each pixel counts, 0 where nothing is known


def placement(
    centre: np.ndarray, zoom: float, side: int, random: np.random.Generator
) -> np.ndarray:
    """The affine map from a crop to a randomly turned square about the (x, y) `centre`."""
    turn = np.diag(random.choice([-1.0, 1.0], 2))[random.permutation(2)]
    if random.random() < 0.6:  # The others stay upright, as the edges of frames and wells are.
        turn = turn @ cv2.getRotationMatrix2D((0, 0), random.uniform(0, 90), 1)[:, :2]
    turn = turn * np.exp(random.uniform(-_SQUEEZE, _SQUEEZE, 2)) / zoom
    return np.column_stack([turn, centre - turn.sum(axis=1) * (side - 1) / 2])


def warped(values: np.ndarray, place: np.ndarray, side: int, exact: bool = False) -> np.ndarray:
    """The square of `values` at a `placement`, mirrored where it crosses the image's edge.

    With `exact`, values are copied and not interpolated, as ids must be.
    """
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if exact else cv2.INTER_LINEAR)
    warp = partial(cv2.warpAffine, M=place, dsize=(side, side), flags=flags)
    square = by_fours(partial(warp, borderMode=cv2.BORDER_REFLECT), np.atleast_3d(values))
    return square.reshape(side, side, *values.shape[2:])


def cut(image: OutlinedImage, place: np.ndarray, side: int) -> Crop:
    """The crop of an image at a `placement`, with its targets."""
    objects = warped(image.objects, place, side, exact=True)
    targets = np.dstack([objects > 0, warped(image.depth, place, side), rims_of(objects)])
    areas = image.areas / abs(np.linalg.det(place[:, :2]))
    return Crop(warped(image.bands, place, side), targets, weights_of(objects, areas))


def reexposed(bands: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Stretched bands as another gamma, gain and uneven lighting would have shown them."""
    gamma, gain = np.exp(random.uniform([-_GAMMA, _LEAST_GAIN], [_GAMMA, _MOST_GAIN])).tolist()
    bands = gain * np.sign(bands) * np.abs(bands) ** gamma
    # A dimmer crop may lie anywhere between black and white.
    bands += random.uniform(0, max(1 - gain, 0)) * (random.random() < 0.5)
    ramp = np.linspace(-1, 1, len(bands), dtype=np.float32)
    down, across, rise = (random.uniform(-1, 1, 3) * random.random() ** 2).tolist()
    return bands + (_SLOPE * (down * ramp[:, None] + across * ramp) + _OFFSET * rise)[..., None]
