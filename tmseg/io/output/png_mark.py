"""The text chunk by which tmseg knows its own PNGs, and whether they were edited."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from tmseg.core.errors import DataError
from tmseg.core.geometry import Geometry
from tmseg.core.header import FORMAT_VERSION, Header, Kind, bytes_digest
from tmseg.core.records import Record
from tmseg.io.artifacts.schema import parse_classes, parse_facts, require

CHUNK = "tmseg"


def pixel_digest(picture: Image.Image) -> str:
    """Covers the palette and its transparency too, since recolouring a class is an edit."""
    layout = picture.mode, picture.size, picture.getpalette(), picture.info.get("transparency")
    return bytes_digest(repr(layout).encode() + picture.tobytes())


def encode(picture: Image.Image, mark: dict[str, Any]) -> bytes:
    """A PNG with the text chunk that tells it is tmseg's."""
    chunks = PngImagePlugin.PngInfo()
    content = {"version": FORMAT_VERSION} | mark | {"digest": pixel_digest(picture)}
    chunks.add_text(CHUNK, json.dumps(content))
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", pnginfo=chunks, compress_level=3)
    return buffer.getvalue()


def mark_of(picture: Image.Image, name: object) -> dict[str, Any]:
    """The text chunk's content; empty for another tool's PNG."""
    try:
        mark = dict(json.loads(picture.info.get(CHUNK, "{}")))
        require(mark.get("version", 1) <= FORMAT_VERSION, "it is from a newer tmseg")
        if mark.get("kind") in ("labels", "boundaries"):
            Geometry.from_json(mark)
            require(isinstance(mark.get("void"), int | None), "void is not an integer")
            marked_header(mark)
            for table in ("notes", "made"):
                require(isinstance(mark.get(table, {}), dict), f"'{table}' is not a table")
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(f"{name}: cannot read its tmseg text chunk: {error}") from error
    return mark


def marked_header(mark: dict[str, Any]) -> Header:
    """What the chunk of a label or boundary PNG says of all its run's results."""
    facts, classes = parse_facts(mark.get("facts", {})), parse_classes(mark.get("classes"))
    return Header(Kind(mark["kind"]), [], bool(mark.get("shared_ids")), facts, classes=classes)


def marked_record(
    key: str, kind: Kind, pixels: np.ndarray, mark: dict[str, Any], name: str, patch: int = 1
) -> Record:
    """A PNG's values, back on the grid that its chunk, or else `patch`, says they came from."""
    array = "labels" if kind == Kind.LABELS else "strength"
    plain, notes = Geometry.plain(pixels.shape), mark.get("notes", {})
    if mark.get("key", key) != key:
        notes = {"image": str(mark["key"])} | notes
    cells = Geometry.from_json(mark) if "size" in mark else plain
    cells = cells if cells.size == plain.size else plain  # It was resized since.
    told = cells == plain and kind == Kind.LABELS
    cells = Geometry(plain.size, plain.work, patch) if told else cells
    grid = pixels if cells == plain else cells.contract(pixels)
    if grid is not None:
        return Record(key, kind, cells, {array: grid}, notes)
    if told:
        raise DataError(f"{name}: labels vary inside patches of --patch {patch} pixels")
    # It was edited, or has finer edges than its cells. Masks still count in those cells.
    notes = notes | ({"cells": cells.to_json()} if kind == Kind.LABELS else {})
    return Record(key, kind, plain, {array: pixels}, notes)


def mark_of_file(path: Path) -> dict[str, Any]:
    """The chunk of a file that may be anything; empty unless tmseg wrote it."""
    if not path.is_file():
        return {}
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return mark_of(picture, path)
    except (OSError, ValueError, SyntaxError):
        return {}


def is_untouched(path: Path) -> bool:
    """Whether a PNG still has the pixels that its chunk says tmseg wrote."""
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return mark_of(picture, path).get("digest") == pixel_digest(picture)
    except (OSError, ValueError, SyntaxError):
        return False
