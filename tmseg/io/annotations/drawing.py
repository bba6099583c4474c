"""One image's shapes as maps of classes and of objects, whole or by window."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.planes import Plane
from tmseg.core.raster import Raster, Window
from tmseg.core.records import VOID, Record
from tmseg.core.settings.images import MAX_PIXELS
from tmseg.io.annotations.checks import Size
from tmseg.io.images.pixels import upright, upright_size

# Paints outlines in order, each with its ink, on an int32 map of the window that starts as 0.
Painter = Callable[[Window, list[tuple[int, Any]]], np.ndarray]


class Frame(NamedTuple):
    """What shapes must know of their image."""

    size: Size
    calibration: Calibration = Calibration()
    orientation: int = 1  # A TIFF's tag, which `size` already follows.
    channels: int = 1  # The pages that ImageJ counts for each plane.


class Shape(NamedTuple):
    label: int
    number: int  # Of the object that it is part of, or 0.
    bounds: Sequence[float]  # Left, top, right, bottom. They may be too wide.
    outline: Any  # Whatever the format's painter takes.
    confidence: float | None = None


def bounds_of(points: np.ndarray, margin: float = 1) -> Sequence[float]:
    """The left, top, right and bottom of (n, 2) points, with a margin."""
    return [*(points.min(axis=0) - margin), *(points.max(axis=0) + margin)]


def overlapping(bounds: np.ndarray, other: Any) -> Any:
    """Which of the (n, 4) bounds meet the other one."""
    return ((bounds[:, :2] <= other[2:]) & (bounds[:, 2:] >= other[:2])).all(axis=1)


class Drawing:
    """Later shapes cover earlier ones. Each format is painted as its own tool would.

    `ground` is the label of the pixels that no shape covers.
    Shapes that were drawn on a TIFF's stored rows are painted so, and turned by its `orientation`.
    """

    def __init__(
        self, frame: Frame, shapes: list[Shape], paint: Painter, ground: int, orientation: int = 1
    ) -> None:
        self._frame, self._paint, self._orientation = frame, paint, orientation
        self._outlines = [shape.outline for shape in shapes]
        self._bounds = np.array([shape.bounds for shape in shapes], float).reshape(-1, 4)
        labels = np.array([ground, *(shape.label for shape in shapes)], np.int32)
        numbers = np.array([0, *(shape.number for shape in shapes)], np.int32)
        numbers[np.isin(labels, [ground, VOID])] = 0
        self._by_ink = {"labels": labels, "objects": numbers}
        self._confidences = {
            number: shape.confidence
            for number, shape in zip(numbers[1:].tolist(), shapes)
            if number and shape.confidence is not None
        }

    def record(self, key: str, has_objects: bool, plane: Plane | None) -> Record:
        """The shapes as a record of labels. A map too large for memory is drawn as it is read."""
        size, calibration = self._frame.size, self._frame.calibration
        names = ["labels", "objects"] if has_objects else ["labels"]
        arrays: dict[str, Any]
        if size[0] * size[1] > MAX_PIXELS and self._orientation == 1:
            int32 = np.dtype(np.int32)
            arrays = {name: Raster(key, size, int32, partial(self._read, name)) for name in names}
        else:
            height, width = upright_size(size, self._orientation)
            inks = self._inks((slice(0, height), slice(0, width)))
            inks = np.ascontiguousarray(upright(inks, self._orientation))
            arrays = {name: self._by_ink[name][inks] for name in names}
        notes: dict[str, Any] = {"plane": plane and plane.to_json()}
        notes["calibration"] = calibration.to_json()
        notes["orientation"] = self._frame.orientation != 1 and self._frame.orientation
        notes = {name: note for name, note in notes.items() if note}
        record = Record(key, Kind.LABELS, Geometry.plain(size), arrays, notes)
        return record.with_confidences(self._confidences) if has_objects else record

    def _read(self, name: str, window: Window) -> np.ndarray:
        return self._by_ink[name][self._inks(window)]

    def _inks(self, window: Window) -> np.ndarray:
        rows, columns = window
        bounds = columns.start, rows.start, columns.stop, rows.stop
        near = np.flatnonzero(overlapping(self._bounds, bounds)).tolist()
        return self._paint(window, [(n + 1, self._outlines[n]) for n in near])


def blank(window: Window) -> np.ndarray:
    """An int32 map of the window, all 0."""
    return np.zeros([span.stop - span.start for span in window], np.int32)


def corner_of(window: Window) -> np.ndarray:
    """The x and y of the window's top left corner."""
    return np.array([window[1].start, window[0].start])


def paint_box(canvas: np.ndarray, corners: np.ndarray, ink: int) -> None:
    """Fill the box between two (x, y) corners with `ink`."""
    (left, top), (right, bottom) = np.rint(corners).clip(0).astype(int)
    canvas[top:bottom, left:right] = ink
