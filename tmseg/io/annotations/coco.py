"""COCO JSON: one file for all the images, with polygons or run-length masks."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import json_digest
from tmseg.core.raster import Window, windows
from tmseg.core.records import VOID
from tmseg.io.annotations import checks, drawing, run_lengths
from tmseg.io.annotations.checks import Size, entry
from tmseg.io.annotations.drawing import Drawing, Frame, Shape
from tmseg.io.annotations.numbering import FoundClass, Numbering
from tmseg.io.annotations.reading import AnnotationRequest, AnnotationSet, Entry, by_key, image_path
from tmseg.io.annotations.writing import FileWriter, Labelled
from tmseg.io.masks.class_lists import colour_of

_ROBOFLOW = "_annotations.coco.json"
# Keys of tmseg's own, which other tools pass over.
_DIGEST, _LABEL, _COLOUR = "tmseg_digest", "tmseg_label", "tmseg_colour"
_PER, _VOID = "tmseg_per", "tmseg_void"
_VOID_NAME = "__ignore__"


class _Annotation(NamedTuple):
    where: str
    name: str
    is_crowd: bool
    segmentation: Any
    box: Any = None
    confidence: float | None = None


def read(request: AnnotationRequest) -> AnnotationSet | None:
    """The annotations in a COCO file, or in a folder's such files. None for any other path."""
    path = request.path
    files = _files_in(path) if path.is_dir() else [path] * (path.suffix.lower() == ".json")
    documents = {file: checks.read_json(file) for file in files if file.is_file()}
    documents = {file: each for file, each in documents.items() if _is_coco(each, file)}
    if not documents or (path.is_dir() and _holds_masks(path, documents)):
        return None
    categories = {file: _categories(document, file) for file, document in documents.items()}
    numbering = Numbering([c for own in categories.values() for c in own.values()], request.names)
    entries: dict[str, Entry] = {}
    for file, document in documents.items():
        split = f"{file.parent.name}/" if len(documents) > 1 else ""
        for name, size, annotations in _images(document, categories[file], file):
            if split + name in entries:
                raise DataError(f"{file}: two images are called '{name}'")
            draw = partial(_drawing, str(file), size, numbering, annotations)
            entries[split + name] = Entry(file, partial(partial, draw))
    # In tmseg's export of whole classes, an annotation is not one object.
    per_class = any(_DIGEST in each and each.get(_PER) != "region" for each in documents.values())
    return AnnotationSet(numbering, by_key(entries, request), not per_class)


def _files_in(folder: Path) -> list[Path]:
    """CVAT's or tmseg's file, or Roboflow's in one split or in each."""
    found = sorted(folder.glob("annotations/instances*.json"))
    if len(found) > 1:
        raise DataError(f"{folder}: name one of its COCO files: {some(map(str, found))}")
    return found or [*folder.glob(_ROBOFLOW)] or sorted(folder.glob(f"*/{_ROBOFLOW}"))


def _is_coco(document: Any, file: Path) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    if isinstance(first, dict) and "image_id" in first:
        raise checks.not_read(file, "COCO's lists of results", "add 'images' and 'categories'")
    return isinstance(document, dict) and isinstance(document.get("images"), list)


def _holds_masks(folder: Path, documents: dict[Path, Any]) -> bool:
    """Whether it has PNGs, and they are not the photographs that Roboflow puts beside its file."""
    pictures = {path.name for path in folder.glob("*.png")}
    with entry(folder / _ROBOFLOW, "an image"):
        images = documents.get(folder / _ROBOFLOW, {}).get("images", ())
        return bool(pictures) and pictures.isdisjoint(each["file_name"] for each in images)


def _categories(document: Any, file: Path) -> dict[int, FoundClass]:
    """A document's classes, by their ids in the file."""
    found: dict[int, FoundClass] = {}
    with entry(file, "the file"):
        used = {str(each.get("category_id")) for each in document["annotations"]}
        parents = {each.get("supercategory") for each in document["categories"]}
    for number, category in enumerate(document["categories"]):
        with entry(file, f"categories[{number}]"):
            id_ = checks.whole_number(category["id"], "its id")
            if id_ in found:
                raise ValueError(f"an earlier category has the id {id_} too")
            name, code = checks.class_name(category["name"]), category.get(_COLOUR)
            # Roboflow's category 0 only heads the others, and may have the name of one.
            is_root = category.get("supercategory") == "none" and name in parents
            heads = file.name == _ROBOFLOW or is_root
            if id_ or not heads or not used.isdisjoint({"0", "0.0"}):
                label = checks.whole_number(category.get(_LABEL, id_), _LABEL)
                found[id_] = FoundClass(name, label, code and colour_of(int(code[1:7], 16)))
    return found


def _images(
    document: Any, categories: dict[int, FoundClass], file: Path
) -> Iterable[tuple[str, Size, list[_Annotation]]]:
    images: dict[str, tuple[str, Size, list[_Annotation]]] = {}
    for number, image in enumerate(document["images"]):
        with entry(file, where := f"images[{number}]"):
            if str(image["id"]) in images:
                raise ValueError(f"an earlier image has the id {image['id']} too")
            size = checks.checked_size(image["height"], image["width"])
            void = [_Annotation(where, _VOID_NAME, True, image[_VOID])] if _VOID in image else []
            images[str(image["id"])] = image_path(image["file_name"]), size, void
    for image, annotations in _annotations(document, categories, file).items():
        with entry(file, annotations[0].where):
            if image not in images:
                raise ValueError(f"no image has the id {image}")
            images[image][2].extend(checks.checked_count(annotations))
    return images.values()


def _annotations(
    document: Any, categories: dict[int, FoundClass], file: Path
) -> dict[str, list[_Annotation]]:
    """A document's annotations, by their image's id."""
    found: dict[str, list[_Annotation]] = defaultdict(list)
    for number, each in enumerate(document["annotations"]):
        if "segments_info" in each:
            raise checks.not_read(file, "COCO's panoptic form", "convert it to masks")
        where = f"annotations[{number}]" + (f" (id {each['id']})" if "id" in each else "")
        with entry(file, where):
            category = checks.whole_number(each["category_id"], "its category_id")
            if category not in categories:
                raise ValueError(f"no category has the id {category}")
            drawn = each.get("segmentation") not in (None, [], [[]], {})
            mask, box = (each["segmentation"], None) if drawn else (None, each["bbox"])
            name, is_crowd = categories[category].name, each.get("iscrowd") in (1, "1")
            score = checks.confidence(each.get("score"))
            annotation = _Annotation(where, name, is_crowd, mask, box, score)
            found[str(each["image_id"])].append(annotation)
    boxes = sum(each.segmentation is None for own in found.values() for each in own)
    checks.check_boxes(file, boxes, len(document["annotations"]))
    return found


def _drawing(
    file: str, size: Size, numbering: Numbering, annotations: list[_Annotation]
) -> Drawing:
    """What is unlabelled lies beneath the masks, and smaller masks above larger ones."""
    beneath, masks = [], list[Shape]()
    for each in annotations:
        with entry(file, each.where):
            if each.segmentation is None:
                corners = checks.vertices(each.box, size).reshape(2, 2).cumsum(axis=0)
                beneath.append(Shape(VOID, 0, drawing.bounds_of(corners), corners))
                continue
            runs = run_lengths.of_segmentation(each.segmentation, size)
        left, right = run_lengths.columns_of(runs, size[0])
        number = 0 if each.is_crowd else len(masks) + 1
        bounds = left, 0, right, size[0]
        shape = Shape(numbering[each.name], number, bounds, runs, each.confidence)
        (beneath if each.name == _VOID_NAME else masks).append(shape)
    masks.sort(key=lambda shape: -shape.outline[1::2].sum())
    return Drawing(Frame(size), beneath + masks, partial(_paint, size[0]), numbering.uncovered)


def _paint(height: int, window: Window, outlines: list[tuple[int, np.ndarray]]) -> np.ndarray:
    canvas = drawing.blank(window)
    for ink, outline in outlines:
        if outline.ndim == 2:
            drawing.paint_box(canvas, outline - drawing.corner_of(window), ink)
        else:
            run_lengths.paint(canvas, window, height, outline, ink)
    return canvas


class Writer(FileWriter):
    """An exact run-length mask for each object or connected piece, or for each whole class."""

    suffixes = (".json",)
    name_in_folder = "annotations/instances_default.json"
    holds_void = True

    @property
    def _shift(self) -> int:
        """CVAT and many trainers take category 0 to mean no class."""
        return int(any(each.id == 0 for each in self.contents.kept))

    def part(self, image: Labelled) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The image's entry and its annotations, still without their ids."""
        from tmseg.maps.regions import WINDOW_SIDE

        height, width = size = image.labels.shape
        if height * width > checks.MAX_STATED_PIXELS:
            raise DataError(f"{image.key}: too large for COCO's masks; use --format geojson")
        parts = ((window, image.labels[window]) for window in windows(size, WINDOW_SIDE))
        per_class = self.settings.per_class
        needs_classes = per_class or self.contents.has_void
        classes = dict(run_lengths.masks(parts, size)) if needs_classes else {}
        described = {"file_name": image.file_name, "height": height, "width": width}
        if VOID in classes:
            described[_VOID] = classes[VOID]["segmentation"]
        whole = [(c.id, False, classes[c.id]) for c in self.contents.kept if c.id in classes]
        return described, [
            {"category_id": label + self._shift, "iscrowd": int(is_crowd), **mask}
            for label, is_crowd, mask in (whole if per_class else self._region_masks(image))
        ]

    def _region_masks(self, image: Labelled) -> Iterator[tuple[int, bool, dict[str, Any]]]:
        """Among objects, pixels of a class that are in none of them are a crowd."""
        regions, order = self.regions(image)
        parts = ((runs.window, runs.pixels()) for runs in regions.runs)
        masks = dict(run_lengths.masks(parts, regions.shape))
        for index in order:
            number, mask = int(regions.objects[index]), masks[index + 1]
            if number in image.confidences:
                mask["score"] = image.confidences[number]
            yield int(regions.labels[index]), image.objects is not None and not number, mask

    def write(self, parts: Iterable[Any], file: IO[bytes]) -> None:
        """Number the images and annotations, and write the document with a digest of itself."""
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number, (image, own) in enumerate(parts, 1):
            images.append({"id": number, **image})
            for annotation in own:
                annotations.append({"id": len(annotations) + 1, "image_id": number, **annotation})
        categories = [
            {"id": id_ + self._shift, "name": name, "supercategory": "", _LABEL: id_}
            | {_COLOUR: "#" + bytes(colour or ()).hex()}
            for id_, name, colour in self.contents.kept
        ]
        document: dict[str, Any] = {"info": {"description": "Exported by tmseg"}, "licenses": []}
        document |= {"categories": categories, "images": images, "annotations": annotations}
        document[_PER] = self.settings.per or "region"
        file.write(json.dumps(document | {_DIGEST: json_digest(document)}).encode() + b"\n")

    @staticmethod
    def keys_in(path: Path) -> set[str]:
        """The images of a file that tmseg wrote."""
        images = json.loads(path.read_bytes() or "{}").get("images", [])
        return {Path(each["file_name"]).with_suffix("").as_posix() for each in images}
