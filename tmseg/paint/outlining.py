"""Outlining an object that the model missed, from one click inside it.

A second copy of the shipped network does this. `scripts/click_network.py` trained it further, to
give only the object in the middle of a small square. It looks a few times: to find the object's
size, and then to follow a long one to its ends.
"""

from functools import cache

import cv2
import numpy as np

from tmseg.detector.crops import warped
from tmseg.detector.network import LAYERS, WEIGHTS_FILE, inputs_of
from tmseg.detector.targets import median_size, sigmoid
from tmseg.detector.unet import UNet, to_depth

CLICK_WEIGHTS_FILE = WEIGHTS_FILE.with_name("clicks.npz")
# The side of the square. In the first look, the image's usual objects are FIRST_SIZE wide. In the
# later ones, the outline so far is OWN_SIZE wide.
SIDE, FIRST_SIZE, OWN_SIZE = 48, 24, 20
_LOOKS_AT_CLICK, _MOST_LOOKS = 3, 12
# Before those, one look is this many times wider. It is believed if it finds an object of over
# _LARGE times the usual size, and expects an IoU of over _SURE with the true one.
_WIDER, _LARGE, _SURE = 4, 1.5, 0.6
# No outline reaches further from the click than this many times the usual objects' size.
_REACH = 8
# A speck gets at least this many pixels. People outline specks so, and fewer could hardly be seen.
_LEAST_AREA = 16
# The distance from the click at each place of the network's input, which holds 2x2 pixels.
_DISTANCE = 2 * np.hypot(*(np.indices((SIDE // 2,) * 2) - (SIDE / 2 - 1) / 2))


@cache
def click_network() -> UNet:
    """The network that outlines a clicked object. It reads `click_inputs`."""
    with np.load(CLICK_WEIGHTS_FILE) as stored:
        return UNet(LAYERS, [matrix.astype(np.float32) for matrix in stored.values()])


def click_inputs(square: np.ndarray, taken: np.ndarray, size: float) -> np.ndarray:
    """What the network reads of a square of three stretched bands, with the click in its middle.

    `taken` marks the known objects, and what lies outside the image. `size` is that of the image's
    usual objects, in the square's pixels.
    """
    octaves = np.full_like(_DISTANCE, np.log2(size / FIRST_SIZE))
    guides = to_depth(2 * taken[..., None], 2), 4 - np.log2(_DISTANCE), 8 / _DISTANCE, octaves
    return np.dstack([inputs_of(square), *guides]).astype(np.float32)


def size_of(pixels: np.ndarray) -> float:
    """The diameter of one object, or twice its width if it is long and thin."""
    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    return median_size(np.pad(pixels[top : top + height, left : left + width], 1).astype("i4")) or 1


def outline_at(bands: np.ndarray, size: float, taken: np.ndarray, x: int, y: int) -> np.ndarray:
    """The pixels of the object at (x, y), none of which is `taken` by another.

    There are one or three stretched `bands`, in which the usual objects are `size` wide.
    """
    near, click = _around(np.array([x, y]), _REACH * size)
    bands, pixels, taken = bands[near], np.zeros(taken.shape, bool), taken[near]
    # The sum of the looks' log-odds, and how many looks have seen each pixel.
    total, seen = np.zeros((2, *taken.shape), np.float32)
    centre, zoom = click, _first_zoom(bands, taken, click, size)
    for number in range(1, _MOST_LOOKS + 1):
        window, middle = _around(centre, SIDE / 2 / zoom - 1)
        total[window] += _look(bands[window], taken[window], middle, zoom, size, (-1) ** number)
        seen[window] += 1
        own = _piece_at((total > 0) & ~taken, click)
        if number < _LOOKS_AT_CLICK:
            zoom = OWN_SIZE / max(size_of(own), 3)
            continue
        # Where the outline runs into pixels that no look has seen, the object may go on.
        ends = own & (cv2.dilate((seen == 0).view(np.uint8), np.ones((3, 3))) > 0)
        if not ends.any():
            break
        centre = np.argwhere(ends)[total[ends].argmax(), ::-1]
    pixels[near] = own
    if own.sum() < _LEAST_AREA:  # The likeliest pixels near the click make up the rest.
        free = np.argwhere((seen == seen.max()) & ~taken)
        merit = total[*free.T] / seen.max() - np.hypot(*(free - click[::-1]).T) / 2
        pixels[near][*free[np.argsort(merit)[-_LEAST_AREA:]].T] = True
    return pixels


def _first_zoom(bands: np.ndarray, taken: np.ndarray, click: np.ndarray, size: float) -> float:
    """The zoom to start at. From too near, a mark on a large object would pass for the object."""
    window, middle = _around(click, _WIDER * size * SIDE / 2 / FIRST_SIZE - 1)
    log_odds = _look(bands[window], taken[window], middle, FIRST_SIZE / size / _WIDER, size, 1)
    chances = sigmoid(log_odds) * ~taken[window]
    own = _piece_at(chances > 0.5, middle)
    is_sure = chances[own].sum() > _SURE * (own.sum() + chances[~own].sum())
    return (
        OWN_SIZE / size_of(own) if is_sure and size_of(own) > _LARGE * size else FIRST_SIZE / size
    )


def _around(point: np.ndarray, reach: float) -> tuple[tuple[slice, slice], np.ndarray]:
    """The window that reaches so far from an (x, y) point, and where the point lies in it."""
    (left, top), (right, bottom) = (point - int(reach)).clip(0), point + int(reach) + 1
    return np.s_[top:bottom, left:right], point - (left, top)


def _piece_at(pixels: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The pixel at an (x, y) point, and those of `pixels` that are connected to it."""
    pixels[point[1], point[0]] = True
    return cv2.floodFill(pixels.view(np.uint8), None, point.tolist(), 2)[1] == 2


def _look(
    bands: np.ndarray, taken: np.ndarray, centre: np.ndarray, zoom: float, size: float, turn: int
) -> np.ndarray:
    """Each pixel's log-odds of lying in the object at `centre`. A `turn` of -1 is upside down."""
    place = np.c_[turn * np.eye(2), centre * zoom - turn * (SIDE - 1) / 2] / zoom
    # Shrinking needs a blur first, or noise would stay as strong as it was.
    smooth = np.atleast_3d(cv2.blur(bands.astype(np.float32), (round(1 / zoom) | 1,) * 2))
    square = np.broadcast_to(warped(smooth, place, SIDE), (SIDE, SIDE, 3))
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
    known = cv2.warpAffine(taken.astype(np.uint8), place, (SIDE, SIDE), None, flags, borderValue=1)
    log_odds = click_network().predict(click_inputs(square, known, size * zoom)[None])[0]
    return cv2.warpAffine(log_odds, place, taken.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
