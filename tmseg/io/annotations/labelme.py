"""labelme: a JSON file of shapes for each image, painted in their order."""

import base64
import json
import logging
from collections.abc import Sequence
from functools import partial
from math import dist
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from tmseg.core.errors import DataError, some
from tmseg.core.raster import Window
from tmseg.core.records import VOID
from tmseg.io.annotations import checks, drawing
from tmseg.io.annotations.checks import Size, entry
from tmseg.io.annotations.drawing import Drawing, Frame, Shape
from tmseg.io.annotations.numbering import FoundClass, Numbering, exported_classes
from tmseg.io.annotations.reading import AnnotationRequest, AnnotationSet, Entry, by_key, files_in
from tmseg.io.annotations.writing import FolderWriter, Labelled, listable, text_lines
from tmseg.io.images.opening import open_image
from tmseg.io.images.pictures import decode
from tmseg.io.masks.class_lists import read_class_list

log = logging.getLogger(__name__)
_CLASS_LIST = "labels.txt"
_IGNORE = "__ignore__"
# In pixels, as labelme's own conversion has them.
_STROKE_WIDTH, _DOT_RADIUS = 10, 5
_POINT_COUNTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,), "line": (2,)}
_POLYGONS = {"polygon", "oriented_rectangle", "rotation"}
_LINES, _DOTS = {"line", "linestrip"}, {"point", "points"}


def read(request: AnnotationRequest) -> AnnotationSet | None:
    path, files = request.path, files_in(request, {".json"})
    found: dict[str, set[tuple[str, str]]] = {}
    for name, file in files.items():
        text = checks.limited_text(file)
        if '"shapes"' in text or '"imagePath"' in text:
            found[name] = {shape[:2] for shape in _shapes(checks.read_json(file), file)}
    if not found:
        return None
    for file in (file for name, file in files.items() if name not in found):
        checks.read_json(file)  # It may be one that was cut short.
        log.warning("%s: passed over, since it is not labelme's", file)
    names, kinds = ({shape[n] for own in found.values() for shape in own} for n in (0, 1))
    if kinds == {"rectangle"}:
        log.warning("%s: every shape is a rectangle, and all its pixels count as the class", path)
    strokes = bool(kinds) and kinds <= _LINES | _DOTS
    numbering = _numbering(sorted(names), request, strokes)
    entries = {name: Entry(files[name], partial(_fetch, files[name], numbering)) for name in found}
    return AnnotationSet(numbering, by_key(entries, request))


def _numbering(names: list[str], request: AnnotationRequest, strokes: bool) -> Numbering:
    folder = request.path if request.path.is_dir() else request.path.parent
    has_list = not request.names and (folder / _CLASS_LIST).is_file()
    own = read_class_list(folder / _CLASS_LIST) if has_list else ()
    listed = request.names or exported_classes(folder) or own
    numbering = Numbering(map(FoundClass.called, names), listed, strokes)
    if unlisted := sorted(set(numbering.unlisted) - {each.name for each in own}):
        log.warning("%s: classes that the list lacks: %s", request.path, some(unlisted))
    return numbering


def _shapes(document: Any, file: Path) -> list[tuple[str, str, Any]]:
    """Each shape's class, kind and fields."""
    shapes = []
    with entry(file, "the file"):
        for number, shape in enumerate(checks.checked_count(document["shapes"])):
            with entry(file, f"shapes[{number}]"):
                kind = str(shape.get("shape_type") or "polygon")
                shapes.append((checks.class_name(shape["label"]), kind, shape))
    return shapes


def _fetch(file: Path, numbering: Numbering) -> partial[Drawing]:
    document = checks.read_json(file)
    with entry(file, "the file"):
        return partial(_drawing, file, _size(document, file), _shapes(document, file), numbering)


def _size(document: Any, file: Path) -> Size:
    """Early versions of labelme did not store it."""
    if document.get("imageHeight") is not None:
        return checks.checked_size(document["imageHeight"], document["imageWidth"])
    if document.get("imageData"):
        return open_image(base64.b64decode(document["imageData"]), f"{file}'s image").size
    if not (image := file.parent / PureWindowsPath(document["imagePath"]).as_posix()).is_file():
        raise DataError(f"{file}: it has no imageHeight, and its image, {image}, is not there")
    return open_image(image).size


def _drawing(
    file: Path, size: Size, shapes: list[tuple[str, str, Any]], numbering: Numbering
) -> Drawing:
    """Shapes with one label and `group_id` are one object, as in labelme's own conversion."""
    drawn, numbers = [], dict[object, int]()
    for index, (name, kind, fields) in enumerate(shapes):
        with entry(file, where := f"shapes[{index}] ({name})"):
            points, mask = checks.vertices(fields["points"], size), None
            if kind not in {*_POINT_COUNTS, *_POLYGONS, *_LINES, *_DOTS}:
                raise ValueError(f"tmseg does not know the shape_type '{kind}'")
            if len(points) not in _POINT_COUNTS.get(kind, [len(points)]):
                raise ValueError(f"a {kind} has 2 points, not {len(points)}")
            reach = dist(*points) + 1 if kind == "circle" else _STROKE_WIDTH
            if kind == "mask":
                picture = decode(base64.b64decode(fields["mask"]), f"{file}: {where}")
                mask = np.atleast_3d(np.asarray(picture))[..., :3].any(axis=2)
                points, reach = np.trunc(points), max(mask.shape)
            group = index if fields.get("group_id") is None else (name, fields["group_id"])
            number = numbers.setdefault(group, len(numbers) + 1)
        if len(points):
            bounds = drawing.bounds_of(points, reach)
            drawn.append(Shape(numbering[name], number, bounds, (kind, points, mask)))
    return Drawing(Frame(size), drawn, _paint, numbering.uncovered)


def _paint(window: Window, outlines: list[tuple[int, Any]]) -> np.ndarray:
    canvas = Image.fromarray(drawing.blank(window))
    pen, corner = ImageDraw.Draw(canvas), drawing.corner_of(window)
    for ink, (kind, vertices, mask) in outlines:
        # Pillow rounds towards zero, so it is done here, before the window shifts the zero.
        vertices = vertices if kind in {"circle", *_DOTS} else np.trunc(vertices)
        points = [(x, y) for x, y in (vertices - corner).tolist()]
        x, y = zip(*points)
        if kind in _POLYGONS and len(points) > 2:
            pen.polygon(points, ink)
        elif kind == "rectangle":
            pen.rectangle((min(x), min(y), max(x), max(y)), ink)
        elif kind == "circle":
            pen.circle(points[0], dist(*points), ink)
        elif kind == "mask":
            canvas.paste(ink, (int(min(x)), int(min(y))), Image.fromarray(mask))
        elif kind in _LINES:
            pen.line(points, ink, _STROKE_WIDTH)
        elif kind in _DOTS:
            for point in points:
                pen.circle(point, _DOT_RADIUS, ink)
    return np.asarray(canvas)


class Writer(FolderWriter):
    """Each image with its JSON beside it, and the list for labelme's `--labels`."""

    needs_images = needs_plain_pictures = holds_void = True

    def image_folder(self, key: str) -> str:
        return ""

    def names(self, key: str) -> list[str]:
        return [f"{key}.json"]

    def image_files(self, image: Labelled) -> dict[str, bytes]:
        names = {each.id: each.name for each in self.contents.classes} | {VOID: _IGNORE}
        fixed: dict[str, Any] = {"description": "", "shape_type": "polygon", "flags": {}}
        shapes = [
            {"label": names[label], "points": points.astype(float).tolist()}
            | {"group_id": number or None, **fixed}
            for label, number, points in self.polygons(image, layered=True)
        ]
        picture = image.picture if image.embeds_picture else None
        embedded = picture and base64.b64encode(picture).decode()
        document: dict[str, Any] = {"version": "5.5.0", "flags": {}, "shapes": shapes}
        document |= {"imagePath": image.file_name.rpartition("/")[2], "imageData": embedded}
        document |= dict(zip(["imageHeight", "imageWidth"], image.labels.shape))
        return {self.names(image.key)[0]: json.dumps(document).encode()}

    def common_files(self, keys: Sequence[str]) -> dict[str, bytes]:
        # labelme's conversion scripts insist on these first two lines.
        names = [listable(each.name) for each in self.contents.kept]
        return {_CLASS_LIST: text_lines([_IGNORE, "_background_", *names])}
