"""COCO JSON: one file for all the images, with polygons or run-length masks."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import LabelClass, json_digest
from tmseg.core.records import VOID
from tmseg.core.settings.exporting import ExportSettings
from tmseg.io.annotations import reading, run_lengths
from tmseg.io.annotations.reading import BACKGROUND, AnnotationSet, Entry, Request, Size, entry
from tmseg.io.annotations.writing import Contents, Labelled
from tmseg.io.masks.class_lists import colour_of

log = logging.getLogger(__name__)
# Keys of tmseg's own, which other tools pass over.
_DIGEST, _LABEL, _COLOUR = "tmseg_digest", "tmseg_label", "tmseg_colour"


class _Shape(NamedTuple):
    name: str
    label: int
    segmentation: Any
    box: Any


def read(request: Request) -> AnnotationSet | None:
    path = _file_in(request.path) if request.path.is_dir() else request.path
    if path is None or path.suffix.lower() != ".json" or not path.is_file():
        return None
    request = request._replace(path=path)
    document = reading.parse_json(reading.limited_text(path), path)
    if isinstance(document, dict) and "shapes" in document:
        return None
    if not (isinstance(document, dict) and isinstance(document.get("images"), list)):
        raise DataError(f"{path}: neither COCO, with 'images' and 'categories', nor labelme JSON")
    with entry(path, "the file"):
        numbering, labels = _categories(document["categories"], request)
        shapes = _shapes(document, labels, path)
    entries: dict[str, Entry] = {}
    for number, image in enumerate(document["images"]):
        with entry(path, f"images[{number}]"):
            size = reading.checked_size(image["height"], image["width"])
            own = reading.checked_count(shapes.get(str(image["id"]), []))
            draw = partial(_draw, str(path), size, numbering[BACKGROUND], own)
            if (name := reading.image_path(image["file_name"])) in entries:
                raise ValueError(f"an earlier image is called '{name}' too")
            entries[name] = Entry(path, partial(partial, draw))
    return AnnotationSet.of(numbering, entries, request)


def _file_in(folder: Path) -> Path | None:
    """The file in a folder that CVAT, Roboflow or tmseg exported, if the folder has no masks."""
    found = [*folder.glob("annotations/instances*.json"), *folder.glob("_annotations.coco.json")]
    if len(found) > 1:
        raise DataError(f"{folder}: name one of its COCO files: {some(sorted(map(str, found)))}")
    return found[0] if found and not any(folder.glob("*.png")) else None


def _categories(categories: Any, request: Request) -> tuple[reading.Numbering, dict[int, int]]:
    """The classes, and the label of each category id."""
    found: dict[int, LabelClass] = {}
    for number, category in enumerate(categories):
        with entry(request.path, f"categories[{number}]"):
            id_ = reading.whole_number(category["id"], "its id")
            if id_ in found:
                raise ValueError(f"an earlier category has the id {id_} too")
            label = reading.whole_number(category.get(_LABEL, id_), _LABEL)
            code = category.get(_COLOUR)
            colour = None if code is None else colour_of(int(code[1:7], 16))
            found[id_] = LabelClass(label, reading.class_name(category["name"]), colour)
    listed = request.names
    if not listed and len({each.id for each in found.values() if each.colour}) == len(found):
        listed = tuple(found.values())
    numbering = reading.Numbering([(each.name, each.id) for each in found.values()], listed)
    return numbering, {id_: numbering[each.name] for id_, each in found.items()}


def _shapes(document: Any, labels: dict[int, int], path: Path) -> dict[str, list[_Shape]]:
    """The annotations by their image's id."""
    shapes: dict[str, list[_Shape]] = defaultdict(list)
    images = set()
    for number, image in enumerate(document["images"]):
        with entry(path, f"images[{number}]"):
            if str(image["id"]) in images:
                raise ValueError(f"an earlier image has the id {image['id']} too")
            images.add(str(image["id"]))
    for number, annotation in enumerate(document["annotations"]):
        with entry(path, name := f"annotations[{number}]"):
            if "segments_info" in annotation:
                raise ValueError("this is COCO's panoptic form; convert it to class masks")
            if "id" in annotation:
                name += f" (id {annotation['id']})"
        with entry(path, name):
            category = reading.whole_number(annotation["category_id"], "its category_id")
            if category not in labels:
                raise ValueError(f"no category has the id {category}")
            if (image := str(annotation["image_id"])) not in images:
                raise ValueError(f"no image has the id {image}")
            drawn = annotation.get("segmentation") not in (None, [], [[]], {})
            outline = (annotation["segmentation"], None) if drawn else (None, annotation["bbox"])
            shapes[image].append(_Shape(name, labels[category], *outline))
    boxes = sum(shape.segmentation is None for own in shapes.values() for shape in own)
    if boxes and boxes == len(document["annotations"]):
        raise reading.boxes_only(path)
    if boxes:
        log.warning("%s: %d annotations are only boxes; their pixels are void", path, boxes)
    return shapes


def _draw(file: str, size: Size, background: int, shapes: list[_Shape]) -> np.ndarray:
    # COCO counts pixels down the columns.
    columns = np.full(size[::-1], background, np.int32)
    masks = []
    for shape in shapes:
        with entry(file, shape.name):
            if shape.segmentation is None:
                corner, extent = reading.vertices(shape.box, size)
                (left, top), (right, bottom) = (
                    np.rint([corner, corner + extent]).clip(0).astype(int)
                )
                columns[left:right, top:bottom] = VOID
            else:
                masks.append((run_lengths.of_segmentation(shape.segmentation, size), shape.label))
    for runs, label in sorted(masks, key=lambda mask: -mask[0][1::2].sum()):
        run_lengths.paint(columns.ravel(), runs, label)
    return np.ascontiguousarray(columns.T)


class Writer:
    """One exact run-length mask for each class of each image."""

    needs_images = needs_pixels = False
    name_in_folder = "annotations/instances_default.json"

    def __init__(self, contents: Contents, settings: ExportSettings) -> None:
        self.classes = contents.foreground
        # CVAT and many trainers take category 0 to mean no class.
        self.shift = int(any(each.id == 0 for each in self.classes))

    def image_entries(self, image: Labelled) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Runs on a worker."""
        height, width = image.labels.shape
        wanted = {each.id for each in self.classes}
        annotations = [
            {"category_id": label + self.shift, "iscrowd": 0, **fields}
            for label, fields in run_lengths.class_masks(image.labels)
            if label in wanted
        ]
        name = image.key + (image.suffix or ".jpg")
        return {"file_name": name, "height": height, "width": width}, annotations

    def document(self, entries: Iterable[tuple[dict[str, Any], list[dict[str, Any]]]]) -> bytes:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number, (image, own) in enumerate(entries, 1):
            images.append({"id": number, **image})
            for annotation in own:
                annotations.append({"id": len(annotations) + 1, "image_id": number, **annotation})
        categories = [
            {"id": id_ + self.shift, "name": name, "supercategory": "", _LABEL: id_}
            | {_COLOUR: "#" + bytes(colour or ()).hex()}
            for id_, name, colour in self.classes
        ]
        document: dict[str, Any] = {"info": {"description": "Exported by tmseg"}, "licenses": []}
        document |= {"categories": categories, "images": images, "annotations": annotations}
        return json.dumps(document | {_DIGEST: json_digest(document)}).encode() + b"\n"

    @staticmethod
    def keys_in(path: Path) -> set[str]:
        """The images of a file that tmseg wrote."""
        images = json.loads(path.read_bytes() or "{}").get("images", [])
        return {Path(each["file_name"]).with_suffix("").as_posix() for each in images}

    @staticmethod
    def check_unedited(path: Path) -> None:
        """Refuse a file unless its content still has the digest that was written into it."""
        try:
            document = json.loads(path.read_bytes())
            written = document.pop(_DIGEST)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DataError(
                f"{path}: tmseg did not write this file, or it was edited; choose another output"
            ) from error
        if written != json_digest(document):
            raise DataError(f"{path} was edited since tmseg wrote it; choose another output")
