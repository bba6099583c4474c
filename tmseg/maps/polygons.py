"""A label map as polygons, for the formats that hold nothing else.

Vertices are pixels of the region, and a polygon includes its outline. That is how Pillow and
OpenCV fill, so with no tolerance both give every pixel back.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise
from math import ceil

import cv2
import numpy as np
from scipy.spatial import KDTree

from tmseg.maps.regions import find_regions

# Small and thin regions are simplified less, so that they keep their shape.
_MOST_TOLERANCE_PER_LENGTH = 1 / 50
_MOST_TOLERANCE_PER_WIDTH = 1 / 6


def polygons(
    labels: np.ndarray,
    uncovered: Collection[int],
    tolerance: float,
    min_area: int,
    layered: bool,
    objects: np.ndarray | None = None,
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each piece's label, its object or 0, and its (n, 2) vertices as x, y; enclosing ones first.

    A hole is joined to the outline by a slit of no width. If `layered`, the polygons are meant
    to be painted in order: each then runs on under the later ones, which leaves no gaps
    between them and needs a slit only for a hole that nothing fills.
    """
    # Number the objects and the other regions alike, so that touching objects stay apart.
    wholes = find_regions(labels, objects, ())
    codes = np.where(wholes.objects, labels.max() + 1 + np.arange(len(wholes)), wholes.labels)
    whole_of = dict(zip(codes.tolist(), zip(wholes.labels.tolist(), wholes.objects.tolist())))
    coded = without_specks(codes[wholes[:, :] - 1], min_area)
    pieces = find_regions(coded, None, codes[np.isin(wholes.labels, list(uncovered))])
    regions = pieces[:, :]
    boxes = [np.s_[top:bottom, left:right] for top, left, bottom, right in pieces.boxes.tolist()]
    order = np.argsort([-regions[box].size for box in boxes], kind="stable")
    turns = np.full(len(boxes) + 1, -1, np.int32)
    turns[order + 1] = np.arange(len(boxes))
    turn_at = turns[regions]
    margin = ceil(tolerance) + 1 if layered and tolerance else 0
    for turn, region in enumerate(order):
        rows, columns = (slice(max(s.start - margin, 0), s.stop + margin) for s in boxes[region])
        window = turn_at[rows, columns]
        mask = _under_later(window, turn, margin) if layered else window == turn
        corner = columns.start, rows.start
        label, number = whole_of[pieces.labels[region]]
        yield label, number, _outline(mask, corner, labels.shape, tolerance)


def linked(parts: list[np.ndarray]) -> np.ndarray:
    """One path round several polygons, which goes to each and back where they are nearest."""
    path = parts[0]
    for part in parts[1:]:
        distances, nearest = KDTree(path).query(part)
        start = distances.argmin()
        at = nearest[start]
        path = np.concatenate([path[: at + 1], part[start:], part[: start + 1], path[at:]])
    return path


def without_specks(labels: np.ndarray, min_area: int) -> np.ndarray:
    """Regions of under `min_area` pixels take the labels around them."""
    regions = find_regions(labels, None, ())
    pending = (regions.pixels < min_area)[regions[:, :] - 1]
    if pending.all():
        return labels
    labels, (height, width) = labels.copy(), labels.shape
    y, x = np.nonzero(pending)
    while len(y):
        for down, right in (0, -1), (-1, 0), (0, 1), (1, 0):
            near_y, near_x = np.clip(y + down, 0, height - 1), np.clip(x + right, 0, width - 1)
            ready = ~pending[near_y, near_x]
            labels[y[ready], x[ready]] = labels[near_y[ready], near_x[ready]]
            pending[y[ready], x[ready]] = False
            y, x = y[~ready], x[~ready]
    return labels


def _under_later(turn_at: np.ndarray, turn: int, margin: int) -> np.ndarray:
    """The region, with a margin and its holes wherever later regions will cover them."""
    mask, later = (turn_at == turn).view(np.uint8), turn_at >= turn
    for _ in range(margin):
        mask = cv2.dilate(mask, np.ones((3, 3), np.uint8)) & later
    count, gaps = cv2.connectedComponents(np.pad(1 - mask, 1, constant_values=1), connectivity=4)
    stays_open = np.zeros(count, bool)
    stays_open[gaps[np.pad(~later, 1, constant_values=True)]] = True
    return ~stays_open[gaps[1:-1, 1:-1]]


def _outline(
    mask: np.ndarray, corner: tuple[int, int], size: tuple[int, ...], tolerance: float
) -> np.ndarray:
    """One closed path round a connected mask and each of its holes."""
    contours, tree = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    is_hole = tree[0, :, 3] >= 0
    order = sorted(range(len(contours)), key=lambda n: (is_hole[n], contours[n][:, 0, 1].min()))
    # Each ring starts at its top, where its slit leaves it.
    rings = [np.roll(ring, -ring[:, 1].argmin(), 0) for ring in (contours[n][:, 0] for n in order)]
    slits = _slits(mask, rings)
    width = 2 * np.count_nonzero(mask) / sum(map(len, rings))
    tolerance = min(tolerance, width * _MOST_TOLERANCE_PER_WIDTH)
    paths: dict[int, list[np.ndarray]] = {}
    for number in reversed(range(len(rings))):
        ring = np.concatenate([rings[number], rings[number][:1]]) + np.array(corner, np.int32)
        allowed = min(tolerance, len(ring) * _MOST_TOLERANCE_PER_LENGTH)
        stops = sorted({0, len(ring) - 1, *slits[number], *_frame_stops(ring, size)})
        path = [ring[:1]]
        for start, stop in pairwise(stops):
            for hole in slits[number].get(start, ()):
                path += [*paths.pop(hole), ring[start : start + 1]]
            path.append(_simplified(ring[start : stop + 1], allowed)[1:])
        paths[number] = [np.concatenate(path)]
    points = paths[0][0][:-1]
    # Readers want three vertices, even of a dot or a line.
    return np.pad(points, ((0, max(3 - len(points), 0)), (0, 0)), "edge")


def _slits(mask: np.ndarray, rings: list[np.ndarray]) -> list[dict[int, list[int]]]:
    """For each ring, the holes that hang from each of its points.

    A slit runs straight up from a hole's top, inside the mask, to a ring that starts higher.
    """
    slits: list[dict[int, list[int]]] = [{} for _ in rings]
    if len(rings) == 1:
        return slits
    owner: dict[tuple[int, ...], tuple[int, int]] = {}
    for number, ring in enumerate(rings):
        for position, point in enumerate(ring.tolist()):
            owner.setdefault(tuple(point), (number, position))
    for hole, ring in enumerate(rings[1:], 1):
        x, y = ring[0].tolist()
        gaps_above = np.flatnonzero(~mask[:y, x])
        number, position = owner[x, gaps_above[-1] + 1 if len(gaps_above) else 0]
        slits[number].setdefault(position, []).append(hole)
    return slits


def _frame_stops(ring: np.ndarray, size: tuple[int, ...]) -> list[int]:
    """Where the ring meets or leaves a side of the image. Cutting there would open a gap."""
    sides = np.concatenate([ring == 0, ring == (size[1] - 1, size[0] - 1)], axis=1)
    changes, side = np.nonzero(sides[1:] != sides[:-1])
    return (changes + sides[changes + 1, side]).tolist()


def _simplified(arc: np.ndarray, tolerance: float) -> np.ndarray:
    """Fewer vertices between the same ends."""
    if len(arc) <= 2:
        return arc
    if not tolerance:
        steps = np.diff(arc, axis=0)
        return arc[np.r_[True, (steps[1:] != steps[:-1]).any(axis=1), True]]
    if (arc[0] == arc[-1]).all():
        # OpenCV would choose other ends for a closed arc.
        far = np.square(arc - arc[0], dtype=np.int64).sum(axis=1).argmax()
        first, second = (_simplified(half, tolerance) for half in (arc[: far + 1], arc[far:]))
        return np.concatenate([first, second[1:]])
    return cv2.approxPolyDP(arc, tolerance, closed=False)[:, 0]
