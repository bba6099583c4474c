"""Any file, array or Pillow image as an `Image`."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image as Picture

from tmseg.core.settings.images import parse_axes
from tmseg.io.images.arrays import array_image
from tmseg.io.images.image import Image
from tmseg.io.images.pictures import open_picture, picture_image
from tmseg.io.images.pixels import is_tiff, reading
from tmseg.io.images.storage import ImageFile


def open_image(
    given: Any,
    name: str | None = None,
    axes: str | None = None,
    as_map: bool = False,
    pages_are_bands: bool = False,
) -> Image:
    """Open a path, a file's bytes, an array or a Pillow image, and check its header.

    With `as_map` it is read as labels: a palette is never applied, and the pages of a TIFF that
    states no axes are planes.
    """
    axes = axes and parse_axes(axes)
    if isinstance(given, Picture) and is_unread(given):
        given = given.filename  # type: ignore[attr-defined]
    if isinstance(given, str | os.PathLike):
        given = ImageFile(Path(given))
    elif isinstance(given, bytes):
        given = ImageFile(None, given)
    name = name or str(getattr(given, "path", None) or "the image")
    with reading(name):
        if isinstance(given, Picture):
            return picture_image(given, name)
        if not isinstance(given, ImageFile):
            return array_image(np.asanyarray(given), name, axes, pages_are_bands)
        with given.open() as file:
            if not is_tiff(file.read(4)):
                return open_picture(given, name)
        from tmseg.io.images.tiff import open_tiff

        return open_tiff(given, name, axes, "Z" if as_map else "C" * pages_are_bands)


def is_unread(picture: Picture) -> bool:
    """Whether a Pillow image is still only its file, which is then read in its place.

    The file tells more than Pillow would: 16-bit colour, planes, a calibration.
    """
    is_pending = getattr(picture, "tile", None) and getattr(picture, "filename", "")
    return bool(is_pending) and picture.tell() == 0
