"""An image's samples, and the small steps that every reader of them shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import BadImageError, TmsegError
from tmseg.core.settings.images import MAX_PIXELS

_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
# For each EXIF orientation: whether to mirror, and then the quarter turns anticlockwise.
TURNS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}


class Pixels(NamedTuple):
    """An image's values, as its file has them."""

    samples: np.ndarray  # (H, W, bands), without alpha
    scale: float  # The largest value of the samples' type, or 1 for floats.
    opacity: np.ndarray | None = None  # (H, W) uint8; 0 only where nothing at all is seen.

    @property
    def is_empty(self) -> bool:
        """Whether every pixel is transparent or missing."""
        return self.opacity is not None and not self.opacity.any()


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises into an error that names the file."""
    try:
        yield
    except (TmsegError, MemoryError):
        raise
    except Exception as error:  # Decoders raise many types on damaged input.
        reason = getattr(error, "strerror", None) or error
        raise BadImageError(f"{name}: cannot read the image: {reason}") from error


def check_pixel_count(count: int, most: int = MAX_PIXELS) -> None:
    """Refuse an image that is empty, or has over `most` pixels."""
    if not 0 < count <= most:
        raise ValueError(f"over the limit of {most:,} pixels" if count else "it is empty")


def is_tiff(start: bytes) -> bool:
    """Whether a file that starts with these bytes is a TIFF or BigTIFF."""
    return start.startswith(_TIFF_STARTS)


def upright(array: np.ndarray, orientation: int, rows_axis: int = 0) -> np.ndarray:
    """The array turned and mirrored as an EXIF or TIFF orientation asks."""
    mirrored, turns = TURNS.get(orientation, (0, 0))
    array = np.flip(array, rows_axis + 1) if mirrored else array
    return np.rot90(array, turns, (rows_axis, rows_axis + 1))


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """The height and width after `upright`."""
    return size[::-1] if TURNS.get(orientation, (0, 0))[1] % 2 else size


def full_scale(dtype: np.dtype) -> float:
    """The value that means white: the type's largest, or 1 for floats."""
    return 1.0 if dtype.kind in "bf" else float(np.iinfo(dtype).max)


def opaque_value(alpha: np.ndarray, scale: float) -> float:
    """The alpha that means opaque. Deeper types often keep 8 bits' 255, as drone mosaics do."""
    most = alpha.max()
    return 255 if most == 255 or (alpha.itemsize > 2 and 1 < most < 255) else scale


def opacity_of(alpha: np.ndarray, scale: float) -> np.ndarray | None:
    """An alpha band as uint8, or None if it is opaque everywhere."""
    if alpha.dtype != np.uint8 or scale != 255:
        share = np.nan_to_num(alpha / np.float32(opaque_value(alpha, scale))).clip(0, 1)
        alpha = np.ceil(share * 255 - 1e-3).astype(np.uint8)
    return None if alpha.min() == 255 else alpha


def is_plain_alpha(band: np.ndarray, scale: float) -> bool:
    """Whether most of what the band shows is exactly opaque, as no measured band is.

    tifffile and GDAL call any fourth band alpha unasked, and an array says nothing at all.
    """
    opaque = np.count_nonzero(band == opaque_value(band, scale))
    return bool(2 * opaque > np.count_nonzero(band))
