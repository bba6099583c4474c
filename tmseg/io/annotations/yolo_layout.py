"""Where a YOLO data set's text files, images and class list are, by Ultralytics' rules."""

import logging
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList, LabelClass
from tmseg.io.annotations import checks
from tmseg.io.annotations.reading import image_path
from tmseg.io.keys.listing import IMAGE_SUFFIXES, walk
from tmseg.io.masks.class_lists import parsed_yaml, read_class_list

log = logging.getLogger(__name__)
SPLITS = "train", "val", "valid", "validation", "test"
_YAML = ".yaml", ".yml"
_DESCRIPTIONS = "data.yaml", "data.yml", "dataset.yaml"
_ROW = re.compile(r"(?m)^\s*\d+(\.0*)?([ \t]+[-+.\de]+){4}")


class YoloLayout(NamedTuple):
    """Text files and pictures by the image's path in the set. Either may lack the other."""

    texts: dict[str, Path]
    pictures: dict[str, Path]
    class_list: Path | None

    def classes(self, given: ClassList | None) -> ClassList | None:
        """The set's own classes. If it names none, its numbers count in the `given` list."""
        if self.class_list is None:
            return given
        content = _description(self.class_list) if self.class_list.suffix != ".txt" else {}
        if "kpt_shape" in content:
            raise checks.not_read(self.class_list, "key points", "it needs YOLO's polygons")
        if content.get("names") or "nc" not in content:
            return read_class_list(self.class_list)
        with checks.entry(self.class_list, "nc"):
            count = checks.whole_number(content["nc"], "it", 1, checks.MAX_SHAPES)
        return given or tuple(LabelClass(id_, str(id_)) for id_ in range(count))


def find_layout(path: Path, recursive: bool) -> YoloLayout | None:
    """The YOLO set that a `data.yaml` describes or a folder holds. None for any other path."""
    if path.suffix.lower() in _YAML and path.is_file():
        return _described(path)
    if not path.is_dir():
        return None
    layout = _in_folder(path, recursive, _class_list(path))
    # Masks may have a list of names or of splits beside them.
    is_set = layout.texts and (path / "labels").is_dir() and (path / _DESCRIPTIONS[0]).is_file()
    return layout if is_set or any(map(_has_row, layout.texts.values())) else None


def _has_row(file: Path) -> bool:
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return bool(_ROW.search(text.read(200)))


def _in_folder(root: Path, recursive: bool, class_list: Path | None) -> YoloLayout:
    if (root / "labels").is_dir() or any(root.glob("*/labels")):
        halves = [*root.glob("*/labels"), *root.glob("*/images")]
        folders = sorted({parent / "labels" for parent in (root, *(h.parent for h in halves))})
        recursive = True
    else:
        folders, recursive = [root], recursive or "labels" in root.resolve().parts[-2:]
    texts, pictures = dict[str, Path](), dict[str, Path]()
    texts_in = {folder: _texts(folder, recursive) for folder in folders}
    if not any(texts_in.values()):  # Every folder of masks comes here, so spare it the listing.
        return YoloLayout(texts, pictures, class_list)
    for folder, own in texts_in.items():
        texts |= {_name(file, root): file for file in own}
        place = _swapped(folder, "labels", "images")
        found = list(walk(place, IMAGE_SUFFIXES, recursive)) if place.is_dir() else []
        if own and not found and folder.resolve().name == "labels":
            # `yolo predict` saves its pictures one folder up; `yolo val` saves only plots there.
            place = folder.resolve().parent
            found = list(walk(place, IMAGE_SUFFIXES, False))
            found *= {file.stem for file in own} <= {file.stem for file in found}
        pictures |= {_name(folder / file.relative_to(place), root): file for file in found}
    return YoloLayout(texts, pictures, class_list)


def _described(file: Path) -> YoloLayout:
    """Only what the file names: folders of images, or lists of them."""
    content = _description(file)
    with checks.entry(file, "'path' or a split"):
        root = _root(file, content.get("path") or "")
        entries = [content[split] for split in SPLITS if content.get(split)]
        listed = [name for each in entries for name in ([each] if isinstance(each, str) else each)]
        splits = {name: _split(root, name) for name in listed}
    missing = [name for name, (texts, pictures) in splits.items() if not (texts or pictures)]
    texts = {_name(text, root): text for own, _ in splits.values() for text in own}
    pictures = {_name(_text_of(p), root): p for _, own in splits.values() for p in own}
    # With no splits, or none that was made yet, the text files lie directly in `labels`.
    unsplit = not listed or (len(missing) == len(splits) and _texts(root / "labels", False))
    layout = _in_folder(root, False, file) if unsplit else YoloLayout(texts, pictures, file)
    if not layout.texts:
        raise DataError(f"{file}: there are no YOLO text files for {some(splits) or root}")
    if missing and not unsplit:
        log.warning("%s: these splits are not there: %s", file, some(missing))
    return layout


def _description(file: Path) -> dict[str, Any]:
    content = parsed_yaml(checks.limited_text(file), file)
    return content if isinstance(content, dict) else {}


def _root(file: Path, path: object) -> Path:
    """Ultralytics takes a relative `path` from the working folder, or from its `datasets`."""
    stated = Path(str(path).replace("\\", "/"))
    places = [file.parent / stated, stated, file.parent / "datasets" / stated]
    # A set that was moved whole still lies in a folder of that name.
    places += [file.parent] * (file.resolve().parent.name == stated.name)
    if root := next(filter(Path.is_dir, places), None):
        return root
    raise DataError(f"{file}: its path, {path}, is not there; correct it, or name the set's folder")


def _split(root: Path, name: str) -> tuple[list[Path], list[Path]]:
    """Its text files and its pictures."""
    name = name.replace("\\", "/")
    # Roboflow writes ../train/images for a folder that lies beside the file.
    for place in root / name, root / name.removeprefix("../"):
        if place.is_file():
            lines = filter(None, map(str.strip, checks.limited_text(place).splitlines()))
            listed = [_listed_image(line.replace("\\", "/"), place, root) for line in lines]
            return [*filter(Path.is_file, map(_text_of, listed))], [*filter(Path.is_file, listed)]
        texts = _texts(_swapped(place, "images", "labels"), True)
        if texts or place.is_dir():
            return texts, list(walk(place, IMAGE_SUFFIXES, True)) if place.is_dir() else []
    return [], []


def _listed_image(line: str, listing: Path, root: Path) -> Path:
    # CVAT starts each line with a folder `data` that its export does not have.
    places = listing.parent / line, Path(line), root / line.removeprefix("data/")
    if found := next((p for p in places if p.is_file() or _text_of(p).is_file()), None):
        return found
    log.warning("%s: neither %s nor its text file is there", listing, line)
    return places[0]


def _texts(folder: Path, recursive: bool) -> list[Path]:
    files = walk(folder, {".txt"}, recursive) if folder.is_dir() else ()
    return [file for file in files if file.name not in ("classes.txt", "labels.txt")]


def _swapped(path: Path, old: str, new: str) -> Path:
    """With its last folder called `old` renamed."""
    before, found, after = f"{os.path.abspath(path)}/".rpartition(f"/{old}/")
    return Path(f"{before}/{new}/{after}") if found else path


def _text_of(picture: Path) -> Path:
    return _swapped(picture, "images", "labels").with_suffix(".txt")


def _name(file: Path, root: Path) -> str:
    """The path from the set's root, less the folder `labels` and the extension."""
    *folders, name = Path(os.path.relpath(file, root)).with_suffix(".png").parts
    if "labels" in folders:
        folders.remove("labels")
    return image_path("/".join([*folders, name]))


def _class_list(root: Path) -> Path | None:
    """In the folder, or in the data set's root above `labels/SPLIT` or `SPLIT/labels`."""
    root = root.resolve()
    folders = [root, *root.parents[:2]] if "labels" in root.parts[-2:] else [root]
    folders += [root.parent] * (root / "labels").is_dir()
    lists = [folder / name for folder in folders for name in _DESCRIPTIONS]
    # args.yaml holds the settings of one of Ultralytics' runs.
    lists += [path for path in sorted(root.glob("*.yaml")) if path.name != "args.yaml"]
    return next(filter(Path.is_file, [*lists, root / "classes.txt"]), None)
