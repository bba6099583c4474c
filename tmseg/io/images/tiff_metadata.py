"""What ImageJ, OME and GDAL say in a TIFF about its pixels' size and its bands."""

import math
import re
from dataclasses import replace
from typing import IO, Any
from xml.etree import ElementTree

import tifffile

from tmseg.core.calibration import METRES, Calibration, unit_named
from tmseg.io.artifacts.schema import parse_mark
from tmseg.io.images.axes import Layout
from tmseg.io.images.geotiff import map_calibration
from tmseg.io.images.tiff_pages import TiffPages

MARK_TAG = 65431  # tmseg's own, from the range that TIFF 6 leaves to private use.
GDAL_METADATA_TAG = 42112
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "ms": 1e-3, "msec": 1e-3, "min": 60.0}
_SECONDS |= {"s": 1.0, "sec": 1.0, "h": 3600.0, "hr": 3600.0, "hour": 3600.0}
# ImageJ also fills its labels with positions and file names, which differ from image to image.
_NOT_A_NAME = re.compile(r"\b[czt]:\d|\.[A-Za-z]\w{1,3}\b")


def stored_mark(page: Any, name: str) -> dict[str, Any]:
    text = page.tags.valueof(MARK_TAG)
    return parse_mark(text, name) if isinstance(text, str) and text.startswith('{"version"') else {}


def first_mark(content: IO[bytes], name: str) -> dict[str, Any]:
    with tifffile.TiffFile(content, name="image.tif") as file:
        return stored_mark(file.pages.first, name)


def calibration_of(pages: TiffPages) -> Calibration:
    """The resolution tags alone are a picture's dots per inch, and no calibration."""
    if placed := map_calibration(pages.page):
        return placed
    stated = _from_imagej(pages) if pages.file.is_imagej else Calibration()
    pixels = None if stated.spacing else _ome_pixels(pages)
    return stated if pixels is None else _from_ome(pixels.attrib)


def _positive(value: Any) -> float | None:
    try:
        return float(value) if 0 < float(value) < math.inf else None
    except (TypeError, ValueError):
        return None


def _in_unit(length: Any, stated: str, unit: str) -> float | None:
    stated, length = unit_named(stated), _positive(length)
    if length is None or stated == unit:
        return length
    return length * METRES[stated] / METRES[unit] if {stated, unit} <= METRES.keys() else None


def _seconds(interval: Any, unit: str) -> float | None:
    interval = _positive(interval)
    return interval * _SECONDS[unit] if interval and unit in _SECONDS else None


def _from_imagej(pages: TiffPages) -> Calibration:
    stated = pages.file.imagej_metadata or {}
    timed = Calibration(interval=_seconds(stated.get("finterval"), stated.get("tunit", "sec")))
    spelling = str(stated.get("unit", ""))
    unit = unit_named(spelling)
    if unit in ("", "pixel", "pixels"):
        return timed
    # The tags hold pixels per unit, as fractions.
    fractions = (pages.page.tags.valueof(tag, (1, 1)) for tag in ("YResolution", "XResolution"))
    height, width = (pixels and _positive(units / pixels) for pixels, units in fractions)
    height = _in_unit(height, str(stated.get("yunit", unit)), unit)
    # ImageJ leaves out a spacing of 1; tmseg, one that it does not know.
    unstated = 1 if stated.get("slices") and MARK_TAG not in pages.page.tags else None
    depth = _in_unit(stated.get("spacing", unstated), str(stated.get("zunit", unit)), unit)
    if not (height and width):
        return timed
    return replace(timed, spacing=(height, width), unit=unit, depth=depth, imagej_unit=spelling)


def _ome_pixels(pages: TiffPages) -> ElementTree.Element | None:
    """The description of the image that is read, among all that the file lists."""
    if pages.series.kind != "ome":
        return None
    size = str(pages.page.imagelength), str(pages.page.imagewidth)
    listed = ElementTree.fromstring(pages.file.ome_metadata or "").iterfind(".//{*}Pixels")
    return next((each for each in listed if (each.get("SizeY"), each.get("SizeX")) == size), None)


def _from_ome(stated: dict[str, str]) -> Calibration:
    unit = unit_named(stated.get("PhysicalSizeXUnit", "um"))
    width, height, depth = (
        _in_unit(stated.get(f"PhysicalSize{a}"), stated.get(f"PhysicalSize{a}Unit", "um"), unit)
        for a in "XYZ"
    )
    interval = _seconds(stated.get("TimeIncrement"), stated.get("TimeIncrementUnit", "s"))
    if not (height and width) or unit in ("pixel", "reference frame"):
        return Calibration(interval=interval)
    return Calibration((height, width), unit, depth, interval=interval)


def band_names(pages: TiffPages, layout: Layout) -> tuple[str, ...] | None:
    """A name for each stored band, with "" for one that has none. None if none has."""
    count, names = layout.length("CS"), []
    if (pixels := _ome_pixels(pages)) is not None:
        names = [channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")]
    elif text := pages.page.tags.valueof(GDAL_METADATA_TAG):
        items = ElementTree.fromstring(text).iterfind("Item[@role='description']")
        described = {item.get("sample"): item.text or "" for item in items}
        names = [described.get(str(band), "") for band in range(count)]
    elif pages.file.is_imagej and count > 1:
        labels = (pages.file.imagej_metadata or {}).get("Labels", [])
        if len(set(labels)) == count and not any(map(_NOT_A_NAME.search, labels)):
            names = labels[:count]
    return tuple(name.strip() for name in names) if len(names) == count and any(names) else None
