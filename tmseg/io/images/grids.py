"""The check that two georeferenced files show the same ground, pixel for pixel."""

import numpy as np

from tmseg.core.calibration import MODEL_TYPE, Calibration
from tmseg.core.errors import DataError
from tmseg.io.images.geotiff import crs_of


def check_same_grid(
    size: tuple[int, ...], name: str, place: Calibration, other_name: str, other: Calibration
) -> None:
    """Refuse two maps of this size whose corners lie over half a pixel apart on the ground.

    A file that states no place is taken to lie where the other does.
    """
    if not (place.transform and other.transform) or place.place == other.place:
        return
    corners = np.array([[0, size[1], 0, size[1]], [0, 0, size[0], size[0]], [1, 1, 1, 1]])
    own, theirs = np.reshape(place.transform, (2, 3)), np.reshape(other.transform, (2, 3))
    gaps = _converted(theirs @ corners, other, place) - own @ corners
    if place.is_geographic:  # 204 degrees east is 156 degrees west.
        gaps[0] = (gaps[0] + 180) % 360 - 180
    if not (np.abs(np.linalg.pinv(own[:, :2]) @ gaps) <= 0.5).all():
        raise DataError(
            f"{name}: it lies elsewhere on the map than {other_name}, or has other pixels; "
            "resample one onto the other's grid, as gdalwarp -r near does"
        )


def _converted(points: np.ndarray, source: Calibration, target: Calibration) -> np.ndarray:
    """(2, n) map coordinates in the target's system. One system may go by several names."""
    # A local grid has no model type, and neither has a file that names no system.
    on_earth = source.geo_key(MODEL_TYPE) and target.geo_key(MODEL_TYPE)
    if not on_earth or (source.epsg and source.epsg == target.epsg):
        return points
    systems = crs_of(source), crs_of(target)  # It says what to install if rasterio is not there.
    import rasterio.warp

    try:
        with rasterio.Env():  # Or GDAL would print its errors too.
            return np.array(rasterio.warp.transform(*systems, *points))
    except Exception:  # GDAL's errors have no public base class.
        return points if systems[0] == systems[1] else points * np.nan
