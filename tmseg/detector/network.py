"""The shipped network: its layers, its weights, and what it reads of an image."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from tmseg.detector.unet import Layer, UNet, to_depth

WEIGHTS_FILE = Path(__file__).parent.parent / "models" / "objects.npz"
# Four levels, at a half to a sixteenth of the image's size. Each `skip` within a level closes a
# residual block, and those of the `up` layers join the way down to the way up.
LAYERS = (
    *(Layer("same", 32), Layer("same", 32)),
    *(Layer("down", 48), Layer("same", 48), Layer("same", 48, skip=2)),
    *(Layer("down", 80), Layer("same", 80), Layer("same", 80, skip=5)),
    *(Layer("down", 128), Layer("same", 128), Layer("same", 128, skip=8)),
    *(Layer("same", 128), Layer("same", 128, skip=10)),
    *(Layer("up", 80, skip=7), Layer("same", 80), Layer("same", 80, skip=13)),
    *(Layer("up", 48, skip=4), Layer("same", 48), Layer("same", 48, skip=16)),
    *(Layer("up", 32, skip=1), Layer("same", 32), Layer("same", 32, skip=19)),
)
# The sides of what the network reads are multiples of this.
MULTIPLE = 16
# The output's channels: the log-odds of lying in an object, the depth inside it from 0 at its
# edge to 1 at its middle, and the log-odds of lying on its rim.
FOREGROUND, DEPTH, RIM = range(3)
MAPS = 3

# This share of an image's pixels counts as darker than black, and as many as brighter than white.
_CLIPPED_SHARE = 0.001
# Stretched values are cut off here, so that a few hot pixels cannot drown their surround.
_DARKEST, _BRIGHTEST = -0.25, 1.5
# A pixel is compared with a square of this side. Contrast below the floor is not raised further.
_SURROUND, _CONTRAST_FLOOR = 41, 0.03


@cache
def shipped() -> UNet:
    """The network as it was trained by `scripts/network`, for three bands. Copy it to train it."""
    with np.load(WEIGHTS_FILE) as stored:
        matrices = [stored[f"layer_{number}"] for number in range(len(LAYERS) + 1)]
    return UNet(LAYERS, [matrix.astype(np.float32) for matrix in matrices])


def exposure_of(pixels: np.ndarray, apart: bool = False) -> np.ndarray:
    """Black and white, as a (2, bands) array, for a (pixels, bands) sample of an image.

    The bands of a colour picture share one range, which keeps its hues. With `apart`, as for a
    microscope's channels, each has its own.
    """
    ends = np.quantile(pixels, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], axis=0)
    # Where nearly every pixel has one value, the few others are what there is to see.
    ends = np.where(ends[0] < ends[1], ends, [pixels.min(axis=0), pixels.max(axis=0)])
    if not apart:
        ends[0], ends[1] = ends[0].min(), ends[1].max()
    return ends.astype(np.float32)


def stretched(bands: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """The bands with black at 0 and white at 1, so that no gain or offset changes them."""
    black, white = exposure
    values = (bands - black) / np.where(white > black, white - black, np.float32(1))
    return np.clip(values, _DARKEST, _BRIGHTEST, out=values)


def inputs_of(bands: np.ndarray) -> np.ndarray:
    """What the network reads of stretched (h, w, bands) floats: their values, and local contrast.

    Local contrast is the same for a faint object as for a bright one, and on any sloping ground.
    """
    detail = bands - _surround(bands)
    spread = _surround(np.abs(detail) @ np.full((bands.shape[2], 1), 1 / bands.shape[2], "f4"))
    detail /= spread + np.float32(_CONTRAST_FLOOR)
    return np.dstack([to_depth(3 * bands - 1, 2), to_depth(detail, 2)])


def _surround(values: np.ndarray) -> np.ndarray:
    return np.atleast_3d(cv2.blur(values, (_SURROUND, _SURROUND)))


def adapted(bands: int, guides: int, outputs: np.ndarray, seen_band: int | None = None) -> UNet:
    """A copy of the shipped network for other inputs and outputs, to be trained further.

    It reads `inputs_of` so many bands, and then `guides` more channels whose weights start at 0.
    At first it sees only the `seen_band`; or else three bands as colours, or the mean of the bands.
    `outputs` is (MAPS, channels): how much of each shipped map each new channel starts as.
    """
    first, *hidden, last = shipped().copy().weights
    by_band = first[:-1].reshape(9, -1, 3, first.shape[1])
    if bands != 3 or seen_band is not None:
        shares = np.full(bands, 1 / bands) if seen_band is None else np.eye(bands)[seen_band]
        by_band = by_band.sum(axis=2, keepdims=True) * shares[:, None].astype(np.float32)
    kernel = np.pad(by_band.reshape(9, -1, first.shape[1]), [(0, 0), (0, guides), (0, 0)])
    first = np.vstack([kernel.reshape(-1, first.shape[1]), first[-1]])
    last = (last.reshape(len(last), 4, MAPS) @ outputs.astype(np.float32)).reshape(len(last), -1)
    return UNet(LAYERS, [first, *hidden, last])
