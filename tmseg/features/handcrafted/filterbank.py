"""The 17 filters of Winn, Criminisi and Minka, and their means over patches."""

from functools import cache, lru_cache

import cv2
import numpy as np

from tmseg.core.compiler import kernel
from tmseg.core.errors import SettingError
from tmseg.core.records import as_image
from tmseg.core.settings.topics import DescriptorSettings

_SIGMAS = 1, 2, 4, 8
# Each response is a sum of terms: Lab channel, sigma, and order of derivative down and across.
_RESPONSES = [
    *([(channel, sigma, 0, 0)] for sigma in (1, 2, 4) for channel in range(3)),
    *([(0, sigma, 2, 0), (0, sigma, 0, 2)] for sigma in _SIGMAS),
    *([(0, sigma, dy, 1 - dy)] for sigma in (2, 4) for dy in (0, 1)),
]
_FILTERS = [(sigma, order) for sigma in _SIGMAS for order in range(3)]
_TERMS = np.array(
    [
        (response, channel, _FILTERS.index((sigma, dy)), _FILTERS.index((sigma, dx)))
        for response, terms in enumerate(_RESPONSES)
        for channel, sigma, dy, dx in terms
    ]
)
SparseRows = tuple[np.ndarray, np.ndarray, np.ndarray]


def to_lab(image: np.ndarray) -> np.ndarray:
    """(H, W, 3) float32 RGB in [0, 1] to CIELab."""
    return cv2.cvtColor(as_image(image), cv2.COLOR_RGB2Lab)


@cache
def gaussian_taps(sigma: float, order: int = 0) -> np.ndarray:
    """A Gaussian or its first or second derivative, cut at 4 sigma, as taps to correlate with."""
    radius = int(4 * sigma + 0.5)
    x = np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 * (x / sigma) ** 2)
    factor = (1, x / sigma**2, (x**2 - sigma**2) / sigma**4)[order]
    return (factor * bell / bell.sum()).astype(np.float32)


def gaussian(plane: np.ndarray, sigma: float, dy: int = 0, dx: int = 0) -> np.ndarray:
    """Gaussian smoothing, with `dy` and `dx` derivatives."""
    taps = gaussian_taps(sigma, dx), gaussian_taps(sigma, dy)
    return cv2.sepFilter2D(plane, cv2.CV_32F, *taps, borderType=cv2.BORDER_REFLECT)


def patch_means(values: np.ndarray, patch: int) -> np.ndarray:
    """Means of (H, W) or (H, W, C) values over patches; a ragged patch counts what it has."""
    height, width = values.shape[:2]
    padded = cv2.copyMakeBorder(
        values, 0, -height % patch, 0, -width % patch, cv2.BORDER_CONSTANT, value=0
    )
    rows, columns = padded.shape[0] // patch, padded.shape[1] // patch
    means = cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA)
    means[-1] *= patch / (height % patch or patch)
    means[:, -1] *= patch / (width % patch or patch)
    return means


def patch_side(patch: int) -> int:
    side = DescriptorSettings(patch=patch).patch
    if side is None:
        raise SettingError("patch must be a number of pixels")
    return side


def filterbank_descriptors(image: np.ndarray, patch: int = 6) -> np.ndarray:
    """The paper's descriptors, (rows, columns, 17) float32, of an (H, W, 3) RGB image in [0, 1].

    In order: Gaussians of L, a and b at sigma 1, 2 and 4; Laplacians of L at 1, 2, 4 and 8;
    x and y derivatives of L at 2 and 4.
    """
    image, patch = as_image(image), patch_side(patch)
    planes = np.ascontiguousarray(to_lab(image).transpose(2, 0, 1))
    down, across = (_pooled_filters(length, patch) for length in image.shape[:2])
    shape = *(-(-length // patch) for length in image.shape[:2]), len(_RESPONSES)
    responses = np.zeros(shape, np.float32)
    _add_terms(planes, _TERMS, down, across, responses)
    return responses


@lru_cache(maxsize=256)
def _pooled_filters(length: int, patch: int) -> SparseRows:
    """Filtering along one axis and then taking patch means, as stacked sparse matrices.

    Only one value a patch is ever computed, instead of one a pixel.
    """
    places, weights, cells = [], [], np.arange(length) // patch
    rows = cells[-1] + 1
    for number, (sigma, order) in enumerate(_FILTERS):
        taps = gaussian_taps(sigma, order)
        mirrored = np.pad(np.arange(length), len(taps) // 2, "symmetric")
        sources = np.lib.stride_tricks.sliding_window_view(mirrored, len(taps))
        weights.append((taps / np.bincount(cells)[cells, None]).ravel())
        places.append(((number * rows + cells[:, None]) * length + sources).ravel())
    # SciPy would add these up too, but takes as long to load as fifty images take to describe.
    entries, which = np.unique(np.concatenate(places), return_inverse=True)
    starts = entries.searchsorted(np.arange(len(_FILTERS) * rows + 1) * length)
    sums = np.bincount(which, np.concatenate(weights)).astype(np.float32)
    return sums, (entries % length).astype(np.int32), starts.astype(np.int32)


@kernel
def _add_terms(
    planes: np.ndarray, terms: np.ndarray, down: SparseRows, across: SparseRows, sums: np.ndarray
) -> None:
    rows, columns = sums.shape[:2]
    for response, channel, vertical, horizontal in terms:
        half = _transposed_product(down, vertical * rows, rows, planes[channel])
        term = _transposed_product(across, horizontal * columns, columns, half)
        for y in range(rows):
            for x in range(columns):
                sums[y, x, response] += term[y, x]


@kernel
def _transposed_product(matrix: SparseRows, first: int, rows: int, plane: np.ndarray) -> np.ndarray:
    weights, sources, starts = matrix
    result, line = np.empty((plane.shape[1], rows), np.float32), np.empty_like(plane[0])
    for row in range(rows):
        line[:] = 0
        for entry in range(starts[first + row], starts[first + row + 1]):
            weight, source = weights[entry], np.uint32(sources[entry])
            for x in range(len(line)):
                line[x] += weight * plane[source, x]
        for x in range(len(line)):
            result[x, row] = line[x]
    return result
