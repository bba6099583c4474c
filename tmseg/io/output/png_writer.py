"""Label and boundary maps as PNGs that are both viewable and exact."""

import colorsys
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from tmseg.core.header import ClassList, Facts, Header, Kind
from tmseg.core.records import VOID, Record
from tmseg.io.output.png_mark import encode

_FIRST_COLOURS = "e6194b 3cb44b 4363d8 ffe119 911eb4 f58231 42d4f4 f032e6 bfef45 9a6324 469990"
_NOTES_KEPT = ("confidence", "flat", "image")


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
    """A record's labels or boundary strengths, at the image's full size.

    `made` tells a later run into the same folder how the result came about.
    """
    geometry = record.geometry
    mark: dict[str, Any] = record.cells.to_json() | {"key": record.key, "in_folder": bool(made)}
    mark["notes"] = {name: record.notes[name] for name in _NOTES_KEPT if name in record.notes}
    mark |= {"made": made} if made else {}
    if header.kind == Kind.BOUNDARIES:
        picture = Image.fromarray(geometry.expand(record.arrays["strength"]))
        facts = Facts(thin=header.facts.thin, of_hierarchy=header.facts.of_hierarchy)
        return encode(picture, mark | {"kind": "boundaries", "facts": facts.to_json()})
    labels = record.arrays["labels"]
    highest = int(labels.max())
    void = 255 if highest < 255 else _unused_code(labels, 2**16 if highest < 2**16 else 2**24)
    if void is None and labels.min() == VOID:
        void = highest = 2**16
    if highest < 255:
        picture = Image.fromarray(geometry.expand(labels.astype(np.uint8)))  # -1 wraps to 255.
        picture.putpalette(palette(header.classes).tobytes())
    else:
        codes = labels if void is None else np.where(labels == VOID, void, labels)
        if highest < 2**16:
            picture = Image.fromarray(geometry.expand(codes.astype(np.uint16)))
        else:
            channels = (codes[..., None] >> np.array([16, 8, 0], np.int32)).astype(np.uint8)
            picture = Image.fromarray(geometry.expand(channels))
    mark |= {"kind": "labels", "void": void, "shared_ids": header.shared_ids}
    mark |= {"facts": Facts(model=header.facts.model).to_json()}
    return encode(picture, mark | {"classes": header.to_json()["classes"]})


def _unused_code(labels: np.ndarray, codes: int) -> int | None:
    used = set(np.unique(labels).tolist())
    return next((code for code in range(codes - 1, -1, -1) if code not in used), None)
