"""The real size of an image's pixels, and its place on the map."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

# GeoTIFF's keys, by their numbers in the standard.
MODEL_TYPE, RASTER_TYPE, GEOGRAPHIC_SYSTEM, PROJECTED_SYSTEM = 1024, 1025, 2048, 3072
_LATITUDE_LONGITUDE, _PIXEL_IS_POINT, _USER_DEFINED, _MERCATOR = 2, 2, 32767, 7
_MAJOR_AXIS, _MINOR_AXIS, _FLATTENING, _PROJECTION, LINEAR_UNIT = 2057, 2058, 2059, 3075, 3076
_STANDARD_PARALLEL, _FALSE_NORTHING, _SCALE_FACTOR, _METRE = 3078, 3083, 3092, 9001
# Web Mercator has had two EPSG codes. Under ESRI's and Google's codes, only its name tells it.
_WEB_MERCATOR, _WORLD_MERCATOR = (3857, 3785), 3395
_WEB_MERCATOR_NAMES = re.compile(
    r"(Web|Pseudo|Google.*).Mercator|Mercator.Auxiliary.Sphere|Popular.Visuali[sz]ation", re.I
)
# WGS 84's equatorial radius in metres, and its eccentricity squared.
_RADIUS, _ECCENTRICITY = 6378137.0, 0.00669437999014

Transform = tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class Calibration:
    """As the file states it. With no `spacing`, lengths are in pixels."""

    # A pixel's height and width, in `unit`. Where that varies over a map, at its centre.
    spacing: tuple[float, float] | None = None
    unit: str | None = None
    depth: float | None = None  # From one plane to the next in Z, in `unit`.
    place: dict[str, Any] | None = None  # A GeoTIFF's own tags, by tifffile's names.
    interval: float | None = None  # From one plane to the next in T, in seconds.
    imagej_unit: str | None = None  # `unit` as an ImageJ file spelt it.
    time: float | None = None  # When this plane's frame was taken, in seconds.

    @classmethod
    def from_json(cls, entry: Any) -> "Calibration":
        """The inverse of `to_json`."""
        return cls(**entry | ({"spacing": tuple(entry["spacing"])} if "spacing" in entry else {}))

    def to_json(self) -> dict[str, Any]:
        """The fields that are set, as a record's note holds them."""
        stated = {name: value for name, value in vars(self).items() if value is not None}
        return stated | ({"spacing": list(self.spacing)} if self.spacing else {})

    def geo_key(self, number: int) -> Any:
        """The number that one of the GeoTIFF's keys holds, or None."""
        place = self.place or {}
        for key, tag, _, value in np.reshape(place.get("GeoKeyDirectoryTag", [])[4:], (-1, 4)):
            if key == number:
                return place["GeoDoubleParamsTag"][value] if tag else int(value)
        return None

    @property
    def is_geographic(self) -> bool:
        """Whether the map's coordinates are longitude and latitude."""
        return self.geo_key(MODEL_TYPE) == _LATITUDE_LONGITUDE

    @property
    def epsg(self) -> int | None:
        """The code of the map's coordinate system, if it has one."""
        code = self.geo_key(GEOGRAPHIC_SYSTEM if self.is_geographic else PROJECTED_SYSTEM)
        return None if code in (0, _USER_DEFINED) else code

    @property
    def transform(self) -> Transform | None:
        """(a, b, c, d, e, f): the pixel corner (x, y) lies at (ax + by + c, dx + ey + f)."""
        place = self.place or {}
        if "ModelPixelScaleTag" in place and "ModelTiepointTag" in place:
            x, y, _, east, north = place["ModelTiepointTag"][:5]
            a, b, d, e = place["ModelPixelScaleTag"][0], 0.0, 0.0, -place["ModelPixelScaleTag"][1]
            c, f = east - a * x, north - e * y
        elif "ModelTransformationTag" in place:
            a, b, _, c, d, e, _, f = place["ModelTransformationTag"][:8]
        else:
            return None
        if self.geo_key(RASTER_TYPE) == _PIXEL_IS_POINT:  # The tags then place a pixel's centre.
            c, f = c - (a + b) / 2, f - (d + e) / 2
        return a, b, c, d, e, f

    @property
    def varies(self) -> bool:
        """Whether a pixel's size on the ground depends on its latitude."""
        return bool(self.transform) and (self.is_geographic or self._mercator is not None)

    @property
    def _mercator(self) -> tuple[float, float] | None:
        """For a Mercator map in metres: its equator's radius, and its earth's eccentricity."""
        names, key = (self.place or {}).get("GeoAsciiParamsTag", ""), self.geo_key
        if self.epsg in _WEB_MERCATOR or (not self.epsg and _WEB_MERCATOR_NAMES.search(names)):
            return _RADIUS, 0.0
        is_mercator = self.epsg == _WORLD_MERCATOR or key(_PROJECTION) == _MERCATOR
        radius = key(_MAJOR_AXIS) or _RADIUS
        if not is_mercator or key(LINEAR_UNIT) not in (None, _METRE) or radius < 0.99 * _RADIUS:
            return None
        is_sphere = key(_MAJOR_AXIS) and not key(_FLATTENING) and key(_MINOR_AXIS) in (None, radius)
        squared = 0.0 if is_sphere else _ECCENTRICITY
        parallel = math.radians(key(_STANDARD_PARALLEL) or 0)
        scale = math.cos(parallel) / math.sqrt(1 - squared * math.sin(parallel) ** 2)
        return radius * scale * (key(_SCALE_FACTOR) or 1), math.sqrt(squared)

    def row_spacing(self, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """The true height and width of a pixel in each of these rows: in `unit`, or else 1."""
        centres = np.asarray(rows, float) + 0.5
        if not (self.spacing and self.varies and self.transform):
            height, width = self.spacing or (1.0, 1.0)
            return np.full_like(centres, height), np.full_like(centres, width)
        a, b, _, d, e, f = self.transform
        # The radians of longitude and latitude in one step of the map's coordinates.
        if self.is_geographic or not self._mercator:
            latitude = np.radians(e * centres + f)
            turn_east = turn_north = math.radians(1)
        else:
            radius, eccentricity = self._mercator
            northing = (e * centres + f - (self.geo_key(_FALSE_NORTHING) or 0)) / radius
            sine = np.zeros_like(centres)
            for _ in range(4):  # Each round adds two digits; on a sphere the first is exact.
                sine = np.tanh(northing + eccentricity * np.arctanh(eccentricity * sine))
            latitude = np.arcsin(sine)
            bulge = (1 - (eccentricity * sine) ** 2) / (1 - eccentricity**2)
            turn_east, turn_north = 1 / radius, np.cos(latitude) * bulge / radius
        # Metres for one step of the map's coordinates, from the ellipsoid's two curvatures.
        flattened = 1 - _ECCENTRICITY * np.sin(latitude) ** 2
        east = turn_east * _RADIUS * np.cos(latitude) / np.sqrt(flattened)
        north = turn_north * _RADIUS * (1 - _ECCENTRICITY) / flattened**1.5
        widths = np.hypot(a * east, d * north)
        return np.abs((a * e - b * d) * east * north) / widths, widths
