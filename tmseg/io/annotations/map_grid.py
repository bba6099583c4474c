"""Between an image's pixels and the coordinates of a map."""

from functools import cached_property
from typing import Any

import numpy as np

from tmseg.core.calibration import MODEL_TYPE, Calibration
from tmseg.core.errors import DataError
from tmseg.io.annotations.drawing import Frame
from tmseg.io.images.geotiff import crs_of

LONGITUDE_LATITUDE = "EPSG:4326"
# A straight edge bends in another projection. Over this many pixels, it does so invisibly.
LONGEST_EDGE = 64
_LONGEST_EDGE_IN_DEGREES = 0.1  # Near a pole, a few pixels span many degrees.
_MOST_ADDED_POINTS = 10_000  # In one ring or line.
# Projections fail far from their own area, so shapes end about this far outside the image.
_REACH_IN_DEGREES = 10


def names_a_system(calibration: Calibration) -> bool:
    """Whether the image has a place on a map, and says in which coordinate system."""
    return bool(calibration.transform) and "GeoKeyDirectoryTag" in (calibration.place or {})


def is_on_earth(calibration: Calibration) -> bool:
    """Whether its pixels have a longitude and latitude, which those of a local grid lack."""
    if not names_a_system(calibration):
        return False
    if calibration.geo_key(MODEL_TYPE) in (1, 2):  # Projected, or geographic.
        return True
    return (own := crs_of(calibration)).is_projected or own.is_geographic


class MapGrid:
    """Converts (n, 2) points, x first, for the coordinate `system` or else the image's own.

    Longitudes run on across the image, past 180 if need be, so that no shape is torn apart.
    """

    def __init__(self, frame: Frame, system: str | None) -> None:
        self._size, self._calibration = frame.size, frame.calibration
        self._system = None if system == f"EPSG:{frame.calibration.epsg}" else system
        affine = np.reshape(frame.calibration.transform or (), (2, 3))
        self._steps, self._origin = affine[:, :2].T, affine[:, 2]
        self._centre = np.divide(frame.size[::-1], 2) @ self._steps + self._origin

    @cached_property
    def bounds(self) -> np.ndarray:
        """The least x and y of the image on the map, and then the greatest."""
        lattice = np.stack(np.meshgrid(*(np.linspace(-1, n + 1, 33) for n in self._size[::-1])), -1)
        points = self.to_map(lattice.reshape(-1, 2))
        return np.r_[points.min(axis=0), points.max(axis=0)]

    @cached_property
    def in_degrees(self) -> bool:
        return self._systems[1].is_geographic if self._system else self._calibration.is_geographic

    def to_map(self, points: np.ndarray) -> np.ndarray:
        own = points @ self._steps + self._origin
        if not self._system:
            return own
        moved = self._projected(np.r_[own, [self._centre]], *self._systems)
        if self.in_degrees:
            _wind(moved[:-1], own[:, 0] if self._calibration.is_geographic else moved[-1, 0])
        return moved[:-1]

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        own = points
        if self._system and len(points):
            if self.in_degrees:
                reach = max(_REACH_IN_DEGREES, self.bounds[2] - self.bounds[0])
                points = points.clip(self.bounds[:2] - reach, self.bounds[2:] + reach)
            own = self._projected(points, *self._systems[::-1])
            if self._calibration.is_geographic:
                _wind(own, points[:, 0] if self.in_degrees else self._centre[0])
        return (own - self._origin) @ np.linalg.inv(self._steps)

    def with_short_edges(self, geometries: np.ndarray) -> np.ndarray:
        """The map's geometries with points along their long edges, which bend in the image."""
        import shapely

        if not self._system:
            return geometries
        step = LONGEST_EDGE * (self.bounds[2:] - self.bounds[:2]).min() / max(self._size)
        step = min(step, _LONGEST_EDGE_IN_DEGREES) if self.in_degrees else step

        def divided(lines: np.ndarray) -> np.ndarray:
            steps = np.maximum(step, shapely.length(lines) / _MOST_ADDED_POINTS)
            return shapely.segmentize(lines, steps)

        # Areas go ring by ring: given a polygon that crosses itself, GEOS would drop a part of it.
        is_area, short = shapely.get_dimensions(geometries) == 2, geometries.copy()
        short[~is_area] = divided(geometries[~is_area])
        if is_area.any():
            parts, area_of = shapely.get_parts(geometries[is_area], return_index=True)
            rings, part_of = shapely.get_rings(parts, return_index=True)
            polygons = shapely.polygons(divided(rings), indices=part_of)
            short[is_area] = shapely.multipolygons(polygons, indices=area_of)
        return short

    @cached_property
    def _systems(self) -> tuple[Any, Any]:
        """The image's coordinate system and the other one, as rasterio has them."""
        own = crs_of(self._calibration)  # It says what to install if rasterio is not there.
        import rasterio

        try:
            with rasterio.Env():  # Or GDAL would print its errors too.
                return own, rasterio.CRS.from_authority(*str(self._system).split(":"))
        except ValueError as error:
            raise DataError(f"cannot convert to or from {self._system}: {error}") from error

    def _projected(self, points: np.ndarray, start: Any, end: Any) -> np.ndarray:
        import rasterio.warp

        try:
            with rasterio.Env():
                return np.column_stack(rasterio.warp.transform(start, end, *points.T))
        except Exception as error:  # GDAL's errors have no public base class.
            raise DataError(f"cannot convert to or from {self._system}: {error}") from error


def _wind(points: np.ndarray, longitudes: Any) -> None:
    """Move the points by whole turns round the Earth, to lie nearest to those longitudes."""
    points[:, 0] += 360 * np.round((longitudes - points[:, 0]) / 360)
