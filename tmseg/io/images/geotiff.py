"""A GeoTIFF's place on the map: from its tags, and back to them."""

import io
import math
from dataclasses import replace
from typing import Any

import numpy as np

from tmseg.core.calibration import LINEAR_UNIT, Calibration
from tmseg.core.errors import DataError

# Each tag's number, and its type as tifffile writes it.
_TAGS = {
    "ModelPixelScaleTag": (33550, "d"),
    "ModelTiepointTag": (33922, "d"),
    "ModelTransformationTag": (34264, "d"),
    "GeoKeyDirectoryTag": (34735, "H"),
    "GeoDoubleParamsTag": (34736, "d"),
    "GeoAsciiParamsTag": (34737, "s"),
}
_ANGULAR_UNIT, _LINEAR_UNIT_SIZE = 2054, 3077
_DEGREES = None, 9102, 9122
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937, 9036: 1000.0}  # By EPSG's codes of units.


def map_calibration(page: Any) -> Calibration | None:
    """The place, and the pixels' size in metres where the coordinate system tells it."""
    place = {
        name: value if kind == "s" else np.ravel(value).tolist()
        for name, (tag, kind) in _TAGS.items()
        if (value := page.tags.valueof(tag)) is not None
    }
    if not place.keys() & {"ModelTiepointTag", "ModelTransformationTag"}:
        return None
    placed = Calibration(place=place)
    if placed.transform is None:  # Control points give no one size.
        return placed
    a, b, _, d, e, _ = placed.transform
    if not (a * e - b * d and (metres := _metres_in_a_unit(placed))):
        return placed
    width = math.hypot(a, d)
    height = abs(a * e - b * d) / width
    placed = replace(placed, spacing=(height * metres, width * metres), unit="m")
    heights, widths = placed.row_spacing([(page.imagelength - 1) / 2])
    return replace(placed, spacing=(float(heights[0]), float(widths[0])))


def _metres_in_a_unit(placed: Calibration) -> float | None:
    """The map's unit in metres, if it is known. Degrees give 1: `row_spacing` converts those."""
    if placed.is_geographic:
        return 1.0 if placed.geo_key(_ANGULAR_UNIT) in _DEGREES else None
    if stated := _METRES.get(placed.geo_key(LINEAR_UNIT)) or placed.geo_key(_LINEAR_UNIT_SIZE):
        return stated
    if placed.varies or (placed.epsg or 0) // 100 in (326, 327):  # Mercator and the UTM zones.
        return 1.0
    if placed.epsg is None:
        return None
    try:
        return crs_of(placed).linear_units_factor[1]
    except DataError:
        return None


def place_tags(calibration: Calibration) -> list[tuple[int, str, int, Any, bool]]:
    """The GeoTIFF tags that give a file this place, in the form of tifffile's `extratags`."""
    place = calibration.place or {}
    return [
        (tag, kind, len(place[name]), place[name].encode() if kind == "s" else place[name], True)
        for name, (tag, kind) in _TAGS.items()
        if name in place
    ]


def crs_of(calibration: Calibration) -> Any:
    """The coordinate system as rasterio's `CRS`, also where it has no EPSG code."""
    import tifffile

    try:
        import rasterio
    except ImportError as error:
        raise DataError("coordinate systems need rasterio: pip install rasterio") from error
    tiny = io.BytesIO()
    tifffile.imwrite(tiny, np.zeros((1, 1), np.uint8), extratags=place_tags(calibration))
    with rasterio.MemoryFile(tiny.getvalue()) as file, file.open() as dataset:
        if not dataset.crs:
            raise DataError("the image has map coordinates, but names no coordinate system")
        return dataset.crs
