"""The text chunk by which tmseg knows its own PNGs, and whether they were edited."""

import io
import json
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from tmseg.core.header import FORMAT_VERSION, bytes_digest
from tmseg.io.artifacts.schema import parse_mark
from tmseg.io.output.map_codes import with_background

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
    return with_background(parse_mark(picture.info.get(CHUNK, "{}"), name))


def is_untouched(path: Path) -> bool:
    """Whether a PNG still has the pixels that its chunk says tmseg wrote."""
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return mark_of(picture, path).get("digest") == pixel_digest(picture)
    except (OSError, ValueError, SyntaxError):
        return False
