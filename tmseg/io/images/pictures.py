"""PNG, JPEG and the other formats that Pillow reads, upright and at full precision."""

import io
import os
from contextlib import suppress
from typing import IO

import numpy as np
import PIL.Image
from PIL.Image import Image as Picture

from tmseg.io.images.image import Image
from tmseg.io.images.pixels import (
    TURNS,
    check_pixel_count,
    full_scale,
    reading,
    upright,
    upright_size,
)
from tmseg.io.images.storage import Encoded, ImageFile, InMemory, Storage

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000")
_ORIENTATION_TAG = 274
# The names of the PNG chunks that can hold an orientation.
_EXIF_CHUNKS = b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp"
_TAIL_BYTES = 1 << 17


def _open(file: IO[bytes]) -> Picture:
    try:
        picture = PIL.Image.open(file, formats=_FORMATS)
    except PIL.Image.DecompressionBombError as error:
        raise ValueError("over Pillow's limit, Image.MAX_IMAGE_PIXELS") from error
    except PIL.Image.UnidentifiedImageError as error:
        raise ValueError(
            "it is not in a format that tmseg reads, like PNG, JPEG or TIFF"
        ) from error
    check_pixel_count(picture.width * picture.height)
    # A camera's MPO is a JPEG with previews appended.
    if picture.format != "MPO" and getattr(picture, "is_animated", False):
        raise ValueError("it holds several frames; save them as a TIFF stack, or each by itself")
    return picture


def _orientation(picture: Picture) -> int:
    with suppress(Exception):  # Viewers, too, show a picture with damaged EXIF data as stored.
        # PNG's own method would decode the pixels first.
        return int(Picture.getexif(picture).get(_ORIENTATION_TAG, 1))
    return 1


def _is_deep_png(picture: Picture, file: IO[bytes]) -> bool:
    file.seek(24)
    return picture.format == "PNG" and file.read(1) == b"\x10"


def _lookup_table(picture: Picture) -> np.ndarray | None:
    """A palette of which one channel is the index itself only tints the values, as Fiji's do."""
    if picture.mode != "P" or picture.has_transparency_data or picture.palette is None:
        return None
    layout, entries = picture.palette.getdata()
    if layout != "RGB" or len(entries) != 3 * 256:
        return None
    table = np.frombuffer(bytes(entries), np.uint8).reshape(256, 3)
    return table if (np.arange(256) == table.T).all(axis=1).any() else None


def _image(name: str, picture: Picture, storage: Storage, deep_png: bytes = b"") -> Image:
    table = _lookup_table(picture)
    is_colour = (picture.mode[0] not in "1LIF" and table is None) or picture.mode == "LAB"
    bands, has_alpha = 3 if is_colour else 1, picture.has_transparency_data
    dtype = _dtype(picture)
    if deep_png:  # Pillow's mode does not tell its layout, but the colour type in its header does.
        is_colour, dtype = bool(deep_png[0] & 2), np.dtype(np.uint16)
        bands = 3 if is_colour else 1
    elif picture.mode[0] in "IF":
        has_alpha = False
    return Image(
        name,
        storage,
        upright_size((picture.height, picture.width), _orientation(picture)),
        dtype,
        full_scale(dtype),
        bands + has_alpha,
        is_colour=is_colour,
        alpha=bands + 1 if has_alpha else None,
        palette=table,
        lookup_table=table is not None,
    )


def _dtype(picture: Picture) -> np.dtype:
    if picture.mode == "I":  # Pillow widens the 16 bits of these formats.
        return np.dtype(np.uint16 if picture.format in ("PPM", "PNG") else np.int32)
    return np.dtype({"I": np.uint16, "F": np.float32}.get(picture.mode[0], np.uint8))


def _samples(picture: Picture) -> np.ndarray:
    if picture.mode[0] in "IF" or _lookup_table(picture) is not None:
        return np.asarray(picture, _dtype(picture))
    mode = "L" if picture.mode in ("1", "L", "LA", "La") else "RGB"
    mode += "A" * picture.has_transparency_data
    return np.asarray(picture if picture.mode == mode else picture.convert(mode))


def _decoded(source: ImageFile) -> InMemory:
    with source.open() as file:
        picture = _open(file)
        picture.load()
        if _is_deep_png(picture, file):
            from imagecodecs import png_decode  # Pillow keeps only 8 bits of colour.

            file.seek(0)
            samples = png_decode(file.read())
        else:
            samples = _samples(picture)
    return InMemory(np.atleast_3d(upright(samples, _orientation(picture))))


def open_picture(source: ImageFile, name: str) -> Image:
    with source.open() as file:
        picture = _open(file)
        deep_png = file.read(1) if _is_deep_png(picture, file) else b""
        if picture.format == "PNG":  # Its orientation may come after its pixels.
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = file.read()
            if any(chunk in tail for chunk in _EXIF_CHUNKS):
                picture.load()
        return _image(name, picture, Encoded(source, _decoded), deep_png)


def picture_image(picture: Picture, name: str) -> Image:
    """A Pillow image in memory, as if it had been saved without loss."""
    check_pixel_count(picture.width * picture.height)
    picture.load()
    samples = np.atleast_3d(upright(_samples(picture), _orientation(picture)))
    return _image(name, picture, InMemory(samples))


def decode(data: bytes, name: str) -> Picture:
    """The whole picture as Pillow reads it, upright."""
    with reading(name):
        picture = _open(io.BytesIO(data))
        picture.load()
    orientation, kind = _orientation(picture), picture.format
    if orientation in TURNS:
        mirrored, turns = TURNS[orientation]
        if mirrored:
            picture = picture.transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT)
        picture = picture.rotate(90 * turns, expand=True)
        picture.format = kind
    return picture
