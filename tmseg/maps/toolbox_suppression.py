"""Non-maximum suppression as edge detection papers apply it before they score a map.

The steps and constants are those of Dollar's edge toolbox, so that scores compare with theirs.
"""

import numpy as np

_SLACK = 1.01
_FADED_BORDER = 5


def toolbox_suppress(strength: np.ndarray, radius: int) -> np.ndarray:
    """A 2-D map from 0 to 1, suppressed within `radius` pixels and rounded to 8 bits."""
    from scipy.ndimage import map_coordinates

    smooth = _triangle(np.asarray(strength, np.float32), 1)
    if min(smooth.shape) < 2:
        return np.zeros(smooth.shape)
    dy, dx = np.gradient(_triangle(smooth, 4))
    dxx, (dyy, dxy) = np.gradient(dx, axis=1), np.gradient(dy)
    y, x = np.nonzero(smooth)
    values = smooth[y, x]
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = dyy[y, x] * np.sign(-dxy[y, x]) / (dxx[y, x] + np.float32(1e-5))
    normal = np.arctan(np.nan_to_num(slope))
    sine, cosine = np.sin(normal), np.cos(normal)
    for step in (sign * distance for distance in range(1, radius + 1) for sign in (1, -1)):
        beside = map_coordinates(smooth, [y + step * sine, x + step * cosine], None, 1, "nearest")
        kept = values * np.float32(_SLACK) >= beside
        y, x, values, sine, cosine = y[kept], x[kept], values[kept], sine[kept], cosine[kept]
    border = min(_FADED_BORDER, min(smooth.shape) // 2)
    for position, length in zip((y, x), smooth.shape):
        values *= (np.minimum(position, length - 1 - position) / border).clip(max=1)
    thin = np.zeros(smooth.shape)
    thin[y, x] = np.floor(values * 255 + 0.5)
    return thin / 255


def _triangle(values: np.ndarray, radius: int) -> np.ndarray:
    import cv2

    weights = (radius + 1 - np.abs(np.arange(-radius, radius + 1))) / (radius + 1) ** 2
    return cv2.sepFilter2D(values, -1, weights, weights, borderType=cv2.BORDER_REFLECT)
