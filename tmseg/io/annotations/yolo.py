"""YOLO: a text file for each image, with a class and a polygon on each line, and `data.yaml`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import DataError, SettingError, some
from tmseg.core.header import ClassList, json_digest
from tmseg.core.raster import Window
from tmseg.core.records import VOID, Source, required
from tmseg.core.settings.exporting import ExportSettings
from tmseg.io.annotations import checks, drawing, reading
from tmseg.io.annotations.checks import entry
from tmseg.io.annotations.drawing import Drawing, Frame, Shape
from tmseg.io.annotations.numbering import FoundClass, Numbering, exported_classes
from tmseg.io.annotations.reading import AnnotationRequest, AnnotationSet, Entry
from tmseg.io.annotations.writing import Contents, FolderWriter, Labelled, text_lines
from tmseg.io.annotations.yolo_layout import SPLITS, YoloLayout, find_layout
from tmseg.io.images.opening import open_image

log = logging.getLogger(__name__)
# As shares of the image's side. Larger values are pixels, from a faulty conversion.
_LOWEST, _HIGHEST = -0.5, 1.5


class _Row(NamedTuple):
    """A line. After its points, a model may write its confidence, its track's id, or both."""

    id: int
    values: np.ndarray
    ends_whole: bool

    @property
    def has_extras(self) -> bool:
        return len(self.values) % 2 == 1 or (self.ends_whole and self.values[-1] > 1)

    def points(self, with_extras: bool) -> np.ndarray:
        """(n, 2) shares of the image's sides. Two are a box's centre and size."""
        extras = len(self.values) % 2 or 2 * (with_extras and self.ends_whole)
        return self.values[: len(self.values) - extras].reshape(-1, 2)


def read(request: AnnotationRequest) -> AnnotationSet | None:
    """The polygons of a YOLO data set, or of a model's predictions. None for any other path."""
    if (layout := find_layout(request.path, request.recursive)) is None:
        return None
    own = layout.classes(request.names)
    used, with_extras, predicted = _summary(layout, own, request)
    found = [FoundClass(c.name, c.id) for c in own] if own else map(FoundClass.called, used)
    exported = exported_classes(layout.class_list.parent) if layout.class_list else None
    numbering = Numbering(found := list(found), request.names or exported)
    draw = partial(_drawing, {c.id: numbering[c.name] for c in found}, numbering.uncovered)
    images = request.images if layout.pictures else request.sized()
    given = set(images.keys if images else ())
    keys = request.keys_of(layout.texts | layout.pictures, given)

    def fetch(key: str, text: Path | None, picture: Path | None) -> partial[Drawing]:
        if images and key in given and not picture:
            frame = reading.frame_in(images, key)
        elif picture:
            frame = Frame(required(open_image, picture).size)
        else:
            raise DataError(
                f"{text}: YOLO files do not hold the image's size, and there is no such "
                "image in a folder 'images' beside 'labels', or among the command's images"
            )
        rows = [(row.id, row.points(with_extras)) for row in (_rows(text) if text else ())]
        # A model gives boxes or outlines, never both, so two predicted points are an empty outline.
        return partial(draw, [row for row in rows if len(row[1]) > 1 + predicted], frame)

    entries = {}
    for name, key in keys.items():
        text, picture = layout.texts.get(name), layout.pictures.get(name)
        entries[key] = Entry(text or layout.pictures[name], partial(fetch, key, text, picture))
    if images and (predicted or request.truth) and not layout.pictures:
        undetected = _undetected(images, set(entries), request.path)
        entries |= {key: Entry(request.path, partial(fetch, key, None, None)) for key in undetected}
    return AnnotationSet(numbering, dict(sorted(entries.items())), images=images)


def _summary(
    layout: YoloLayout, classes: ClassList | None, request: AnnotationRequest
) -> tuple[list[str], bool, bool]:
    """The class numbers in use, whether lines end with extras, and whether a model wrote them."""
    known, used, lengths = {each.id for each in classes or ()}, set(), Counter[tuple[int, int]]()
    with_extras, one_track = False, not layout.class_list
    for row in (row for file in layout.texts.values() for row in _rows(file, known)):
        used.add(row.id)
        lengths[len(row.points(False)), len(row.points(True))] += 1
        with_extras |= row.has_extras
        # Track 1 reads like a point on the bottom edge, but no outline touches that only last.
        one_track &= row.ends_whole and len(row.values) > 6 and row.values[1:-2:2].max() < 1
    with_extras = bool(with_extras or one_track)
    predicted = with_extras or bool(request.truth and not layout.class_list)
    outlines = sum(count for points, count in lengths.items() if points[with_extras] > 2)
    boxes = sum(count for points, count in lengths.items() if points[with_extras] == 2)
    if not (predicted and outlines):
        checks.check_boxes(request.path, boxes, boxes + outlines)
    return [str(id_) for id_ in sorted(used)], with_extras, predicted


def _rows(file: Path, known: Collection[int] = ()) -> list[_Row]:
    with entry(file, "the file"):
        lines = checks.checked_count(checks.limited_text(file).splitlines())
    rows = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        with entry(file, f"line {number}"):
            first, *rest = line.split()
            id_, values = checks.whole_number(first, "the class"), np.array(rest, np.float64)
            if known and id_ not in known:
                raise ValueError(f"the class list has no id {id_}")
            ends_whole = bool(rest and rest[-1].isdecimal() and values[-1] >= 1)
            shares = values[: len(values) - ends_whole]
            if not ((shares >= _LOWEST) & (shares <= _HIGHEST)).all():
                raise ValueError("x and y must be shares of the image's sides, from 0 to 1")
            rows.append(_Row(id_, values, ends_whole))
    return rows


def _undetected(images: Source, found: set[str], path: Path) -> list[str]:
    """The images in which a model found nothing, and for which it therefore wrote no file.

    A split with no file at all was not run, and is left out.
    """
    unrun = {key.partition("/")[0] for key in images.keys if "/" in key} & set(SPLITS)
    unrun -= {key.partition("/")[0] for key in found}
    keys = [key for key in images.keys if key not in found and key.partition("/")[0] not in unrun]
    if keys:
        log.info("%s: no text file, and so nothing found, in %s", path, some(keys, 3))
    return keys


def _drawing(
    labels: dict[int | None, int], uncovered: int, rows: list[tuple[int, np.ndarray]], frame: Frame
) -> Drawing:
    """From each row's class number and points. Boxes are void, and smaller polygons lie on top."""
    import cv2

    size, boxes, polygons = frame.size, [], list[Shape]()
    for id_, shares in rows:
        points = shares * size[::-1]
        if len(points) == 2:
            corners = points[0] + points[1] * [[-0.5], [0.5]]
            boxes.append(Shape(VOID, 0, drawing.bounds_of(corners), corners))
        else:
            # The small step keeps a whole pixel whole, though it was stored as a rounded share.
            points = (points + 0.01).astype(np.int32)
            bounds = drawing.bounds_of(points)
            polygons.append(Shape(labels[id_], len(polygons) + 1, bounds, points))
    polygons.sort(key=lambda shape: -cv2.contourArea(shape.outline))
    return Drawing(frame, boxes + polygons, _paint, uncovered)


def _paint(window: Window, outlines: list[tuple[int, np.ndarray]]) -> np.ndarray:
    import cv2

    canvas, corner = drawing.blank(window), drawing.corner_of(window)
    for ink, points in outlines:
        if len(points) == 2:
            drawing.paint_box(canvas, points - corner, ink)
        else:
            cv2.fillPoly(canvas, [(points - corner).astype(np.int32)], ink)
    return canvas


class Writer(FolderWriter):
    """The layout that Ultralytics trains on, with a line for each object or connected piece."""

    needs_images = True

    def __init__(self, contents: Contents, settings: ExportSettings) -> None:
        super().__init__(contents, settings)
        self.held_out: set[str] = set()
        if settings.val_share:
            # A stack's planes are too alike to lie on both sides.
            names = sorted(contents.stacks, key=lambda name: json_digest([contents.seed, name]))
            if len(names) < 2:
                raise SettingError("--val-share needs two images or stacks at least")
            count = min(max(round(settings.val_share * len(names)), 1), len(names) - 1)
            self.held_out = {key for name in names[:count] for key in contents.stacks[name]}

    def _split(self, key: str) -> str:
        return "val" if key in self.held_out else "train"

    def image_folder(self, key: str) -> str:
        return f"images/{self._split(key)}/"

    def names(self, key: str) -> list[str]:
        return [f"labels/{self._split(key)}/{key}.txt"]

    def image_files(self, image: Labelled) -> dict[str, bytes]:
        from tmseg.maps.polygons import linked

        ids = {each.id: number for number, each in enumerate(self.contents.kept)}
        parts = defaultdict(list)
        for index, (label, number, points) in enumerate(self.polygons(image, layered=False)):
            parts[number or -1 - index, label].append(points)
        lines = []
        for (_, label), own in parts.items():
            shares = (linked(own) + 0.5) / image.labels.shape[::-1]
            lines.append(" ".join([str(ids[label]), *(f"{v:.6f}" for v in shares.ravel())]))
        return {self.names(image.key)[0]: text_lines(lines)}

    def common_files(self, keys: Sequence[str]) -> dict[str, bytes]:
        import yaml

        names = dict(enumerate(each.name for each in self.contents.kept))
        val = "images/val" if self.held_out else "images/train"
        content = {"train": "images/train", "val": val, "names": names}
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        note = "# val is train, so a trainer's scores say nothing. Export with --val-share 0.2.\n"
        return {"data.yaml": (note * (not self.held_out) + text).encode()}
