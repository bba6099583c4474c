"""A label or boundary map as its file or array has it, before its values are given a meaning."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tmseg.core.errors import DataError
from tmseg.core.records import VOID
from tmseg.io.images.pixels import check_pixel_count, decode, is_tiff, read_pixels, reading
from tmseg.io.masks import berkeley
from tmseg.io.masks.class_lists import MAX_ID
from tmseg.io.output.png_mark import mark_of

WHITE = 0x010101  # Times a grey value, its colour.
_LOSSY = "is lossy and alters labels at every edge; use PNG, TIFF or BMP"


class Form(Enum):
    GREY = auto()
    PALETTE = auto()
    COLOUR = auto()
    FRACTIONS = auto()


class NamedArray(NamedTuple):
    """An array that stands in for a file."""

    name: str
    array: np.ndarray


MapFile = Path | NamedArray


@dataclass(frozen=True)
class StoredMap:
    """Grey values, palette indices or colours as 0xRRGGBB: int32, and VOID where transparent."""

    name: str
    form: Form
    values: np.ndarray
    is_deep: bool = False  # Whether a grey value has more than 8 bits.
    palette: np.ndarray | None = None  # Each index's colour.
    mark: dict[str, Any] = field(default_factory=dict)  # tmseg's own text chunk.

    def colours(self) -> np.ndarray:
        if self.form is Form.COLOUR:
            return self.values
        shown = self.values * WHITE if self.palette is None else self.palette[self.values]
        return np.where(self.values == VOID, VOID, shown)

    def grey(self) -> np.ndarray | None:
        """The grey values that a viewer shows, or None for a map in colour."""
        if self.palette is None:
            return None if self.form is Form.COLOUR else self.values
        return _greys(self.colours())


def _greys(colours: np.ndarray) -> np.ndarray | None:
    greys = np.where(colours == VOID, VOID, colours & 255)
    return greys if ((greys * WHITE == colours) | (colours == VOID)).all() else None


def name_of(file: MapFile) -> str:
    return file.name if isinstance(file, NamedArray) else str(file)


def content_of(file: MapFile) -> bytes | np.ndarray:
    if isinstance(file, NamedArray):
        return file.array
    if file.exists() and not file.is_file():
        raise DataError(f"{file}: it is not an ordinary file")
    return file.read_bytes()


def fetch_map(file: MapFile) -> Callable[[], StoredMap | None]:
    """Read the file; the picklable result decodes it."""
    return partial(stored_map, name_of(file), content_of(file))


def stored_map(name: str, content: bytes | np.ndarray) -> StoredMap | None:
    """None for the Berkeley formats, which say themselves what they hold."""
    if isinstance(content, np.ndarray):
        return _of_array(name, content)
    extension = Path(name).suffix.lower()
    if extension == ".seg":
        return None
    if extension == ".mat":
        array = berkeley.read_mat_map(content, name)
        return None if array is None else _of_array(name, array)
    if extension == ".npy":
        with reading(name):
            array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
        return _of_array(name, array)
    return _of_tiff(name, content) if is_tiff(content) else _of_picture(name, content)


def _of_picture(name: str, data: bytes) -> StoredMap:
    picture = decode(data, name)
    mark = mark_of(picture, name)
    if mark.get("kind") == "picture":
        raise DataError(f"{name}: this is a picture for viewing, not a label or boundary map")
    if picture.format in ("JPEG", "MPO", "AVIF"):
        raise DataError(f"{name}: {'AVIF' if picture.format == 'AVIF' else 'JPEG'} {_LOSSY}")
    if picture.format == "WEBP" and b"VP8 " in _riff_chunks(data):
        raise DataError(f"{name}: this WebP {_LOSSY}")
    bits = data[24] if picture.format == "PNG" else 1 if picture.mode == "1" else 8
    if picture.mode == "P":
        stored = _of_palette(name, picture)
    elif bits < 8:
        stored = _of_few_greys(name, picture, bits)
    elif picture.mode == "I":
        stored = _of_samples(name, np.atleast_3d(np.asarray(picture)))
    else:
        pixels = read_pixels(data, name) if bits == 16 else None
        stored = _of_samples(name, *(_planes(picture) if pixels is None else pixels[::2]))
    return replace(stored, mark=mark if mark.get("kind") in ("labels", "boundaries") else {})


def _riff_chunks(data: bytes) -> list[bytes]:
    names, position = [], 12
    while position < len(data):
        names.append(data[position : position + 4])
        size = int.from_bytes(data[position + 4 : position + 8], "little")
        position += 8 + size + size % 2
    return names


def _planes(picture: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    if picture.mode[0] in "IF":
        return np.atleast_3d(np.asarray(picture)), None
    mode = "L" if picture.mode[0] == "L" else "RGB"
    if not picture.has_transparency_data:
        return np.atleast_3d(np.asarray(picture.convert(mode))), None
    samples = np.asarray(picture.convert(mode + "A"))
    return samples[..., :-1], samples[..., -1]


def _of_palette(name: str, picture: Image.Image) -> StoredMap:
    indices = np.array(picture, np.int32)
    if picture.has_transparency_data:
        indices[np.asarray(picture.convert("RGBA").getchannel("A")) == 0] = VOID
    table = np.zeros((256, 3), np.uint8)
    entries = np.reshape(picture.getpalette() or [], (-1, 3))
    table[: len(entries)] = entries
    return StoredMap(name, Form.PALETTE, indices, palette=colour_codes(table))


def _of_few_greys(name: str, picture: Image.Image, bits: int) -> StoredMap:
    """Pillow stretches 1, 2 and 4 bits over 8. The stored numbers are indices into those greys."""
    step = 255 // (2**bits - 1)
    indices = np.array(picture.convert("L"), np.int32) // step
    if (clear := picture.info.get("transparency")) is not None:
        indices[indices == (clear if clear < 2**bits else clear // step)] = VOID
    greys = np.arange(2**bits, dtype=np.int32) * step
    return StoredMap(name, Form.PALETTE, indices, palette=greys * WHITE)


def _of_tiff(name: str, data: bytes) -> StoredMap:
    from tmseg.io.images.tiff import read_tiff_map

    with reading(name):
        pixels, table, is_lossy = read_tiff_map(io.BytesIO(data))
    if is_lossy:
        raise DataError(f"{name}: this TIFF's compression {_LOSSY}")
    stored = _of_samples(name, pixels.samples, pixels.opacity)
    if table is None:
        return stored
    return StoredMap(name, Form.PALETTE, stored.values, palette=colour_codes(table))


def _of_array(name: str, array: np.ndarray) -> StoredMap:
    # Networks give batches and channels of length one.
    while array.ndim > 2 and (array.shape[-1] == 1 or len(array) == 1):
        array = array[..., 0] if array.shape[-1] == 1 else array[0]
    is_colour = array.ndim == 3 and array.shape[2] in (3, 4)
    if array.dtype.kind not in "biuf" or not (array.ndim == 2 or is_colour):
        raise DataError(
            f"{name}: a map must be numbers of shape (H, W), or colours of shape (H, W, 3), "
            f"not {array.dtype} of shape {array.shape}"
        )
    with reading(name):
        check_pixel_count(array.shape[0] * array.shape[1])
    samples = np.atleast_3d(array)
    return _of_samples(name, samples[..., :3], samples[..., 3] if samples.shape[2] == 4 else None)


def _of_samples(name: str, samples: np.ndarray, opacity: np.ndarray | None = None) -> StoredMap:
    if samples.shape[2] not in (1, 3):
        raise DataError(f"{name}: a map must have one band or three, not {samples.shape[2]}")
    if samples.dtype == bool and samples.shape[2] == 1 and opacity is None:
        black_and_white = np.array([0, 255 * WHITE], np.int32)
        return StoredMap(
            name, Form.PALETTE, samples[..., 0].astype(np.int32), palette=black_and_white
        )
    is_deep, hidden = samples.itemsize > 1, None if opacity is None else opacity == 0
    if samples.dtype.kind == "f":
        unknown = np.isnan(samples).any(axis=2)
        hidden = unknown if hidden is None else hidden | unknown
    seen = samples if hidden is None else np.where(hidden[..., None], 0, samples)
    is_grey = samples.shape[2] == 1 or bool((seen[..., 1:] == seen[..., :1]).all())
    if seen.dtype.kind == "f" and not np.array_equal(seen, np.rint(seen)):
        if not is_grey:
            raise DataError(f"{name}: colours must be whole numbers from 0 to 255")
        return StoredMap(name, Form.FRACTIONS, samples[..., 0].astype(np.float32))
    if not (float(seen.min()) >= -MAX_ID and float(seen.max()) <= MAX_ID):
        raise DataError(f"{name}: label ids must lie from 0 to {MAX_ID:,}")
    values = seen[..., 0].astype(np.int32) if is_grey else colour_codes(_8_bit(seen, name))
    if hidden is not None:
        values[hidden] = VOID
    return StoredMap(name, Form.GREY if is_grey else Form.COLOUR, values, is_deep and is_grey)


def _8_bit(colours: np.ndarray, name: str) -> np.ndarray:
    if colours.min() >= 0 and colours.max() <= 255:
        return colours
    if colours.dtype != np.uint16 or ((colours % 257).any() and (colours % 256).any()):
        raise DataError(f"{name}: its colours do not fit 8 bits; save it as 8-bit RGB or as ids")
    return colours >> 8


def colour_codes(rgb: np.ndarray) -> np.ndarray:
    """Colours along the last axis as 0xRRGGBB."""
    codes = rgb[..., 0].astype(np.int32)
    for channel in (1, 2):
        codes <<= 8
        codes |= rgb[..., channel].astype(np.uint8)
    return codes
