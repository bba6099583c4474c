"""What microscopes, ImageJ, OME and GDAL say in a TIFF about pixel size, time and bands."""

import math
import re
from dataclasses import replace
from typing import IO, Any
from xml.etree import ElementTree

import tifffile

from tmseg.core.calibration import Calibration
from tmseg.core.units import METRES, unit_named
from tmseg.io.artifacts.schema import parse_mark
from tmseg.io.images.axes import Layout
from tmseg.io.images.geotiff import map_calibration
from tmseg.io.images.tiff_pages import TiffPages

MARK_TAG = 65431  # tmseg's own, from the range that TIFF 6 leaves to private use.
GDAL_METADATA_TAG = 42112
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "ms": 1e-3, "msec": 1e-3, "min": 60.0}
_SECONDS |= {"s": 1.0, "sec": 1.0, "h": 3600.0, "hr": 3600.0, "hour": 3600.0, "d": 86400.0}
# By the values of TIFF's ResolutionUnit. Inches are left out: writers put them there unasked.
_RESOLUTION_UNITS = {3: "cm", 4: "mm", 5: "um"}
# What Micro-Manager writes as the resolution when its pixel size was never calibrated.
_ENDLESS_RESOLUTION = 2**32 - 1, 1
_ZEISS_WIDTH = 1024  # Zeiss's unnamed pixel size is that of a scan so many pixels wide.
# ImageJ also fills its labels with positions and file names, which differ from image to image.
_NOT_A_NAME = re.compile(r"\b[czt]:\d|\.[A-Za-z]\w{1,3}\b")


def stored_mark(page: Any, name: str) -> dict[str, Any]:
    """The JSON that tmseg wrote into this page of its own TIFF, or {} for any other file."""
    text = page.tags.valueof(MARK_TAG)
    return parse_mark(text, name) if isinstance(text, str) and text.startswith('{"version"') else {}


def first_mark(content: IO[bytes], name: str) -> dict[str, Any]:
    """The `stored_mark` of a TIFF's first page."""
    with tifffile.TiffFile(content, name="image.tif") as file:
        return stored_mark(file.pages.first, name)


def calibration_of(pages: TiffPages) -> Calibration:
    """The pixel size, place and frame interval, from whichever metadata state them.

    The resolution tags alone are a picture's dots per inch, and no calibration.
    """
    if placed := map_calibration(pages.page):
        return placed
    found = [_from_imagej(pages)] if pages.file.is_imagej else []
    if (pixels := _ome_pixels(pages)) is not None:
        # Micro-Manager rounds its resolution tags, so its OME metadata come first.
        found.insert(0 if pages.file.is_micromanager else 1, _from_ome(pixels.attrib))
    found.append(_from_electron_microscope(pages))
    sized = next((each for each in found if each.spacing), Calibration())
    return replace(sized, interval=next((each.interval for each in found if each.interval), None))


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
    fractions = [pages.page.tags.valueof(tag, (1, 1)) for tag in ("YResolution", "XResolution")]
    if _ENDLESS_RESOLUTION in fractions:
        return timed
    height, width = (pixels and units / pixels for pixels, units in fractions)
    # Micro-Manager counts pixels per centimetre, whatever unit it names for ImageJ to show.
    per = _RESOLUTION_UNITS.get(pages.page.resolutionunit) if unit in METRES else None
    height = _in_unit(height, per or str(stated.get("yunit", unit)), unit)
    width = _in_unit(width, per or unit, unit)
    # ImageJ leaves out a spacing of 1; tmseg, one that it does not know.
    unstated = 1 if stated.get("slices") and MARK_TAG not in pages.page.tags else None
    step = str(stated.get("spacing", unstated)).removeprefix("-")  # A stack may run downwards.
    depth = _in_unit(step, str(stated.get("zunit", unit)), unit)
    if not (height and width):
        return timed
    return replace(timed, spacing=(height, width), unit=unit, depth=depth, imagej_unit=spelling)


def _from_electron_microscope(pages: TiffPages) -> Calibration:
    """Thermo Fisher (FEI) and Zeiss each state the pixel size in a private tag."""
    scan, zeiss = (pages.file.fei_metadata or {}).get("Scan", {}), pages.file.sem_metadata or {}
    height, width = (_in_unit(scan.get(f"Pixel{side}"), "m", "um") for side in ("Height", "Width"))
    if len(named := zeiss.get("ap_image_pixel_size", ())) == 3:  # A caption, a number, a unit.
        height = width = _in_unit(named[1], named[2], "um")
    elif len(unnamed := zeiss.get("", ())) > 3 and (side := _in_unit(unnamed[3], "m", "um")):
        height = width = side * _ZEISS_WIDTH / pages.page.imagewidth
    return Calibration((height, width), "um") if height and width else Calibration()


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


def frame_times(pages: TiffPages, mark: dict[str, Any]) -> dict[int, float]:
    """By frame, the seconds at which its first plane was taken, where the file states them."""
    times = {int(frame): float(time) for frame, time in mark.get("times", {}).items()}
    pixels = _ome_pixels(pages)
    for plane in () if pixels is None else pixels.iterfind("{*}Plane[@DeltaT]"):
        if unit := _SECONDS.get(plane.get("DeltaTUnit", "s")):
            frame, time = int(plane.get("TheT", 0)), float(plane.get("DeltaT", 0)) * unit
            times[frame] = min(time, times.get(frame, time))
    # Some writers fill in 0 for times that they do not know.
    return times if any(times.values()) and all(map(math.isfinite, times.values())) else {}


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
    if pages.file.is_micromanager and not any(names):
        names = (pages.file.micromanager_metadata or {}).get("Summary", {}).get("ChNames", [])
    if pages.file.is_micromanager and names == ["Default"]:  # Its word for no channel at all.
        return None
    return tuple(name.strip() for name in names) if len(names) == count and any(names) else None
