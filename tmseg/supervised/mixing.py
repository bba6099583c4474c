"""Which tokens a pixel listens to: those around it, the more the closer their colour."""

import cv2
import numpy as np
from scipy.sparse import csr_array

from tmseg.core.compiler import vector_kernel
from tmseg.maps.pairs import LIGHTNESS
from tmseg.maps.upsampling import blurred_lab

_SIGMA = 0.65  # In tokens.
_CONTRAST = 10.0  # In Lab units.


class Mixing:
    """Joint bilateral upsampling, as a matrix, of a grid that covers a float RGB image exactly."""

    def __init__(self, image: np.ndarray, grid: tuple[int, ...]) -> None:
        self.lab = blurred_lab(cv2.convertScaleAbs(image, alpha=255))
        self.colours = cv2.resize(self.lab, (grid[1], grid[0]), interpolation=cv2.INTER_AREA)
        self.down, self.across = map(_nearest_cells, image.shape[:2], grid)

    def at(self, rows: np.ndarray, columns: np.ndarray) -> csr_array:
        """(pixels, tokens), with rows that sum to 1."""
        cells, weights = np.empty((len(rows), 9), np.int32), np.empty((len(rows), 9), np.float32)
        _weigh(self.lab, self.colours, *self.down, *self.across, rows, columns, cells, weights)
        starts = np.arange(0, cells.size + 1, 9, dtype=np.int32)
        shape = len(rows), self.colours.shape[0] * self.colours.shape[1]
        return csr_array((weights.ravel(), cells.ravel(), starts), shape)


def _nearest_cells(length: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The three cells around each pixel along one axis, and their weights."""
    places = (np.arange(length)[:, None] + 0.5) * cells / length
    nearest = places.astype(np.int32) + np.arange(-1, 2, dtype=np.int32)
    weights = np.exp(-0.5 * ((nearest + 0.5 - places) / _SIGMA) ** 2)
    weights *= (nearest >= 0) & (nearest < cells)
    return nearest.clip(0, cells - 1), weights.astype(np.float32)


@vector_kernel
def _weigh(
    lab: np.ndarray,
    colours: np.ndarray,
    cell_rows: np.ndarray,
    down: np.ndarray,
    cell_columns: np.ndarray,
    across: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
) -> None:
    for pixel in range(len(rows)):
        y, x, total = rows[pixel], columns[pixel], np.float32(0)
        for i in range(3):
            for j in range(3):
                v, u = cell_rows[y, i], cell_columns[x, j]
                light = (np.float32(lab[y, x, 0]) - np.float32(colours[v, u, 0])) * LIGHTNESS
                red = np.float32(lab[y, x, 1]) - np.float32(colours[v, u, 1])
                yellow = np.float32(lab[y, x, 2]) - np.float32(colours[v, u, 2])
                apart = (light * light + red * red + yellow * yellow) * np.float32(_CONTRAST**-2)
                apart += np.float32(1)
                weight = down[y, i] * across[x, j] / (apart * np.sqrt(apart))
                cells[pixel, 3 * i + j] = v * colours.shape[1] + u
                weights[pixel, 3 * i + j] = weight
                total += weight
        for place in range(9):
            weights[pixel, place] /= total
