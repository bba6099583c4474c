"""Label, object and boundary maps as PNGs that are both viewable and exact."""

import colorsys
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList, Header, Kind
from tmseg.core.records import VOID, Record
from tmseg.io.output.map_codes import ObjectClasses, map_mark
from tmseg.io.output.png_mark import encode

_FIRST_COLOURS = "e6194b 3cb44b 4363d8 ffe119 911eb4 f58231 42d4f4 f032e6 bfef45 9a6324 469990"

MOST_PNG_OBJECTS = 2**16 - 2  # Of the 16 bits' values, one is the ground and one is void.


@cache
def palette(classes: ClassList | None = None) -> np.ndarray:
    """256 RGB colours: the classes' own where they have one, and black for void, the last."""
    first = [tuple(bytes.fromhex(code)) for code in _FIRST_COLOURS.split()]
    rest = [
        colorsys.hsv_to_rgb(i * 0.618034 % 1, (0.35, 0.9, 0.65)[i % 3], (255, 150, 205)[i // 3 % 3])
        for i in range(255 - len(first))
    ]
    colours = np.array([*first, *rest, (0, 0, 0)]).astype(np.uint8)
    for each in classes or ():
        if each.colour is not None and 0 <= each.id < 255:
            colours[each.id] = each.colour
    # A class may be black too, and tools that go by colour must still tell it from void.
    if not colours[:255].any(axis=1).all():
        colours[255] = 224, 224, 192
    return colours


def encode_record(header: Header, record: Record, made: dict[str, Any] | None = None) -> bytes:
    """A record's labels, objects or boundary strengths, at the image's full size."""
    geometry, mark = record.geometry, map_mark(header, record, made)
    if header.kind == Kind.BOUNDARIES:
        return encode(Image.fromarray(geometry.expand(np.asarray(record.arrays["strength"]))), mark)
    codes = np.asarray(record.arrays["labels"])
    if has_objects := "objects" in record.arrays:
        classes = ObjectClasses()
        codes = classes.codes(codes, record.arrays["objects"])
        mark = classes.marked(mark)
    highest = int(codes.max())
    if highest < 255 and not has_objects:
        picture = Image.fromarray(geometry.expand(codes.astype(np.uint8)))  # -1 wraps to 255.
        picture.putpalette(palette(header.classes).tobytes())
        return encode(picture, mark | {"void": 255})
    if has_objects and highest > MOST_PNG_OBJECTS:
        raise DataError(f"{record.key}: a PNG numbers at most 65,534 objects; write a .tif")
    void = _unused_code(codes, 2**16 if highest < 2**16 else 2**24)
    if void is None and codes.min() == VOID:
        void = highest = 2**16
    codes = codes if void is None else np.where(codes == VOID, void, codes)
    if highest < 2**16:
        picture = Image.fromarray(geometry.expand(codes.astype(np.uint16)))
    else:
        channels = (codes[..., None] >> np.array([16, 8, 0], np.int32)).astype(np.uint8)
        picture = Image.fromarray(geometry.expand(channels))
    return encode(picture, mark | {"void": void})


def _unused_code(labels: np.ndarray, codes: int) -> int | None:
    if labels.max() < codes - 1:
        return codes - 1
    used = set(np.unique(labels).tolist())
    return next((code for code in range(codes - 1, -1, -1) if code not in used), None)
