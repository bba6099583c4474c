"""PASCAL VOC's layout, which is CVAT's "segmentation mask" too: PNG masks and `labelmap.txt`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList, LabelClass
from tmseg.core.records import VOID
from tmseg.core.settings.exporting import ExportSettings
from tmseg.io.annotations.writing import (
    Contents,
    FolderWriter,
    Labelled,
    listable,
    png_bytes,
    text_lines,
)
from tmseg.io.masks.class_lists import read_class_list

log = logging.getLogger(__name__)
_MASKS, _OBJECTS = "SegmentationClass", "SegmentationObject"
_CLASS_LISTS = "labelmap.txt", "class_names.txt"
_VOID_INDEX, _VOID_COLOUR = 255, (224, 224, 192)


def masks_in(path: Path) -> tuple[Path, ClassList | None]:
    """The folder of masks, and the data set's class list. Any other path comes back as it is."""
    if (path / _MASKS).is_dir():
        # Some versions of labelme keep arrays under the usual name.
        root, path = path, path / (f"{_MASKS}PNG" if (path / f"{_MASKS}PNG").is_dir() else _MASKS)
    elif path.is_dir() and path.resolve().name.startswith(_MASKS):
        root = path.resolve().parent
    else:
        return path, None
    lists = [root / name for name in _CLASS_LISTS if (root / name).is_file()]
    return path, read_class_list(lists[0]) if lists else None


class Writer(FolderWriter):
    """Palette PNGs whose index is a line of `labelmap.txt`: the label itself, where that fits."""

    holds_void = True

    def __init__(self, contents: Contents, settings: ExportSettings) -> None:
        super().__init__(contents, settings)
        classes = contents.classes
        if len(classes) > _VOID_INDEX:
            raise DataError(f"VOC holds 255 classes, not {len(classes)}; use --format coco")
        self.ids = np.array([VOID, *(each.id for each in classes)])
        indices = self.ids[1:] if self.ids.max() < _VOID_INDEX else np.arange(len(classes))
        self.indices = np.r_[_VOID_INDEX, indices].astype(np.uint8)
        self.rows = _rows(dict(zip(indices.tolist(), classes)))
        extra = {row.name for row in self.rows} - {each.name for each in contents.kept}
        if needed := sorted(extra | {"void"} if contents.has_void else extra):
            log.info("to import this, a CVAT task needs these labels too: %s", some(needed))

    def image_folder(self, key: str) -> str:
        return "JPEGImages/"

    def names(self, key: str) -> list[str]:
        folders = [_MASKS, _OBJECTS] if self.contents.has_objects else [_MASKS]
        return [f"{folder}/{key}.png" for folder in folders]

    def image_files(self, image: Labelled) -> dict[str, bytes]:
        picture = Image.fromarray(self.indices[self.ids.searchsorted(image.labels)])
        colours = [each.colour for each in self.rows] + [_VOID_COLOUR] * (256 - len(self.rows))
        picture.putpalette(np.array(colours, np.uint8).tobytes())
        pictures = [picture, *([] if image.objects is None else [_numbered(image, image.objects)])]
        return dict(zip(self.names(image.key), map(png_bytes, pictures)))

    def common_files(self, keys: Sequence[str]) -> dict[str, bytes]:
        # CVAT goes by colour, and refuses one that the list lacks.
        void = [LabelClass(_VOID_INDEX, "void", _VOID_COLOUR)] * self.contents.has_void
        lines = [
            f"{name}:{','.join(map(str, colour or ()))}::" for _, name, colour in self.rows + void
        ]
        return {
            _CLASS_LISTS[0]: text_lines(["# label:color_rgb:parts:actions", *lines]),
            "ImageSets/Segmentation/default.txt": text_lines(keys),
        }


def _numbered(image: Labelled, objects: np.ndarray) -> Image.Image:
    """The objects in VOC's own palette, which CVAT goes by, or if they are too many in 16 bits."""
    present = np.union1d(objects, [0])
    numbers = present.searchsorted(objects)
    if len(present) > 2**16:
        raise DataError(f"{image.key}: too many objects for VOC; use --format tiff")
    if len(present) > _VOID_INDEX:
        return Image.fromarray(numbers.astype(np.uint16))
    picture = Image.fromarray(np.where(image.labels == VOID, _VOID_INDEX, numbers).astype(np.uint8))
    # An index deals its bits to red, green and blue in turn, from their highest bit down.
    bits = np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3) & 1
    picture.putpalette((bits * [[128], [64], [32]]).sum(axis=1).astype(np.uint8).tobytes())
    return picture


def _rows(classes: dict[int, LabelClass]) -> list[LabelClass]:
    """A line for every index up to the last, each with a name and a colour of its own."""
    rows: list[LabelClass] = []
    for index in range(max(classes, default=0) + 1):
        _, name, colour = classes.get(index, LabelClass(index, f"unused_{index}"))
        name, colour = listable(name, ":"), colour or (1, 1, index)
        while name in {row.name for row in rows}:
            name += "_"
        while colour in {_VOID_COLOUR, *(row.colour for row in rows)}:
            colour = colour[0], colour[1], (colour[2] + 1) % 256
        rows.append(LabelClass(index, name, colour))
    return rows
