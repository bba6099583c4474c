"""Knowing an image again by its pixel values, whatever its file's name or format."""

from collections.abc import Collection

import numpy as np

from tmseg.core.header import json_digest
from tmseg.core.raster import windows
from tmseg.core.records import digest
from tmseg.io.images.image import Image

# An image is hashed in squares of this side, so that one of any size fits in memory. Stored models
# depend on the value.
_SQUARE = 2048


def content_digest(image: Image) -> str:
    """The size of an image or plane and a hash of its stored values, as in "640x480 9f2c..."."""
    image = image if image.is_large else image.crop(None)  # So that it is decoded only once.
    # As floats, so that neither the type of the samples nor their byte order matters.
    squares = (image.read(each).samples.astype(np.float32) for each in windows(image.size, _SQUARE))
    return _size_of(image) + json_digest([digest(square) for square in squares])


def is_among(image: Image, digests: Collection[str]) -> bool:
    """Whether the image has one of these digests. It is read only if one has its size."""
    size = _size_of(image)
    return any(each.startswith(size) for each in digests) and content_digest(image) in digests


def _size_of(image: Image) -> str:
    return f"{image.size[1]}x{image.size[0]} "
