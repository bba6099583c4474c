"""What the image looks like around each pixel, whichever way it is turned."""

import cv2
import numpy as np

from tmseg.core.raster import Window, windows

# The features of a large image are computed for squares of this side, to bound the memory.
BLOCK_SIDE = 768
_SIGMAS = 0.7, 1.4, 2.8, 5.6, 11.2
_ROUGHNESS_SIGMAS = 2, 6
_COLOUR_SIGMAS = 0.7, 2.5, 8
# The first features are the brightness itself, at each scale.
LEVELS = 1 + len(_SIGMAS)
COUNT = LEVELS + 3 * len(_SIGMAS) + len(_ROUGHNESS_SIGMAS) + 2 * len(_COLOUR_SIGMAS)
# Large images go through in blocks, each with enough rim for the widest filter.
_RIM = 48
_USUAL_BRIGHTNESS, _USUAL_CONTRAST = 0.45, 0.2
# Brightness, red against green, and yellow against blue.
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], np.float32)


class PixelFeatures:
    """The features of a float RGB image, a block at a time.

    With `own_exposure` they are relative to this image's brightness and contrast. Without it they
    depend only on the pixels nearby, so that the windows of an image agree.
    """

    def __init__(self, image: np.ndarray, own_exposure: bool = False) -> None:
        self.image, mean, spread = image, _USUAL_BRIGHTNESS, _USUAL_CONTRAST
        if own_exposure:
            light = cv2.transform(image, _OPPONENTS[:1])
            mean, spread = (value.item() for value in cv2.meanStdDev(light))
        # The floors keep the noise of a flat or black image from being stretched into structure.
        contrast, level = spread + 0.02 * mean + 1e-3, mean + 1e-2
        shifted = np.column_stack([_OPPONENTS, [-mean, 0, 0]])
        self.transform = shifted / np.array([[contrast], [level], [level]])

    def of(self, block: Window) -> np.ndarray:
        """(COUNT, rows, columns) float32."""
        wider = tuple(slice(max(span.start - _RIM, 0), span.stop + _RIM) for span in block)
        inner = tuple(slice(s.start - w.start, s.stop - w.start) for s, w in zip(block, wider))
        light, *colours = cv2.split(cv2.transform(self.image[wider], self.transform))
        levels = [_blur(light, sigma) for sigma in _SIGMAS]
        shapes = [part for level, s in zip(levels, _SIGMAS) for part in _shape(level, s)]
        roughness = [_blur(shapes[0], sigma) for sigma in _ROUGHNESS_SIGMAS]
        tints = [_blur(colour, sigma) for colour in colours for sigma in _COLOUR_SIGMAS]
        return np.stack([each[inner] for each in (light, *levels, *shapes, *roughness, *tints)])

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(pixels, COUNT) float32."""
        features = np.empty((len(rows), COUNT), np.float32)
        for down, across in windows(self.image.shape, BLOCK_SIDE):
            inside = (rows >= down.start) & (rows < down.stop)
            inside &= (columns >= across.start) & (columns < across.stop)
            if inside.any():
                planes = self.of((down, across))
                features[inside] = planes[
                    :, rows[inside] - down.start, columns[inside] - across.start
                ].T
        return features


def _blur(plane: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * round(3 * sigma) + 1
    return cv2.GaussianBlur(plane, (side, side), sigma)


def _shape(level: np.ndarray, sigma: float) -> list[np.ndarray]:
    """How much the brightness is like an edge, a spot and a ridge at this scale."""
    x, y, xx, yy, xy = (
        cv2.Sobel(level, -1, dx, dy, ksize=1, scale=sigma ** (dx + dy))
        for dx, dy in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    )
    return [_length(x, y), xx + yy, _length(xx - yy, xy / 2)]


def _length(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # OpenCV's magnitude rounds differently with the arrays' places in memory.
    return np.sqrt(x * x + y * y)
