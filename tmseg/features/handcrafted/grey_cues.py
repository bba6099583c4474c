"""The brightness and texture features of "Segmentation via Maximum Entropy Model"."""

import cv2
import numpy as np

# Clockwise from the top left.
NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
LAWS_TAPS = {
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "R5": (1, -4, 6, -4, 1),
}
LAWS_MAPS = ("L5E5", "S5R5", "R5R5", "L5R5", "L5S5", "S5S5", "E5S5", "E5R5", "E5E5")
LAWS_WINDOW = 9
# Nearer pixels share most of their window, and so most of their energy.
_LAWS_DISTANCE = 5
_CANNY_SIGMA, _CANNY_LOW, _CANNY_HIGH = 2.0, 30, 70


def to_grey(image: np.ndarray) -> np.ndarray:
    """(H, W, 3) RGB in [0, 1] to float32 grey levels from 0 to 255."""
    return np.rint(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) * 255)


def _neighbours(values: np.ndarray, distance: int = 1) -> list[np.ndarray]:
    height, width = values.shape[:2]
    padded = cv2.copyMakeBorder(values, *[distance] * 4, cv2.BORDER_REPLICATE)
    corners = [((1 + dy) * distance, (1 + dx) * distance) for dy, dx in NEIGHBOURS]
    return [padded[top : top + height, left : left + width] for top, left in corners]


def _difference(values: np.ndarray, distance: int) -> np.ndarray:
    return np.sqrt(sum(np.abs(values - other) for other in _neighbours(values, distance)) / 8)


def local_binary_pattern(grey: np.ndarray) -> np.ndarray:
    """Eight bits a pixel, the highest for the top left: 1 where the neighbour is greater."""
    pattern: np.ndarray = np.zeros(grey.shape, np.uint8)
    for neighbour in _neighbours(grey):
        pattern = pattern << 1 | (neighbour > grey)
    return pattern


def laws_energies(grey: np.ndarray) -> np.ndarray:
    """(H, W, 9) mean absolute responses, as in `LAWS_MAPS`; L5E5 is its mean with E5L5."""

    def response(down: str, across: str) -> np.ndarray:
        taps = (np.array(LAWS_TAPS[name], np.float32) for name in (across, down))
        return np.abs(cv2.sepFilter2D(grey, cv2.CV_32F, *taps, borderType=cv2.BORDER_REFLECT))

    pairs = [(response(n[:2], n[2:]) + response(n[2:], n[:2])) / 2 for n in LAWS_MAPS]
    window = LAWS_WINDOW, LAWS_WINDOW
    return np.dstack([cv2.blur(pair, window, borderType=cv2.BORDER_REFLECT) for pair in pairs])


def grey_features(grey: np.ndarray) -> dict[str, np.ndarray]:
    """The real-valued features by name. Square roots tame their long tails."""
    slope, level = np.array([-1, 0, 1], np.float32), np.ones(3, np.float32)
    prewitt = [
        cv2.sepFilter2D(grey, cv2.CV_32F, *taps) for taps in ((slope, level), (level, slope))
    ]
    smooth = np.rint(cv2.GaussianBlur(grey, (0, 0), _CANNY_SIGMA)).astype(np.uint8)
    laws = _difference(np.log1p(laws_energies(grey)), _LAWS_DISTANCE)
    return {
        "brightness": _difference(grey, 1),
        "prewitt": np.sqrt(np.hypot(*prewitt)),
        "canny": (cv2.Canny(smooth, _CANNY_LOW, _CANNY_HIGH, L2gradient=True) > 0).astype("f4"),
    } | {f"laws.{name}": laws[..., i] for i, name in enumerate(LAWS_MAPS)}
