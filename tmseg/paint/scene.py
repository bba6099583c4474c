"""The objects that the user sees in a region, and the gestures that correct them.

An object is either kept, which means that it is in the mask, or only proposed by the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from tmseg.core.raster import Window
from tmseg.core.records import VOID
from tmseg.paint.mask import BACKGROUND, OBJECT, Mask, objects_of
from tmseg.paint.region import Region
from tmseg.paint.shapes import inside_polygon, under_stroke

# A proposal is no longer shown once this share of it is background, or is painted in any way.
_REJECTED_SHARE, _SETTLED_SHARE = 0.3, 0.8
# An outline inside an old object redraws it if it has this share of its area. A smaller one lies
# on top of it. The second share holds if their classes differ, as for a nucleus in a cell.
_REDRAWN_SHARE, _REDRAWN_AS_OTHER_SHARE = 0.2, 0.6
# A line of this width leaves no two pixels on its opposite sides adjacent.
_CUT_WIDTH = 1.5


class DeclinedError(Exception):
    """An edit has nothing to act on. The page shows the message, and does not try again."""


@dataclass(frozen=True)
class FoundObjects:
    """What a model found in a region of an image, at full size."""

    region: Region
    values: np.ndarray  # As in a mask, with VOID where the image has no data.
    confidences: dict[int, float] = field(default_factory=dict)  # By the objects' numbers.
    # From the pixels that are taken and a click's x and y, the pixels of the missed object there.
    outline_at: Callable[[np.ndarray, int, int], np.ndarray] | None = None

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each pixel's object number, or 0."""
        return objects_of(self.values)

    @cached_property
    def boxes(self) -> list[Window]:
        """The bounding box of object n, at index n - 1."""
        return ndimage.find_objects(self.numbers)

    @cached_property
    def areas(self) -> np.ndarray:
        """The area of object n, at index n."""
        return np.bincount(self.numbers.ravel())


class Scene:
    """A mask and a model's objects. `shown` has the mask's values, and the proposals' negated.

    Each gesture changes `shown`, and `result` gives the new mask. Points are (x, y) in the region.
    """

    def __init__(self, mask: Mask, found: FoundObjects, shown: np.ndarray | None = None) -> None:
        self._mask, self._found, self._last_number = mask, found, mask.last_object
        self._before = shown_objects(mask, found) if shown is None else shown
        self.shown = self._before.copy()

    def result(self) -> Mask:
        """The mask after the gestures."""
        region, changed = self._found.region, self.shown != self._before
        if not changed.any():
            return self._mask

        def change(tile: Region, old: np.ndarray) -> np.ndarray:
            here, new = tile.within(region), old.copy()
            np.copyto(new[region.within(tile)], self.shown[here].clip(VOID), where=changed[here])
            return new

        left, top, width, height = cv2.boundingRect(changed.view(np.uint8))
        top, left = top + region.top, left + region.left
        return self._mask.changed([Region(top, left, top + height, left + width)], change)

    def click(self, point: np.ndarray, label: int) -> None:
        """Keep a proposal, remove a kept object, or outline a missed one, as class `label`.

        A kept object of another class is not removed, but gets this class.
        """
        if (value := self._object_at(point)) is None:
            if not (self._found.outline_at and self._holds(point)):
                raise DeclinedError("There is no prediction here yet.")
            taken = (np.abs(self.shown) >= OBJECT) | (self._found.values == VOID)
            x, y = point.astype(int).tolist()
            if taken[y, x]:
                raise DeclinedError("The image has no data there.")
            self._keep(self._found.outline_at(taken, x, y) & ~taken, label)
        elif value > 0 and value % OBJECT == label:
            self.remove(point)
        else:
            self._keep(self.shown == value, label)

    def remove(self, point: np.ndarray) -> None:
        """Turn the object under a point into background."""
        if (value := self._object_at(point)) is None:
            raise DeclinedError("There is no object there to remove.")
        self.shown[self.shown == value] = BACKGROUND

    def split(self, points: np.ndarray) -> None:
        """Cut each object that a line crosses, and keep the pieces."""
        line = under_stroke(points, self.shown.shape, _CUT_WIDTH)
        crossed = self._objects_under(line)
        if sum(self._cut(value, line) for value in crossed):
            return
        # The line stops short of an edge. Make it longer, for the object that holds most of it.
        reach = points[-1] - points[0]
        longer = np.vstack([points[0] - reach, points, points[-1] + reach])
        line = under_stroke(longer, line.shape, _CUT_WIDTH)
        if not (crossed and self._cut(crossed[0], line)):
            raise DeclinedError("To split an object, draw a line right across it.")

    def join(self, points: np.ndarray) -> None:
        """Make one kept object of those that a drag passes over, and bridge any gap."""
        crossed = self._objects_under(under_stroke(points, self.shown.shape, _CUT_WIDTH))
        if len(crossed) < 2:
            raise DeclinedError("To join objects, drag from one to the other.")
        parts = [self.shown == value for value in crossed]
        joined = np.logical_or.reduce(parts)
        if ndimage.label(joined[_box(joined)])[1] > 1:
            width = 2 * min(_radius(part[_box(part)]) for part in parts)
            bridge = under_stroke(points, joined.shape, width) & _convex_hull(joined)
            joined |= bridge & (np.abs(self.shown) < OBJECT)
        self._keep(joined, abs(crossed[0]) % OBJECT)

    def brush(self, points: np.ndarray, width: float) -> None:
        """Add a stroke to the object in which it starts. From outside, it paints background."""
        stroke, value = under_stroke(points, self.shown.shape, width), self._object_at(points[0])
        if value is not None and value < 0:
            self._keep(stroke | (self.shown == value), -value % OBJECT)
        else:
            self.shown[stroke] = value or BACKGROUND

    def outline(self, points: np.ndarray, label: int) -> None:
        """Add a polygon as an object. It replaces a kept object that it redraws."""
        new = inside_polygon(points, self.shown.shape)
        for value in [value for value in self._objects_under(new) if value > 0]:
            old = self.shown == value
            least = _REDRAWN_SHARE if value % OBJECT == label else _REDRAWN_AS_OTHER_SHARE
            old_area, new_area, common = map(np.count_nonzero, (old, new, old & new))
            if common > min(old_area, new_area) / 2 and new_area >= least * old_area:
                box = _box(old)
                self.shown[box][old[box] & ~_remainder(old[box], new[box])] = BACKGROUND
        self._keep(new, label)

    def accept(self, box: Window) -> None:
        """Keep the proposals that lie mostly in a box, and make the rest of it background."""
        proposed = objects_of(-self.shown)
        areas = np.bincount(proposed.ravel())
        is_inside = np.bincount(proposed[box].ravel(), minlength=len(areas)) > areas / 2
        is_inside[0] = False
        numbers, chosen = self._last_number + np.cumsum(is_inside), is_inside[proposed]
        self.shown[chosen] = -self.shown[chosen] % OBJECT + OBJECT * numbers[proposed[chosen]]
        self._last_number = int(numbers[-1])
        self.shown[box][(self.shown[box] == VOID) & (self._found.values[box] != VOID)] = BACKGROUND

    def _keep(self, pixels: np.ndarray, label: int) -> None:
        self._last_number += 1
        self.shown[pixels] = label + OBJECT * self._last_number

    def _holds(self, point: np.ndarray) -> bool:
        return bool(np.all((point >= 0) & (point < self.shown.shape[::-1])))

    def _object_at(self, point: np.ndarray) -> int | None:
        value = self.shown.item(int(point[1]), int(point[0])) if self._holds(point) else VOID
        return value if abs(value) >= OBJECT else None

    def _objects_under(self, pixels: np.ndarray) -> list[int]:
        """The values of the objects that hold any of the pixels, the one with most first."""
        values, counts = np.unique(self.shown[pixels], return_counts=True)
        return [value for value in values[np.argsort(-counts)].tolist() if abs(value) >= OBJECT]

    def _cut(self, value: int, line: np.ndarray) -> bool:
        """Split one object if the line divides it, and say whether it did."""
        whole = self.shown == value
        own = whole[box := _box(whole)].copy()
        pieces, count = ndimage.label(own & ~line[box])
        # Crumbs that the line leaves along an edge are no objects.
        large = np.flatnonzero(np.bincount(pieces.ravel())[1:] > max(2, own.sum() / 50)) + 1
        if len(large) < 2 or count <= ndimage.label(own)[1]:
            return False
        nearest = ndimage.distance_transform_edt(~np.isin(pieces, large), None, False, True)
        for piece in large:
            whole[box] = own & (pieces[tuple(nearest)] == piece)
            self._keep(whole, abs(value) % OBJECT)
        return True


def shown_objects(mask: Mask, found: FoundObjects) -> np.ndarray:
    """The mask's values in the found region, with the open proposals as negated values.

    A proposal is open until the user has kept it, removed it or drawn its object.
    """
    values = mask.read(found.region)
    painted = values != VOID
    numbers, paint = found.numbers[painted], values[painted]
    settled = np.bincount(numbers, minlength=len(found.areas))
    rejected = np.bincount(numbers[paint == BACKGROUND], minlength=len(found.areas))
    is_open = (settled < _SETTLED_SHARE * found.areas) & (rejected < _REJECTED_SHARE * found.areas)
    is_open[0] = False
    proposed, kept_areas = is_open[found.numbers] & ~painted, np.bincount(objects_of(paint))
    for number in np.flatnonzero(is_open & (settled > rejected)):
        own = found.numbers[box := found.boxes[number - 1]] == number
        kept = objects_of(values[box])
        # The kept objects that lie mostly inside this proposal are what it was meant to be.
        is_meant = np.bincount(kept[own], minlength=len(kept_areas)) > kept_areas / 2
        if (drawn := is_meant[kept] & (kept > 0)).any():
            proposed[box] &= ~own | _remainder(own, drawn)
    return np.negative(found.values, out=values, where=proposed)


def _remainder(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """What is left of an old object as an object of its own, once `new` is drawn inside it.

    If `old` was two objects taken for one, that is the other. A rim round `new` is dropped.
    """
    side = int(_radius(new)) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    rest = ndimage.binary_opening(old & ~new, disc)
    is_rim = not rest.any() or _convex_hull(rest)[new].mean() > 0.25
    return np.zeros_like(rest) if is_rim else rest


def _box(pixels: np.ndarray) -> Window:
    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    return slice(top, top + height), slice(left, left + width)


def _radius(pixels: np.ndarray) -> float:
    """The radius of the largest disc that fits inside."""
    return float(ndimage.distance_transform_edt(np.pad(pixels, 1)).max())


def _convex_hull(pixels: np.ndarray) -> np.ndarray:
    corners = cv2.convexHull(cv2.findNonZero(pixels.view(np.uint8)))
    return cv2.fillConvexPoly(np.zeros(pixels.shape, np.uint8), corners, 1) > 0
