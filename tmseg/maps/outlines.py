"""Between regions and shapely's geometries, in coordinates whose whole numbers are pixel corners.

An outline runs along the edges of its region's pixels, and filling takes the pixels whose centres
lie inside. So each undoes the other, and a polygon's area is its count of pixels.
"""

from collections import defaultdict
from typing import Any

import cv2
import numpy as np
import shapely
from scipy import ndimage
from skimage import measure

from tmseg.core.raster import Window
from tmseg.maps.regions import Regions

# A centre that lies on an edge goes to the shape on its left, as in ImageJ.
_TIE = 1e-8


def outlines(regions: Regions, wanted: np.ndarray) -> np.ndarray:
    """A valid polygon or multipolygon for each of the `wanted` regions, by index."""
    is_wanted = np.zeros(len(regions) + 1, bool)
    is_wanted[wanted + 1] = True
    parts, windows_met = defaultdict(list), np.zeros(len(regions), int)
    for runs in regions.runs:
        pixels = runs._replace(values=runs.values * is_wanted[runs.values]).pixels()
        owners, polygons = _polygons(pixels, runs.window)
        windows_met[np.unique(owners)] += 1
        for owner, polygon in zip(owners.tolist(), polygons):
            parts[owner].append(polygon)

    def whole(index: int) -> Any:
        own = parts.pop(index)
        if windows_met[index] > 1:
            # No tolerance only drops the vertices that the windows' edges left on straight lines.
            return shapely.simplify(shapely.union_all(own), 0, preserve_topology=True)
        return own[0] if len(own) == 1 else shapely.multipolygons(own)

    return np.array([whole(index) for index in wanted.tolist()], object)


def _polygons(pixels: np.ndarray, window: Window) -> tuple[np.ndarray, Any]:
    """Each polygon's region, and the polygons. One may not hang together by a corner alone."""
    pieces, count = measure.label(pixels, connectivity=1, return_num=True)
    if not count:
        return np.zeros(0, int), []
    owners = np.zeros(count + 1, np.int32)
    owners[pieces] = pixels - 1
    rings, piece_of_ring = [], []
    for piece, (rows, columns) in enumerate(ndimage.find_objects(pieces)):
        # OpenCV traces pixels' centres. At twice the size, each such pixel touches one corner.
        doubled = (pieces[rows, columns] == piece + 1).view(np.uint8).repeat(2, 1).repeat(2, 0)
        offset = 2 * (columns.start + window[1].start), 2 * (rows.start + window[0].start)
        found, tree = cv2.findContours(
            doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=offset
        )
        rings += [found[n] for n in tree[0, :, 3].argsort(kind="stable")]  # The outer one first.
        piece_of_ring += [piece] * len(found)
    corners = (np.concatenate(rings)[:, 0] + 1) // 2
    ring_of = np.arange(len(rings)).repeat([len(ring) for ring in rings])
    is_new = np.r_[True, (corners[1:] != corners[:-1]).any(axis=1) | (ring_of[1:] != ring_of[:-1])]
    closed = shapely.linearrings(corners[is_new], indices=ring_of[is_new])
    return owners[1:], shapely.polygons(closed, indices=piece_of_ring)


def filled(window: Window, geometries: list[tuple[int, Any]]) -> np.ndarray:
    """A window's map of the geometries' inks, which must rise. Later ones cover earlier ones."""
    rows, columns = window
    canvas = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.int32)
    if not geometries:
        return canvas
    inks, shapes = zip(*geometries)
    parts, shape_of = shapely.get_parts(shapes, return_index=True)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    points, ring_of = shapely.get_coordinates(rings, return_index=True)
    edges = np.flatnonzero(ring_of[1:] == ring_of[:-1])
    # Each edge crosses the middles of the rows from `first` to before `last`.
    row_at = np.floor(points[:, 1] + 0.5).clip(rows.start, rows.stop).astype(int)
    first, last = np.sort([row_at[edges], row_at[edges + 1]], axis=0)
    edge = edges.repeat(last - first)
    y = np.arange(len(edge)) + (last - np.cumsum(last - first)).repeat(last - first)
    (x0, y0), (x1, y1) = points[edge].T, points[edge + 1].T
    x = np.floor(x0 + (y + 0.5 - y0) * (x1 - x0) / (y1 - y0) + 0.5 + _TIE)
    x = x.clip(columns.start, columns.stop).astype(int) - columns.start
    ink = np.array(inks)[shape_of[part_of[ring_of[edge]]]]
    order = np.lexsort((x, y, ink))
    enters, leaves = order[::2], order[1::2]
    for value, row, start, stop in zip(ink[enters], y[enters] - rows.start, x[enters], x[leaves]):
        canvas[row, start:stop] = value
    return canvas
