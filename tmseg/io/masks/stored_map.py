"""A label or boundary map as its file or array has it, before its values are given a meaning."""

import io
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL.Image import Image as Picture
from PIL.Image import fromarray

from tmseg.core.errors import DataError
from tmseg.core.header import Kind
from tmseg.core.raster import Window
from tmseg.core.records import VOID
from tmseg.io.images.image import Image
from tmseg.io.images.opening import open_image
from tmseg.io.images.pictures import decode
from tmseg.io.images.pixels import is_tiff, reading
from tmseg.io.masks import berkeley
from tmseg.io.masks.class_lists import MAX_ID
from tmseg.io.output.png_mark import mark_of

MAP_KINDS = Kind.LABELS, Kind.BOUNDARIES
WHITE = 0x010101  # Times a grey value, its colour.
FOR_IMAGES = "To find objects in images, use tmseg segment --objects"
_LOSSY = f"is lossy and alters labels at every edge; use PNG, TIFF or BMP. {FOR_IMAGES}"


class Form(Enum):
    GREY = auto()
    PALETTE = auto()
    COLOUR = auto()
    FRACTIONS = auto()


class Tally(NamedTuple):
    """Distinct values in rising order, and the pixels of each."""

    values: np.ndarray = np.empty(0, np.int64)
    counts: np.ndarray = np.empty(0, np.int64)

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray) -> "Tally":
        distinct, positions = np.unique(values.astype(np.int64), return_inverse=True)
        return cls(distinct, np.bincount(positions, counts, len(distinct)).astype(np.int64))

    @classmethod
    def of_map(cls, pixels: np.ndarray) -> "Tally":
        """Void is left out."""
        values, lengths = runs_of(pixels)
        return cls.of(values[values != VOID], lengths[values != VOID])

    def where(self, kept: np.ndarray) -> "Tally":
        return Tally(self.values[kept], self.counts[kept])

    def joined(self, other: "Tally") -> "Tally":
        return Tally.of(*map(np.concatenate, zip(self, other)))


def runs_of(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and length of each run of equal pixels, of which a mask has few."""
    flat = pixels.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    return flat[starts], np.diff(starts, append=flat.size)


@dataclass(frozen=True)
class StoredMap:
    """Grey values, palette indices or colours as 0xRRGGBB: int32, and VOID where transparent."""

    name: str
    form: Form
    values: np.ndarray
    is_deep: bool = False  # Whether a grey value has more than 8 bits.
    is_signed: bool = False
    palette: np.ndarray | None = None  # Each index's colour.
    mark: dict[str, Any] = field(default_factory=dict)  # What tmseg wrote about its own file.
    plane_number: int = 0

    def colours(self) -> np.ndarray:
        if self.form is Form.COLOUR:
            return self.values
        shown = self.values * WHITE if self.palette is None else self.palette[self.values]
        return np.where(self.values == VOID, VOID, shown)

    def grey(self) -> np.ndarray | None:
        """The grey values that a viewer shows, or None for a map in colour."""
        if self.palette is None:
            return None if self.form is Form.COLOUR else self.values
        colours = self.colours()
        greys = np.where(colours == VOID, VOID, colours & 255)
        return greys if ((greys * WHITE == colours) | (colours == VOID)).all() else None


def stored_map(name: str, content: bytes | np.ndarray | Picture) -> StoredMap | None:
    """None for the Berkeley formats, which say themselves what they hold."""
    if isinstance(content, np.ndarray):
        return _of_array(name, content)
    if isinstance(content, Picture):
        return _of_picture(name, content)
    extension = Path(name).suffix.lower()
    if extension == ".seg":
        return None
    if extension == ".mat":
        array = berkeley.read_mat_map(content, name)
        return None if array is None else _of_array(name, array)
    if extension == ".npy":
        return _of_array(name, load_npy(name, content))
    if is_tiff(content):
        return stored_image(name, open_image(content, name, as_map=True))
    return _of_picture(name, decode(content, name), content)


def load_npy(name: str, data: bytes) -> np.ndarray:
    with reading(name):
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def _of_picture(name: str, picture: Picture, data: bytes = b"") -> StoredMap:
    mark = mark_of(picture, name)
    if mark.get("kind") == "picture":
        raise DataError(f"{name}: this is a picture for viewing, not a label or boundary map")
    is_lossy_webp = picture.format == "WEBP" and data and b"VP8L" not in data
    if picture.format in ("JPEG", "MPO", "AVIF") or is_lossy_webp:
        raise DataError(f"{name}: this {picture.format} {_LOSSY}")
    bits = data[24] if data and picture.format == "PNG" else 1 if picture.mode == "1" else 8
    if picture.mode == "P":
        stored = _of_palette(name, picture)
    elif bits < 8:
        stored = _of_few_greys(name, picture, bits)
    else:
        if data:
            picture.getexif().clear()  # It has been turned upright once.
        stored = stored_image(name, open_image(data if bits == 16 else picture, name))
    return replace(stored, mark=mark if mark.get("kind") in MAP_KINDS else {})


def _of_palette(name: str, picture: Picture) -> StoredMap:
    indices = np.array(picture, np.int32)
    if picture.has_transparency_data:
        indices[np.asarray(picture.convert("RGBA").getchannel("A")) == 0] = VOID
    table = np.zeros((256, 3), np.uint8)
    entries = np.reshape(picture.getpalette() or [], (-1, 3))
    table[: len(entries)] = entries
    return StoredMap(name, Form.PALETTE, indices, palette=colour_codes(table))


def _of_few_greys(name: str, picture: Picture, bits: int) -> StoredMap:
    """Pillow stretches 1, 2 and 4 bits over 8. The stored numbers are indices into those greys."""
    step = 255 // (2**bits - 1)
    indices = np.array(picture.convert("L"), np.int32) // step
    if (clear := picture.info.get("transparency")) is not None:
        indices[indices == (clear if clear < 2**bits else clear // step)] = VOID
    greys = np.arange(2**bits, dtype=np.int32) * step
    return StoredMap(name, Form.PALETTE, indices, palette=greys * WHITE)


def stored_image(name: str, image: Image, window: Window | None = None) -> StoredMap:
    if image.lossy:
        raise DataError(f"{name}: this TIFF's compression {_LOSSY}")
    if image.mark and (kind := image.mark.get("kind")) not in MAP_KINDS:
        raise DataError(f"{name}: its tmseg mark says {kind!r}, not labels or boundaries")
    pixels = image.read(window)
    stored = _of_samples(name, pixels.samples, pixels.opacity)
    # ImageJ's and GDAL's tables only colour the values for viewing, as tmseg's own do.
    if image.palette is not None and not (image.lookup_table or image.mark):
        stored = StoredMap(name, Form.PALETTE, stored.values, palette=colour_codes(image.palette))
    return replace(stored, mark=image.mark, plane_number=image.plane.number if image.plane else 0)


def _of_array(name: str, array: np.ndarray) -> StoredMap:
    # Networks give batches and channels of length one.
    while array.ndim > 2 and (array.shape[-1] == 1 or len(array) == 1):
        array = array[..., 0] if array.shape[-1] == 1 else array[0]
    if array.dtype == bool and array.ndim == 2 and array.size:
        return _of_few_greys(name, fromarray(array), 1)
    return stored_image(name, open_image(array, name))


def _of_samples(name: str, samples: np.ndarray, opacity: np.ndarray | None) -> StoredMap:
    if samples.shape[2] not in (1, 3):
        raise DataError(f"{name}: a map must have one band or three, not {samples.shape[2]}")
    is_deep, hidden = samples.itemsize > 1, None if opacity is None else opacity == 0
    seen = samples if hidden is None else np.where(hidden[..., None], 0, samples)
    is_grey = all(np.array_equal(seen[..., 0], band) for band in np.moveaxis(seen, 2, 0)[1:])
    if seen.dtype.kind == "f" and not np.array_equal(seen, np.rint(seen)):
        if not is_grey:
            raise DataError(f"{name}: colours must be whole numbers from 0 to 255")
        return StoredMap(name, Form.FRACTIONS, samples[..., 0].astype(np.float32))
    if not (float(seen.min()) >= -MAX_ID and float(seen.max()) <= MAX_ID):
        raise DataError(f"{name}: label ids must lie from 0 to {MAX_ID:,}")
    values = seen[..., 0].astype(np.int32) if is_grey else colour_codes(_8_bit(seen, name))
    if hidden is not None:
        values[hidden] = VOID
    form = Form.GREY if is_grey else Form.COLOUR
    return StoredMap(name, form, values, is_deep and is_grey, samples.dtype.kind == "i")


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
