"""Between an image's pixels and the coordinates of a map."""

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.errors import DataError

LONGITUDE_LATITUDE = "EPSG:4326"


def is_on_map(calibration: Calibration) -> bool:
    return bool(calibration.transform) and "GeoKeyDirectoryTag" in (calibration.place or {})


class MapGrid:
    """Converts (n, 2) points, x first, for the coordinate `system` or else the image's own."""

    def __init__(self, calibration: Calibration, system: str | None) -> None:
        self._calibration = calibration
        self._system = None if system == f"EPSG:{calibration.epsg}" else system
        affine = np.reshape(calibration.transform or (), (2, 3))
        self._steps, self._origin = affine[:, :2].T, affine[:, 2]

    def to_map(self, points: np.ndarray) -> np.ndarray:
        return self._projected(points @ self._steps + self._origin, from_image=True)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        own = self._projected(points, from_image=False)
        return (own - self._origin) @ np.linalg.inv(self._steps)

    def _projected(self, points: np.ndarray, from_image: bool) -> np.ndarray:
        if self._system is None or not len(points):
            return points
        from tmseg.io.images.geotiff import crs_of

        own = crs_of(self._calibration)  # It says what to install if rasterio is not there.
        import rasterio.warp

        try:
            with rasterio.Env():  # Or GDAL would print its errors too.
                other = rasterio.CRS.from_authority(*self._system.split(":"))
                systems = (own, other) if from_image else (other, own)
                return np.column_stack(rasterio.warp.transform(*systems, *points.T))
        except Exception as error:  # GDAL's errors have no public base class.
            raise DataError(f"cannot convert to or from {self._system}: {error}") from error
