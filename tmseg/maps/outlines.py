"""Between regions and shapely's geometries, in coordinates whose whole numbers are pixel corners.

An outline runs along the edges of its region's pixels, and filling takes the pixels whose centres
lie inside. So each undoes the other, and a polygon's area is its count of pixels.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from tmseg.core.raster import Window
from tmseg.maps.regions import Regions, joined

# A centre that lies on an edge goes to the shape on its left, as in ImageJ.
_TIE = 1e-8
_RUNS_AT_ONCE = 200_000


def outlines(regions: Regions, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some of the `wanted` indices at a time, with a valid polygon or multipolygon for each.

    They are traced from the regions' runs, so the windows leave no seams to mend.
    """
    turn_of = np.full(len(regions) + 1, -1, np.int32)
    turn_of[wanted + 1] = np.arange(len(wanted))
    tables = []
    for runs in regions.runs:
        y, x = runs.starts()
        table = np.array([turn_of[runs.values], y, x, x + runs.lengths], np.int32)
        tables.append(table[:, table[0] >= 0])
    table = np.concatenate(tables, axis=1)
    del tables
    table = table[:, np.lexsort(table[2::-1])]
    cuts = np.unique(table[0].searchsorted(table[0, ::_RUNS_AT_ONCE]))
    for batch in np.split(table, cuts, axis=1)[1:]:
        yield wanted[batch[0, 0] : batch[0, -1] + 1], _geometries(*batch)


def _geometries(region: np.ndarray, y: np.ndarray, start: np.ndarray, stop: np.ndarray) -> Any:
    """Each run has an edge up its left end and one down its right: edges 2i and 2i + 1."""
    goes_on = (region[1:] == region[:-1]) & (y[1:] == y[:-1]) & (start[1:] == stop[:-1])
    begins, ends = np.r_[True, ~goes_on], np.r_[~goes_on, True]
    region, y = region[begins] - region[0], y[begins]
    x = np.column_stack([start[begins], stop[ends]])
    # A valid polygon does not hang together by a corner, but its hole may touch its outline at one.
    following = _following(region, y, x, across_corners=False)
    part = joined(len(y), np.array([np.arange(x.size), following], np.int32) // 2)
    following = _following(part, y, x, across_corners=True)
    edges, ring, part_of_ring = _rings(following, part)
    turns = x.flat[edges] != x.flat[following[edges]]
    edges, ring = edges[turns], ring[turns]
    corners = np.empty((len(edges), 2, 2))
    corners[:, 0, 0], corners[:, 1, 0] = x.flat[edges], x.flat[following[edges]]
    corners[..., 1] = (y[edges // 2] + edges % 2)[:, None]
    rings = shapely.linearrings(corners.reshape(-1, 2), indices=ring.repeat(2))
    polygons = shapely.polygons(rings, indices=part_of_ring)
    owner = region[np.unique(part, return_index=True)[1]]
    is_alone, geometries = np.bincount(owner)[owner] == 1, np.empty(owner[-1] + 1, object)
    geometries[owner[is_alone]] = polygons[is_alone]
    if not is_alone.all():
        shapely.multipolygons(polygons[~is_alone], indices=owner[~is_alone], out=geometries)
    return geometries


def _following(group: np.ndarray, y: np.ndarray, x: np.ndarray, across_corners: bool) -> np.ndarray:
    """Each edge's successor: between two rows, the nth to arrive leads to the nth to leave."""
    line = (group * np.int64(y.max() + 2) + y)[:, None]
    tie = np.array([0, 1] if across_corners else [1, 0])
    arrivals, departures = (
        np.argsort(((line + below) * (x.max() + 1) + x) * 2 + tie, axis=None, kind="stable")
        for below in ([0, 1], [1, 0])
    )
    following = np.empty(x.size, np.int32)
    following[arrivals] = departures
    return following


def _rings(following: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges in walking order, each one's ring, and each ring's part; outer rings first."""
    count = len(following)
    ring = joined(count, np.array([np.arange(count), following], np.int32))
    _, firsts, lengths = np.unique(ring, return_index=True, return_counts=True)
    order = np.argsort(part[firsts // 2], kind="stable")
    # Lead from each ring's end on to the next ring, so that one search walks them all.
    onward = np.arange(count, dtype=np.int32)
    onward[firsts[order]] = np.roll(firsts[order], -1)
    path = sparse.csr_array(
        (np.ones(count), onward[following], np.arange(count + 1, dtype=np.int32))
    )
    edges = breadth_first_order(path, 0, return_predecessors=False)
    return edges, np.arange(len(order)).repeat(lengths[order]), part[firsts[order] // 2]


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
    spans = ink[enters], y[enters] - rows.start, x[enters], x[leaves]
    for value, row, start, stop in zip(*(each.tolist() for each in spans)):
        canvas[row, start:stop] = value
    return canvas
