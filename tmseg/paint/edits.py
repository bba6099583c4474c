"""An edit as the page sends it, checked and turned into a change of a mask."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tmseg.core.records import VOID
from tmseg.paint.mask import OBJECT, TILE, Mask
from tmseg.paint.region import Region

_FARTHEST, _WIDEST = 1e7, 30_000  # What OpenCV can draw.
_MOST_SHOWN_PIXELS = 40_000_000


def require(condition: object) -> None:
    if not condition:
        raise ValueError("a value is out of range")


def region_of(given: Mapping[str, Any], size: tuple[int, int]) -> Region:
    top, left, bottom, right, step = region = Region(*(int(given[n]) for n in Region._fields))
    require(0 <= top < bottom <= size[0] and 0 <= left < right <= size[1])
    require(step > 0 and TILE % step == top % step == left % step == 0)
    require(region.shape[0] * region.shape[1] <= _MOST_SHOWN_PIXELS)
    return region


def drawing(edit: Mapping[str, Any], classes: int, objects: bool) -> Callable[[Mask], Mask]:
    tool = edit["tool"]
    if tool == "delete":
        x, y = (int(each // 1) for each in edit["at"])
        return lambda mask: mask.without_object(x, y)
    points, width = np.array(edit["points"], float), float(edit["width"])
    label = VOID if tool == "eraser" else int(edit["label"])
    require(tool == "eraser" or (tool in ("brush", "polygon") and 0 <= label < classes))
    require(points.shape[1:] == (2,) and np.abs(points).max() < _FARTHEST and 0 <= width < _WIDEST)
    if tool != "polygon":
        require(not objects or label <= 0)
        return lambda mask: mask.with_stroke(points, width, label)
    is_object = objects and label > 0
    return lambda mask: mask.with_polygon(
        points, label + is_object * OBJECT * (mask.last_object + 1)
    )
