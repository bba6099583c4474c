"""How much an image changes at each pixel, by nothing that was trained."""

import cv2
import numpy as np

from tmseg.features.handcrafted.filterbank import gaussian, to_lab
from tmseg.features.handcrafted.halfdisc import halfdisc_gradients
from tmseg.features.handcrafted.local import enlarge, lab_cues
from tmseg.parallel import side_by_side

# In photographs, colour changes at least this much for each change in lightness.
_USUAL_COLOUR_SHARE = 0.55
_STEPS = 2, 4
BAND_PIXELS = 1_500_000
# Past the reach of every filter, and a multiple of the steps.
_MARGIN = 40


def contrast(image: np.ndarray) -> np.ndarray:
    """(H, W) in [0, 1]: the mean change of lightness, colour and roughness."""
    height, width = image.shape[:2]
    rows = max(BAND_PIXELS // width // _MARGIN, 1) * _MARGIN

    def band(top: int) -> tuple[np.ndarray, np.ndarray]:
        start = max(top - _MARGIN, 0)
        summed, strengths = _cues(image[start : top + rows + _MARGIN])
        own = summed[top - start :][:rows]
        return own, strengths * len(own)

    bands, strengths = zip(*side_by_side(band, range(0, height, rows)))
    light, red_green, blue_yellow = np.sum(strengths, axis=0)
    colour = min((red_green + blue_yellow) / 2 / max(light, 1e-6) / _USUAL_COLOUR_SHARE, 1)
    # The mean is over the cues that the image has, so a grey one's contrast is not halved.
    return np.concatenate(bands) / np.float32(2 + 2 * colour**2)


def _cues(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum of the four cues at each pixel, and the mean strength of L, a and b."""
    lightness, a, b = cv2.split(to_lab(image))
    laplacian = gaussian(lightness, 0.8, dy=2) + gaussian(lightness, 0.8, dx=2)
    roughness = np.log1p(gaussian(np.abs(laplacian), 2) / 0.3) * 2
    cues = [*lab_cues(lightness, a, b).values(), (np.clip(roughness, 0, 7), 8)]
    scales = []
    for step in _STEPS:
        each = [np.sqrt(halfdisc_gradients(*cue, step)) for cue in cues]
        scales.append(enlarge(np.sum(each, axis=0).max(axis=0), step, lightness.shape))
    return np.mean(scales, axis=0), np.array([one.max(axis=0).mean() for one in each[:3]])
