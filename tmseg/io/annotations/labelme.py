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
from tmseg.core.records import VOID
from tmseg.io.annotations import reading
from tmseg.io.annotations.reading import BACKGROUND, AnnotationSet, Entry, Request, Size, entry
from tmseg.io.annotations.writing import FolderWriter, Labelled, listable, text_lines
from tmseg.io.images.pixels import decode, read_pixels
from tmseg.io.keys.listing import key_of, walk
from tmseg.io.masks.class_lists import MAX_ID, read_class_list
from tmseg.io.output.folder_index import INDEX, read_index

log = logging.getLogger(__name__)
_CLASS_LIST = "labels.txt"
_IGNORE = "__ignore__"
# In pixels, as labelme's own conversion has them.
_STROKE_WIDTH, _DOT_RADIUS = 10, 5
_POINT_COUNTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,), "line": (2,)}


def read(request: Request) -> AnnotationSet | None:
    path = request.path
    folder = path if path.is_dir() else path.parent
    if path.is_dir():
        exported = any("/" in key for key in (read_index(path) or {}).get("keys", ()))
        files = list(walk(path, {".json"}, request.recursive or exported))
    else:
        files = [path] if path.suffix.lower() == ".json" and path.is_file() else []
    texts = ((file, reading.limited_text(file)) for file in files if file.name != INDEX)
    found: dict[Path, set[str]] = {}
    kinds, unread = set(), {}
    for file, text in texts:
        if '"shapes"' in text or '"imagePath"' in text:
            shapes = _shapes(reading.parse_json(text, file), file)
            found[file] = {name for name, _, _ in shapes}
            kinds |= {kind for _, kind, _ in shapes}
        else:
            unread[file] = text
    if not found:
        return None
    for file, text in unread.items():
        reading.parse_json(text, file)  # It may be one that was cut short.
        log.warning("%s: passed over, since it is not labelme's", file)
    if kinds == {"rectangle"}:
        log.warning("%s: every shape is a rectangle, and all its pixels count as the class", path)
    numbering = _numbering(sorted(set().union(*found.values())), folder, request)
    entries = {
        key_of(file.relative_to(folder)): Entry(file, partial(_fetch, file, numbering))
        for file in found
    }
    return AnnotationSet.of(numbering, entries, request)


def _numbering(names: list[str], folder: Path, request: Request) -> reading.Numbering:
    has_list = not request.names and (folder / _CLASS_LIST).is_file()
    own = read_class_list(folder / _CLASS_LIST) if has_list else ()
    listed = request.names or reading.exported_classes(folder) or own
    # A class that is called by a number keeps it as its id.
    ids = [int(n) if n.isdecimal() and len(n) < len(str(MAX_ID)) else None for n in names]
    numbering = reading.Numbering(zip(names, ids), listed)
    if unlisted := sorted(set(numbering.unlisted) - {each.name for each in own}):
        log.warning("%s: classes that the list lacks: %s", request.path, some(unlisted))
    return numbering


def _shapes(document: Any, file: Path) -> list[tuple[str, str, Any]]:
    """Each shape's class, kind and fields."""
    shapes = []
    with entry(file, "the file"):
        for number, shape in enumerate(reading.checked_count(document["shapes"])):
            with entry(file, f"shapes[{number}]"):
                kind = str(shape.get("shape_type") or "polygon")
                shapes.append((reading.class_name(shape["label"]), kind, shape))
    return shapes


def _fetch(file: Path, numbering: reading.Numbering) -> reading.Drawing:
    document = reading.parse_json(reading.limited_text(file), file)
    with entry(file, "the file"):
        return partial(_draw, file, _size(document, file), _shapes(document, file), numbering)


def _size(document: Any, file: Path) -> Size:
    """Early versions of labelme did not store it."""
    if document.get("imageHeight") is not None:
        return reading.checked_size(document["imageHeight"], document["imageWidth"])
    if document.get("imageData"):
        data = base64.b64decode(document["imageData"])
    elif (image := file.parent / PureWindowsPath(document["imagePath"]).as_posix()).is_file():
        data = image.read_bytes()
    else:
        raise DataError(f"{file}: it has no imageHeight, and its image, {image}, is not there")
    height, width, _ = read_pixels(data, f"{file}'s image").samples.shape
    return height, width


def _draw(
    file: Path, size: Size, shapes: list[tuple[str, str, Any]], numbering: reading.Numbering
) -> np.ndarray:
    canvas = Image.new("I", size[::-1], numbering[BACKGROUND] - VOID)
    for number, (name, kind, shape) in enumerate(shapes):
        with entry(file, where := f"shapes[{number}] ({name})"):
            points = [(x, y) for x, y in reading.vertices(shape["points"], size).tolist()]
            if len(points) not in _POINT_COUNTS.get(kind, [len(points)]):
                raise ValueError(f"a {kind} has 2 points, not {len(points)}")
            # Pillow takes an ink of -1 to mean none, so the canvas counts from VOID.
            ink = numbering[name] - VOID
            if kind == "mask":
                mask = decode(base64.b64decode(shape["mask"]), f"{file}: {where}")
                inside = np.atleast_3d(np.asarray(mask))[..., :3].any(axis=2)
                left, top = (int(min(values)) for values in zip(*points))
                canvas.paste(ink, (left, top), Image.fromarray(inside))
            else:
                _paint(ImageDraw.Draw(canvas), kind, points, ink)
    return np.asarray(canvas, np.int32) + np.int32(VOID)


def _paint(pen: ImageDraw.ImageDraw, kind: str, points: list[Any], ink: int) -> None:
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        if len(points) > 2:
            pen.polygon(points, ink)
    elif kind == "rectangle":
        x, y = zip(*points)
        pen.rectangle((min(x), min(y), max(x), max(y)), ink)
    elif kind == "circle":
        pen.circle(points[0], dist(*points), ink)
    elif kind in ("line", "linestrip"):
        pen.line(points, ink, _STROKE_WIDTH)
    elif kind in ("point", "points"):
        for point in points:
            pen.circle(point, _DOT_RADIUS, ink)
    else:
        raise ValueError(f"tmseg does not know the shape_type '{kind}'")


class Writer(FolderWriter):
    """Each image with its JSON beside it, and the list for labelme's `--labels`."""

    needs_images = True
    image_folder = ""

    def names(self, key: str) -> list[str]:
        return [f"{key}.json"]

    def image_files(self, image: Labelled) -> dict[str, bytes]:
        from tmseg.maps.polygons import polygons

        settings, (height, width) = self.settings, image.labels.shape
        names = {each.id: each.name for each in self.contents.classes} | {VOID: _IGNORE}
        outlines = polygons(
            image.labels, self.contents.background, settings.tolerance, settings.min_area, True
        )
        fixed: dict[str, Any] = {
            "group_id": None,
            "description": "",
            "shape_type": "polygon",
            "flags": {},
        }
        shapes = [
            {"label": names[label], "points": points.astype(float).tolist(), **fixed}
            for label, points in outlines
        ]
        document: dict[str, Any] = {"version": "5.5.0", "flags": {}, "shapes": shapes}
        document |= {"imagePath": image.key.rpartition("/")[2] + image.suffix, "imageData": None}
        document |= {"imageHeight": height, "imageWidth": width}
        return {self.names(image.key)[0]: json.dumps(document).encode()}

    def common_files(self, keys: Sequence[str]) -> dict[str, bytes]:
        # labelme's conversion scripts insist on these first two lines.
        names = [listable(each.name) for each in self.contents.foreground]
        return {_CLASS_LIST: text_lines([_IGNORE, "_background_", *names])}
