"""Reading label and boundary maps from PNGs."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from tmseg.errors import DataError
from tmseg.header import Kind
from tmseg.io.pixels import decode
from tmseg.io.png_mark import mark_of, marked_record
from tmseg.records import FULL_STRENGTH, VOID, Record


@dataclass(frozen=True)
class MapOptions:
    """What tmseg's own text chunk would say, for PNGs from other tools."""

    kind: str | None = None
    patch: int = 1
    void: int | None = None
    shared_ids: bool = False


def decode_map(data: bytes, name: str) -> Image.Image:
    picture = decode(data, name)
    if picture.format in ("JPEG", "MPO"):
        raise DataError(f"{name}: JPEG is lossy and alters labels at every edge; use PNG or BMP")
    if picture.mode == "F":
        raise DataError(f"{name}: holds fractions; a map must be an 8- or 16-bit image")
    if mark_of(picture, name).get("kind") == "picture":
        raise DataError(f"{name}: this is a picture for viewing, not a label or boundary map")
    return picture


def colour_codes(picture: Image.Image) -> np.ndarray:
    """Each pixel's colour as 0xRRGGBB."""
    rgb = np.asarray(picture.convert("RGB"), np.int32)
    return rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]


def grey_values(picture: Image.Image) -> tuple[np.ndarray, int] | None:
    """The grey values and their full scale, or None for a picture in colour."""
    if picture.mode.startswith("I"):
        return np.asarray(picture, np.int32), FULL_STRENGTH
    if picture.mode in ("1", "L", "LA"):
        return np.asarray(picture.convert("L"), np.int32), 255
    codes = colour_codes(picture)
    return (codes & 255, 255) if np.array_equal(codes, (codes & 255) * 0x010101) else None


def labels_of(picture: Image.Image, name: str, void: int | None) -> np.ndarray:
    """Ids as stored: palette indices, grey values, or else colours. Transparency is void."""
    mark = mark_of(picture, name)
    if picture.mode in ("P", "1"):
        labels = np.array(picture).astype(np.int32)
    elif mark and picture.mode == "RGB":
        labels = colour_codes(picture)
    else:
        grey = grey_values(picture)
        labels = colour_codes(picture) if grey is None else np.array(grey[0])
    if labels.min() < 0 or labels.max() >= 2**24:
        raise DataError(f"{name}: label ids must lie from 0 to {2**24 - 1:,}")
    if (code := mark.get("void", void)) is not None:
        labels[labels == code] = VOID
    if picture.mode in ("RGBA", "LA"):
        labels[np.asarray(picture.getchannel("A")) == 0] = VOID
    return labels


def strength_of(picture: Image.Image, name: str) -> np.ndarray:
    grey = grey_values(picture)
    if grey is None or grey[0].min() < 0 or grey[0].max() > FULL_STRENGTH:
        raise DataError(f"{name}: a boundary map must be 8- or 16-bit grey; this looks like labels")
    return (grey[0] * (FULL_STRENGTH // grey[1])).astype(np.uint16)


def map_record(key: str, data: bytes, name: str, kind: Kind, options: MapOptions) -> Record:
    """A PNG as a record, back on the grid that it was expanded from."""
    picture = decode_map(data, name)
    mark = mark_of(picture, name)
    if mark.get("kind", kind) != kind:
        raise DataError(f"{name} holds {mark['kind']}, but {kind} are being read")
    pixels = (
        labels_of(picture, name, options.void) if kind == "labels" else strength_of(picture, name)
    )
    return marked_record(key, Kind(kind), pixels, mark, name, options.patch)
