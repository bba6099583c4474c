"""The length of each region's outline, holes included, by two rules."""

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.compiler import kernel
from tmseg.maps.regions import Regions

# A chord over this many sides of pixels cuts across the staircase, and little else.
_CHORD = 3
# scikit-image's length for a border pixel, by how many others touch it at a side and at a corner.
_WEIGHTS = np.zeros((5, 5))
_WEIGHTS[2:4, :3], _WEIGHTS[0, 2], _WEIGHTS[1, 3] = 1, 2**0.5, 2**0.5
_WEIGHTS[1, 1:3] = (1 + 2**0.5) / 2


def perimeters(regions: Regions, calibration: Calibration) -> np.ndarray:
    """Two rows: scikit-image's `perimeter`, and the length along chords of the outline."""
    totals, margin = np.zeros((2, len(regions) + 1)), _CHORD + 1
    for (rows, _), numbers in regions.padded(margin):
        spacing = calibration.row_spacing(np.arange(rows.start - margin, rows.stop + margin))
        _add(totals, numbers, margin, *spacing, _WEIGHTS)
    return totals[:, 1:]


@kernel
def _add(
    totals: np.ndarray,
    numbers: np.ndarray,
    margin: int,
    heights: np.ndarray,
    widths: np.ndarray,
    weights: np.ndarray,
) -> None:
    for y in range(margin, numbers.shape[0] - margin):
        height, width = heights[y], widths[y]
        diagonal = np.hypot(height, width)
        for x in range(margin, numbers.shape[1] - margin):
            region = numbers[y, x]
            if not (region and _on_border(numbers, y, x, region)):
                continue
            sides, corners, real = 0, 0, 0.0
            for down in range(-1, 2):
                for right in range(-1, 2):
                    if numbers[y + down, x + right] != region:
                        if not (down and right):
                            rise, run = _chord(numbers, y, x, down, right)
                            chord = np.sqrt((rise * height) ** 2 + (run * width) ** 2)
                            totals[1, region] += chord / _CHORD
                    elif (down or right) and _on_border(numbers, y + down, x + right, region):
                        corners += down != 0 and right != 0
                        sides += down == 0 or right == 0
                        real += diagonal if down and right else height if down else width
            if weights[sides, corners]:
                # The steps to the neighbours say how pixels that are not square stretch it here.
                totals[0, region] += weights[sides, corners] * real / (sides + corners * 2**0.5)


@kernel
def _on_border(numbers: np.ndarray, y: int, x: int, region: int) -> bool:
    above, below = numbers[y - 1, x] != region, numbers[y + 1, x] != region
    return above | below | (numbers[y, x - 1] != region) | (numbers[y, x + 1] != region)


@kernel
def _chord(numbers: np.ndarray, y: int, x: int, down: int, right: int) -> tuple[float, float]:
    """From the middle of the pixel's side that faces that way, to a later side's middle."""
    region, start_y, start_x = numbers[y, x], y + down / 2, x + right / 2
    for _ in range(_CHORD):
        ahead_y, ahead_x = y + right, x - down
        if numbers[ahead_y + down, ahead_x + right] == region:
            y, x, down, right = ahead_y + down, ahead_x + right, -right, down
        elif numbers[ahead_y, ahead_x] == region:
            y, x = ahead_y, ahead_x
        else:
            down, right = right, -down
    return y + down / 2 - start_y, x + right / 2 - start_x
