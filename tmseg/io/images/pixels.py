"""Picture files and arrays to their samples, upright and at full precision."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

import numpy as np
from PIL import Image

from tmseg.core.errors import BadImageError, DataError
from tmseg.core.settings.images import MAX_PIXELS

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000")
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_ORIENTATION_TAG = 274
# For each EXIF orientation: whether to mirror, and then the quarter turns anticlockwise.
_TURNS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}
SEVERAL_FRAMES = "it holds several frames; save each as a file of its own"


class Pixels(NamedTuple):
    """An image as its file has it."""

    samples: np.ndarray  # (H, W, bands), without alpha
    scale: float  # The largest value of the samples' type, or 1 for floats.
    opacity: np.ndarray | None = None  # (H, W) uint8; 0 only where nothing at all is seen.


class Outline(NamedTuple):
    """What a file's header tells."""

    bands: int
    deep: bool  # Whether a sample has more than 8 bits.


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises into an error that names the file."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise BadImageError(f"{name}: over Pillow's limit, Image.MAX_IMAGE_PIXELS") from error
    except Image.UnidentifiedImageError as error:
        raise BadImageError(
            f"{name}: damaged, or not in a format that tmseg reads (PNG, JPEG, BMP, TIFF, WebP)"
        ) from error
    except (BadImageError, MemoryError):
        raise
    except Exception as error:  # Decoders raise many types on damaged input.
        reason = getattr(error, "strerror", None) or error
        raise BadImageError(f"{name}: cannot read the image: {reason}") from error


def check_pixel_count(count: int) -> None:
    if not 0 < count <= MAX_PIXELS:
        raise ValueError(f"over the limit of {MAX_PIXELS:,} pixels" if count else "it is empty")


def is_tiff(start: bytes) -> bool:
    return start.startswith(_TIFF_STARTS)


def _open(file: IO[bytes]) -> Image.Image:
    picture = Image.open(file, formats=_FORMATS)
    check_pixel_count(picture.width * picture.height)
    # A camera's MPO is a JPEG with previews appended.
    if picture.format != "MPO" and getattr(picture, "is_animated", False):
        raise ValueError(SEVERAL_FRAMES)
    return picture


def _is_deep_png(picture: Image.Image, start: bytes) -> bool:
    return picture.format == "PNG" and start[24] == 16


def read_outline(file: IO[bytes], name: str, pages_are_bands: bool = False) -> Outline:
    """Check a file's header, without decoding it."""
    with reading(name):
        start = file.read(32)
        file.seek(0)
        if is_tiff(start):
            from tmseg.io.images.tiff import tiff_outline

            return tiff_outline(file, pages_are_bands)
        picture = _open(file)
        deep = picture.mode[0] in "IF" or _is_deep_png(picture, start)
        return Outline(1 if picture.mode[0] in "1LIF" else 3, deep)


def upright(array: np.ndarray, orientation: object) -> np.ndarray:
    mirrored, turns = _TURNS.get(orientation, (0, 0)) if isinstance(orientation, int) else (0, 0)
    return np.rot90(array[:, ::-1] if mirrored else array, turns)


def orientation_of(picture: Image.Image) -> object:
    with suppress(Exception):  # Viewers, too, show a picture with damaged EXIF data as stored.
        return picture.getexif().get(_ORIENTATION_TAG)
    return None


def decode(data: bytes, name: str) -> Image.Image:
    """The whole picture as Pillow reads it, upright."""
    with reading(name):
        picture = _open(io.BytesIO(data))
        picture.load()
    orientation, kind = orientation_of(picture), picture.format
    if isinstance(orientation, int) and orientation in _TURNS:
        mirrored, turns = _TURNS[orientation]
        if mirrored:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        picture = picture.rotate(90 * turns, expand=True)
        picture.format = kind
    return picture


def read_pixels(data: bytes, name: str, pages_are_bands: bool = False) -> Pixels:
    """A file's samples. Palettes and CMYK become RGB."""
    with reading(name):
        if is_tiff(data):
            from tmseg.io.images.tiff import read_tiff

            return read_tiff(io.BytesIO(data), pages_are_bands)
        picture = _open(io.BytesIO(data))
        picture.load()
        orientation = orientation_of(picture)
        if _is_deep_png(picture, data):
            from imagecodecs import png_decode  # Pillow keeps only 8 bits of colour.

            samples = png_decode(data)
        elif picture.mode[0] in "IF":
            samples = np.asarray(picture, np.float32 if picture.mode == "F" else np.uint16)
        else:
            mode = ("L" if picture.mode[0] in "1L" else "RGB") + "A" * picture.has_transparency_data
            samples = np.asarray(picture if picture.mode == mode else picture.convert(mode))
        return _with_alpha_last(upright(samples, orientation))


def array_pixels(array: np.ndarray, name: str, bands_named: bool = False) -> Pixels:
    """A grey, RGB or RGBA array; with `bands_named`, one of any bands, none of them alpha."""
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or not array.size:
        raise DataError(
            f"{name}: an image must be numbers of shape (H, W) or (H, W, bands), "
            f"not {array.dtype} of shape {array.shape}"
        )
    if array.ndim == 3 and array.shape[2] > 4 and not bands_named:
        raise DataError(
            f"{name}: an image of shape {array.shape} has {array.shape[2]} bands; "
            "put the bands last, or choose some with --bands"
        )
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise DataError(f"{name}: over the limit of {MAX_PIXELS:,} pixels")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise DataError(f"{name}: an image must not hold NaN or infinity")
    array = array * np.uint8(255) if array.dtype == bool else array
    if bands_named:
        return Pixels(np.atleast_3d(array), full_scale(array.dtype))
    return _with_alpha_last(array)


def full_scale(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind in "bf" else float(np.iinfo(dtype).max)


def opacity_of(alpha: np.ndarray, scale: float) -> np.ndarray | None:
    if alpha.dtype != np.uint8 or scale != 255:
        # Arrays of floats and wide integers often hold 8-bit values.
        scale = 255 if 1 < alpha.max() <= 255 and alpha.itemsize > 2 else scale
        alpha = np.ceil(np.clip(alpha / np.float32(scale), 0, 1) * 255 - 1e-3).astype(np.uint8)
    return None if alpha.min() == 255 else alpha


def _with_alpha_last(array: np.ndarray) -> Pixels:
    samples, scale = np.atleast_3d(array), full_scale(array.dtype)
    if samples.shape[2] in (2, 4):
        return Pixels(samples[..., :-1], scale, opacity_of(samples[..., -1], scale))
    return Pixels(samples, scale)
