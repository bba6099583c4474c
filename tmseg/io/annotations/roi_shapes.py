"""Between ImageJ's kinds of ROI and geometries that, once filled, have the same pixels."""

from typing import Any

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

# The steps of a composite's path, as Java numbers them, and the points that follow each.
_MOVE, _LINE, _CLOSE = 0, 1, 4
_STEP_POINTS = {_MOVE: 1, _LINE: 1, 2: 2, 3: 3, _CLOSE: 0}
_CURVE_STEPS = np.linspace(0, 1, 33)[1:, None]
_LAST_SHORT = 2**15 - 1  # A traced ROI's coordinates have 16 bits; a composite's are floats.


def geometry_of(roi: ImagejRoi) -> Any:
    if roi.composite:
        return _area(_path_rings(np.asarray(roi.multi_coordinates, float)))
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        return shapely.Point(roi.left, roi.top)  # A caption marks no area.
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return _area([_rounded_box(roi)])
    points = np.asarray(roi.coordinates(), float)
    if not (len(points) and np.isfinite(points).all()):
        raise ValueError("it has no valid points")
    if roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED) and len(points) > 2:
        return _area([_spline(points) if roi.options & ROI_OPTIONS.SPLINE_FIT else points])
    is_line = roi.roitype != ROI_TYPE.POINT and len(points) > 1
    return shapely.LineString(points) if is_line else shapely.MultiPoint(points)


def _area(rings: list[np.ndarray]) -> Any:
    return shapely.MultiPolygon([shapely.Polygon(ring) for ring in rings if len(ring) > 2])


def _rounded_box(roi: ImagejRoi) -> np.ndarray:
    """With a vertex at the middle of each row of pixels, where the filling looks."""
    left, top, width, height = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
    if roi.subpixelrect:  # ImageJ fills the whole pixels around such a box.
        left, top, width, height = *np.trunc([roi.xd, roi.yd]), *np.ceil([roi.widthd, roi.heightd])
    corner = np.inf if roi.roitype == ROI_TYPE.OVAL else roi.rounded_rect_arc_size
    across, down = min(corner, width) / 2, min(corner, height) / 2
    if not 0 <= height < 2**20:
        raise ValueError("its height is not valid")
    y = np.r_[0, np.arange(0.5, height if down else 0), height]
    into_corner = np.maximum(down - np.minimum(y, height - y), 0) / (down or 1)
    inset = across * (1 - np.sqrt(1 - into_corner**2))
    return np.r_[np.c_[inset, y], np.c_[width - inset, y][::-1]] + (left, top)


def _spline(points: np.ndarray) -> np.ndarray:
    """A closed cubic, with knots apart by the root of the distance between their points."""
    from scipy.interpolate import CubicSpline

    closed = np.r_[points, points[:1]]
    lengths = np.hypot(*np.diff(closed, axis=0).T)
    knots = np.r_[0, np.sqrt(lengths).clip(0.001).cumsum()]
    count = int(np.clip(lengths.sum() / 2, 100, 100_000))
    return CubicSpline(knots, closed, bc_type="periodic")(np.linspace(0, knots[-1], count))


def _path_rings(path: np.ndarray) -> list[np.ndarray]:
    """roifile's own reading of a path stops at a curve."""
    if not np.isfinite(path).all():
        raise ValueError("it has no valid points")
    rings: list[list[np.ndarray]] = []
    at = 0
    while at < len(path):
        step = int(path[at])
        points = path[at + 1 : (at := at + 1 + 2 * _STEP_POINTS[step])].reshape(-1, 2)
        if step == _MOVE:
            rings.append([])
        if len(points) > 1:  # De Casteljau's way to a Bezier curve.
            controls = np.r_[rings[-1][-1][-1:], points][:, None]
            while len(controls) > 1:
                controls = controls[:-1] + np.diff(controls, axis=0) * _CURVE_STEPS
            points = controls[0]
        if len(points):
            rings[-1].append(points)
    return [np.concatenate(ring) for ring in rings]


def roi_of(geometry: Any) -> ImagejRoi:
    """From a geometry whose vertices are corners of pixels."""
    left, top, right, bottom = map(int, geometry.bounds)
    roi = ImagejRoi(version=228, left=left, top=top, right=right, bottom=bottom)
    polygons = getattr(geometry, "geoms", [geometry])
    rings = [shapely.get_coordinates(r)[:-1] for p in polygons for r in (p.exterior, *p.interiors)]
    if len(rings) == 1 and max(right, bottom, len(rings[0])) <= _LAST_SHORT:
        is_traced = (rings[0] == np.roll(rings[0], 1, axis=0)).any(axis=1).all()
        roi.roitype = ROI_TYPE.TRACED if is_traced else ROI_TYPE.POLYGON
        roi.integer_coordinates = (rings[0] - (left, top)).astype(np.int32)
        roi.n_coordinates = len(rings[0])
        return roi
    steps = [
        np.r_[_MOVE, np.c_[np.full(len(ring), _LINE), ring].ravel()[1:], _CLOSE] for ring in rings
    ]
    roi.roitype, roi.multi_coordinates = ROI_TYPE.RECT, np.concatenate(steps).astype(np.float32)
    roi.shape_roi_size = len(roi.multi_coordinates)
    return roi
