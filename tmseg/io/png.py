"""Label and boundary maps as PNGs that are both viewable and exact."""

import colorsys
import io
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from tmseg.errors import DataError
from tmseg.io import schema
from tmseg.io.artifact import FORMAT_VERSION
from tmseg.io.images import decode
from tmseg.records import FULL_STRENGTH, VOID, Geometry, Header, Record

CHUNK = "tmseg"
_FIRST_COLOURS = "e6194b 3cb44b 4363d8 ffe119 911eb4 f58231 42d4f4 f032e6 bfef45 9a6324 469990"


@dataclass(frozen=True)
class MapOptions:
    """What tmseg's own text chunk would say, for PNGs from other tools."""

    kind: str | None = None
    patch: int = 1
    void: int | None = None
    shared_ids: bool = False


@cache
def palette() -> np.ndarray:
    """256 distinct RGB colours; the last, black, is void's."""
    first = [tuple(bytes.fromhex(code)) for code in _FIRST_COLOURS.split()]
    rest = [
        colorsys.hsv_to_rgb(i * 0.618034 % 1, (0.35, 0.9, 0.65)[i % 3], (255, 150, 205)[i // 3 % 3])
        for i in range(255 - len(first))
    ]
    return np.array([*first, *rest, (0, 0, 0)]).astype(np.uint8)


def encode(picture: Image.Image, mark: dict[str, Any]) -> bytes:
    """A PNG with the text chunk that tells it is tmseg's."""
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text(CHUNK, json.dumps({"version": FORMAT_VERSION} | mark))
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", pnginfo=chunks, compress_level=3)
    return buffer.getvalue()


def encode_record(header: Header, record: Record, in_folder: bool) -> bytes:
    """A record's labels or boundary strengths, at the image's full size."""
    geometry = record.geometry
    mark: dict[str, Any] = geometry.to_json() | {"key": record.key, "in_folder": in_folder}
    if header.kind == "boundaries":
        picture = Image.fromarray(geometry.expand(record.arrays["strength"]))
        return encode(picture, mark | {"kind": "boundaries", "facts": _map_facts(header)})
    labels = record.arrays["labels"]
    highest = int(labels.max())
    void = 255 if highest < 255 else _unused_code(labels, 2**16 if highest < 2**16 else 2**24)
    if void is None and labels.min() == VOID:
        void = highest = 2**16
    codes = labels if void is None else np.where(labels == VOID, void, labels)
    if highest < 255:
        picture = Image.fromarray(geometry.expand(codes.astype(np.uint8)))
        picture.putpalette(palette().tobytes())
    elif highest < 2**16:
        picture = Image.fromarray(geometry.expand(codes.astype(np.uint16)))
    else:
        channels = (codes[..., None] >> np.array([16, 8, 0], np.int32)).astype(np.uint8)
        picture = Image.fromarray(geometry.expand(channels))
    return encode(picture, mark | {"kind": "labels", "void": void, "shared_ids": header.shared_ids})


def _map_facts(header: Header) -> dict[str, Any]:
    return {name: header.facts[name] for name in ("thin",) if name in header.facts}


def _unused_code(labels: np.ndarray, codes: int) -> int | None:
    used = set(np.unique(labels).tolist())
    return next((code for code in range(codes - 1, -1, -1) if code not in used), None)


def mark_of(picture: Image.Image, name: object) -> dict[str, Any]:
    """The text chunk's content; empty for another tool's PNG."""
    try:
        mark = dict(json.loads(picture.info.get(CHUNK, "{}")))
        schema.require(mark.get("version", 1) <= FORMAT_VERSION, "it is from a newer tmseg")
        if mark.get("kind") in ("labels", "boundaries"):
            schema.parse_geometry(mark)
            schema.require(isinstance(mark.get("void"), int | None), "void is not an integer")
            schema.require(isinstance(mark.get("facts", {}), dict), "the facts are not a table")
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(f"{name}: cannot read its tmseg text chunk: {error}") from error
    return mark


def mark_of_file(path: Path) -> dict[str, Any]:
    """The chunk of a file that may be anything; empty unless tmseg wrote it."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return mark_of(picture, path)
    except (OSError, ValueError, Image.DecompressionBombError):
        return {}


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


def map_record(key: str, data: bytes, name: str, kind: str, options: MapOptions) -> Record:
    """A PNG as a record, back on the grid that it was expanded from."""
    picture = decode_map(data, name)
    mark = mark_of(picture, name)
    if mark.get("kind", kind) != kind:
        raise DataError(f"{name} holds {mark['kind']}, but {kind} are being read")
    array = "labels" if kind == "labels" else "strength"
    pixels = (
        labels_of(picture, name, options.void) if kind == "labels" else strength_of(picture, name)
    )
    plain = Geometry.plain(pixels.shape)
    geometry = schema.parse_geometry(mark) if "size" in mark else plain
    if geometry == plain and kind == "labels":
        geometry = Geometry(plain.size, plain.work, options.patch)
    grid = geometry.contract(pixels) if geometry.size == plain.size and geometry != plain else None
    if grid is not None:
        return Record(key, geometry, {array: grid})
    if options.patch > 1 and kind == "labels":
        raise DataError(f"{name}: labels vary inside patches of --patch {options.patch} pixels")
    # Also a PNG of ours that was edited or resized since.
    return Record(key, plain, {array: pixels})
