"""tmseg's mark in a PNG or TIFF that may be anyone's."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL.PngImagePlugin import PngImageFile

from tmseg.io.output import png_mark
from tmseg.io.output.seals import sealed_origin


def mark_in(path: Path) -> dict[str, Any]:
    """Empty unless tmseg wrote the file."""
    suffix = path.suffix.lower()
    if suffix in (".png", ".tif", ".tiff") and path.is_file():
        with suppress(Exception), path.open("rb") as content:  # Parsers raise many types.
            if suffix == ".png":
                return png_mark.mark_of(PngImageFile(content), path)
            from tmseg.io.images.tiff_metadata import first_mark

            return first_mark(content, str(path))
    return {}


def is_untouched(path: Path) -> bool:
    """Whether the file itself shows that it is as tmseg wrote it."""
    if path.suffix == ".tif":
        return (origin := sealed_origin(path)) is not None and not origin.edited
    return png_mark.is_untouched(path)
