"""YOLO: a text file for each image, with a class and a polygon on each line, and `data.yaml`."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList
from tmseg.core.records import VOID, Record, required
from tmseg.io.annotations import reading
from tmseg.io.annotations.reading import BACKGROUND, AnnotationSet, Entry, Request, Size, entry
from tmseg.io.annotations.writing import FolderWriter, Labelled, text_lines
from tmseg.io.images.pixels import read_pixels
from tmseg.io.keys.listing import IMAGE_SUFFIXES, key_of, walk
from tmseg.io.masks.class_lists import read_class_list

log = logging.getLogger(__name__)
_YAML = ".yaml", ".yml"
_CLASS_LISTS = "data.yaml", "data.yml", "dataset.yaml"
_ROW = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+.\de]+){4}")
_BOX_VALUES = 4
# As shares of the image's side. Larger values are pixels, from a faulty conversion.
_LOWEST, _HIGHEST = -0.5, 1.5


def read(request: Request) -> AnnotationSet | None:
    path = request.path
    is_list = path.suffix.lower() in _YAML and path.is_file()
    if not (is_list or path.is_dir()):
        return None
    root = path.parent if is_list else path
    folders = [f for f in (root / "labels", *sorted(root.glob("*/labels"))) if f.is_dir()]
    files = [file for folder in folders or [root] for file in walk(folder, {".txt"}, bool(folders))]
    if not (files or folders) and "labels" in root.resolve().parts[-1:]:
        files = list(walk(root, {".txt"}, True))
    files = [file for file in files if file.name not in ("classes.txt", "labels.txt")]
    # Masks may have a list of names or of splits beside them.
    if not any(_ROW.match(_start(file)) for file in files) and not (files and _has_list(root)):
        if is_list:
            raise DataError(f"{path}: there is no folder 'labels' of YOLO text files beside it")
        return None
    own_list = path if is_list else _class_list(root)
    own = read_class_list(own_list) if own_list else request.names
    used = _check(files, own, path)
    found = [(each.name, each.id) for each in own] if own else [(str(n), n) for n in sorted(used)]
    exported = reading.exported_classes(own_list.parent) if own_list else None
    numbering = reading.Numbering(found, request.names or exported)
    labels = {id_: numbering[name] for name, id_ in found}
    entries = _entries(files, root, partial(_draw, labels, numbering[BACKGROUND]), request)
    return AnnotationSet.of(numbering, entries, request)


def _start(file: Path) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return text.read(200)


def _has_list(root: Path) -> bool:
    return (root / "labels").is_dir() and (root / _CLASS_LISTS[0]).is_file()


def _class_list(root: Path) -> Path | None:
    """In the folder, or in the data set's root above `labels/SPLIT` or `SPLIT/labels`."""
    root = root.resolve()
    folders = [root, *root.parents[:2]] if "labels" in root.parts[-2:] else [root]
    folders += [root.parent] * (root / "labels").is_dir()
    lists = [folder / name for folder in folders for name in _CLASS_LISTS]
    lists += [*sorted(root.glob("*.yaml")), root / "classes.txt"]
    return next((path for path in lists if path.is_file()), None)


def _check(files: list[Path], classes: ClassList | None, path: Path) -> set[int]:
    """The class ids in use. Every file is read once before the long work."""
    known, used, boxes, total = {each.id for each in classes or ()}, set(), 0, 0
    for file in files:
        for line, id_, values in _rows(file, reading.limited_text(file)):
            if classes and id_ not in known:
                raise DataError(f"{file}: line {line}: the class list has no id {id_}")
            used.add(id_)
            boxes, total = boxes + (values.size == _BOX_VALUES), total + 1
    if boxes and boxes == total:
        raise reading.boxes_only(path)
    if boxes:
        log.warning("%s: %d lines are only boxes; their pixels are void", path, boxes)
    return used


def _rows(file: Path, text: str) -> list[tuple[int, int, np.ndarray]]:
    """Each line's number, class and (n, 2) values."""
    rows = []
    with entry(file, "the file"):
        lines = reading.checked_count(text.splitlines())
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        with entry(file, f"line {number}"):
            first, *rest = line.split()
            id_, values = reading.whole_number(first, "the class"), np.array(rest, np.float64)
            if len(values) < _BOX_VALUES:
                raise ValueError("a polygon needs a class and at least three points")
            # A detector's output may end with its confidence.
            values = values[: len(values) // 2 * 2] if 0 <= values[-1] <= 1 else values
            if not ((values >= _LOWEST) & (values <= _HIGHEST)).all():
                raise ValueError("x and y must be shares of the image's sides, from 0 to 1")
            rows.append((number, id_, values.reshape(-1, 2)))
    return rows


def _entries(
    files: list[Path], root: Path, draw: Callable[..., np.ndarray], request: Request
) -> dict[str, Entry]:
    """The data set's own images that have no text file are all background."""
    texts = {_image_path(file, root): file for file in files}
    pictures = {}
    for folder in sorted({file.parent for file in files}):
        parts = folder.resolve().parts
        places = [n for n, part in enumerate(parts) if part == "labels"]
        beside = (
            Path(*parts[: places[-1]], "images", *parts[places[-1] + 1 :]) if places else folder
        )
        for picture in walk(beside, IMAGE_SUFFIXES, False) if beside.is_dir() else ():
            pictures[_image_path(folder / picture.name, root)] = picture
    keys = reading.keys_by_path(texts | pictures, request)
    images, given = request.images, set(request.images.keys if request.images else ())

    def fetch(name: str) -> reading.Drawing:
        if name in pictures:
            size = partial(_size_of_file, pictures[name].read_bytes(), str(pictures[name]))
        elif images and keys[name] in given:
            size = partial(_size_of_record, required(images.fetch, keys[name]))
        else:
            raise DataError(
                f"{texts[name]}: YOLO files do not hold the image's size, and there is no such "
                "image in a folder 'images' beside 'labels', or among the command's images"
            )
        file = texts.get(name)
        return partial(draw, _rows(file, reading.limited_text(file)) if file else [], size)

    return {name: Entry(file, partial(fetch, name)) for name, file in (pictures | texts).items()}


def _image_path(file: Path, root: Path) -> str:
    *folders, name = key_of(file.relative_to(root)).split("/")
    if "labels" in folders:
        folders.remove("labels")
    return "/".join([*folders, name])


def _size_of_file(data: bytes, name: str) -> Size:
    height, width, _ = required(read_pixels, data, name).samples.shape
    return height, width


def _size_of_record(load: Callable[[], Record]) -> Size:
    return required(load).geometry.size


def _draw(
    labels: dict[int, int],
    background: int,
    rows: list[tuple[int, int, np.ndarray]],
    size_of_image: Callable[[], Size],
) -> np.ndarray:
    import cv2

    size = size_of_image()
    canvas, outlines = np.full(size, background, np.int32), []
    for _, id_, values in rows:
        points = values * size[::-1]
        if values.size == _BOX_VALUES:
            corners = np.rint(points[0] + points[1] * [[-0.5], [0.5]])
            (left, top), (right, bottom) = corners.clip(0).astype(int)
            canvas[top:bottom, left:right] = VOID
        else:
            # The small step keeps a whole pixel whole, though it was stored as a rounded share.
            outlines.append(((points + 0.01).astype(np.int32), labels[id_]))
    for points, label in sorted(outlines, key=lambda outline: -cv2.contourArea(outline[0])):
        cv2.fillPoly(canvas, [points], label)
    return canvas


class Writer(FolderWriter):
    """The layout that Ultralytics trains on, with every image in the split `train`."""

    needs_images = True
    image_folder = "images/train/"

    def names(self, key: str) -> list[str]:
        return [f"labels/train/{key}.txt"]

    def image_files(self, image: Labelled) -> dict[str, bytes]:
        from tmseg.maps.polygons import polygons

        ids = {each.id: number for number, each in enumerate(self.contents.foreground)}
        uncovered, settings = {VOID, *self.contents.background}, self.settings
        lines = []
        for label, points in polygons(
            image.labels, uncovered, settings.tolerance, settings.min_area, False
        ):
            shares = (points + 0.5) / image.labels.shape[::-1]
            lines.append(" ".join([str(ids[label]), *(f"{v:.6f}" for v in shares.ravel())]))
        return {self.names(image.key)[0]: text_lines(lines)}

    def common_files(self, keys: Sequence[str]) -> dict[str, bytes]:
        import yaml

        names = dict(enumerate(each.name for each in self.contents.foreground))
        content = {"train": "images/train", "val": "images/train", "names": names}
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        note = "# Point val at images of its own before you trust a trainer's scores.\n"
        return {_CLASS_LISTS[0]: (note + text).encode()}
