"""The upsampler's weights as a matrix, for scores that are wanted at chosen pixels."""

import cv2
import numpy as np
from scipy.sparse import csr_array

from tmseg.core.compiler import vector_kernel
from tmseg.maps.pairs import CONTRAST, Axis, likeness
from tmseg.maps.upsampling import blurred_lab

_SIGMA = 0.65  # In cells.


class Mixing:
    """Mixes the 3x3 cells around a pixel, of a grid that covers a float RGB image exactly."""

    def __init__(self, image: np.ndarray, grid: tuple[int, ...]) -> None:
        self.lab = blurred_lab(cv2.convertScaleAbs(image, alpha=255))
        colours = cv2.resize(self.lab, (grid[1], grid[0]), interpolation=cv2.INTER_AREA)
        self.tints, self.stride = colours.reshape(-1, 3).T.astype(np.float32), grid[1]
        self.down, self.across = map(_nearest_cells, image.shape[:2], grid)

    def at(self, rows: np.ndarray, columns: np.ndarray) -> csr_array:
        """(pixels, cells), with rows that sum to 1."""
        cells, weights = np.empty((len(rows), 9), np.int32), np.empty((len(rows), 9), np.float32)
        grid = self.tints, self.stride, *self.down, *self.across
        _weigh(self.lab, *grid, rows, columns, cells, weights)
        starts = np.arange(0, cells.size + 1, 9, dtype=np.int32)
        return csr_array((weights.ravel(), cells.ravel(), starts), (len(rows), self.tints.shape[1]))


def _nearest_cells(length: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The three cells around each pixel along one axis, and their weights."""
    axis = Axis.even(length, cells)
    nearest = np.repeat(np.arange(cells), np.diff(axis.starts))[:, None] + np.arange(-1, 2)
    inside = nearest.clip(0, cells - 1)
    return inside, axis.weights(1, _SIGMA) * (inside == nearest)


@vector_kernel
def _weigh(
    lab: np.ndarray,
    tints: np.ndarray,
    stride: int,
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
                cell = cell_rows[y, i] * stride + cell_columns[x, j]
                weight = down[y, i] * across[x, j] * likeness(lab, y, x, tints, cell, CONTRAST)
                cells[pixel, 3 * i + j], weights[pixel, 3 * i + j] = cell, weight
                total += weight
        for place in range(9):
            weights[pixel, place] /= total
