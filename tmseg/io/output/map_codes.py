"""What the pixels of tmseg's map files stand for, as the mark inside each file records it."""

from collections import defaultdict
from typing import Any

import numpy as np

from tmseg.core.header import Header, HeaderFacts, Kind, LabelClass
from tmseg.core.records import VOID, Record
from tmseg.io.artifacts.schema import parse_classes
from tmseg.io.class_choice import background_ids, ground_class
from tmseg.maps.overlaps import largest, overlaps

# The notes that a map's file keeps. A stack's file keeps the first three for each of its planes.
_PLANE_NOTES = "confidences", "mothers", "taught"
_NOTES_KEPT = *_PLANE_NOTES, "confidence", "flat", "image", "calibration", "orientation"


class ObjectClasses:
    """Collects each object's class, since the pixels of an object map hold only its number."""

    def __init__(self) -> None:
        self._planes: dict[int, dict[int, int]] = defaultdict(dict)
        self._outside: set[int] = set()

    def codes(self, labels: np.ndarray, objects: np.ndarray, plane_number: int = 0) -> np.ndarray:
        """The pixels of a plane, or of a window of it: numbers, 0 and VOID."""
        rows = overlaps(objects, labels)
        rows = rows[rows[:, 1] != VOID]
        self._outside.update(rows[rows[:, 0] == 0, 1].tolist())
        self._planes[plane_number].update(largest(rows[rows[:, 0] > 0])[:, :2].tolist())
        return np.where(labels == VOID, np.int32(VOID), objects)

    def marked(self, mark: dict[str, Any]) -> dict[str, Any]:
        """The mark with the class of the ground, of most objects, and of each of the others."""
        inside = [each for plane in self._planes.values() for each in plane.values()]
        usual = int(np.bincount(inside).argmax()) if inside else 1
        others: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for plane_number, plane in sorted(self._planes.items()):
            for number, class_id in sorted(plane.items()):
                if class_id != usual:
                    others[plane_number][class_id].append(number)
        ground, classes = min(self._outside, default=0), mark["classes"]
        if len(self._outside) > 1:  # They all become 0, which is the background.
            listed = tuple(LabelClass(**each) for each in classes or ())
            ground, known = ground_class(listed, background_ids(listed), [*self._outside, *inside])
            classes = [each._asdict() for each in known or ()]
        objects = {"ground": ground, "class": usual, "others": others}
        facts = mark["facts"] | {"objects": True}
        return mark | {"classes": classes, "facts": facts, "objects": objects}


def map_mark(header: Header, record: Record, made: dict[str, Any] | None) -> dict[str, Any]:
    """The JSON that goes into a map's PNG or TIFF, and says what its pixels mean.

    `made` tells a later run into the same folder how the result came about.
    """
    mark: dict[str, Any] = record.cells.to_json() | {"key": record.key, "in_folder": bool(made)}
    mark["notes"] = {name: record.notes[name] for name in _NOTES_KEPT if name in record.notes}
    mark |= {"made": made} if made else {}
    if header.kind == Kind.BOUNDARIES:
        facts = HeaderFacts(thin=header.facts.thin, of_hierarchy=header.facts.of_hierarchy)
        return mark | {"kind": "boundaries", "facts": facts.to_json()}
    mark |= {"kind": "labels", "shared_ids": header.shared_ids}
    facts = HeaderFacts(model=header.facts.model)
    return mark | {"facts": facts.to_json(), "classes": header.to_json()["classes"]}


def plane_notes(record: Record) -> dict[str, Any]:
    """The notes that a stack's mark keeps for this plane, in its table "planes"."""
    return {name: record.notes[name] for name in _PLANE_NOTES if name in record.notes}


def mark_of_plane(mark: dict[str, Any], plane_number: int) -> dict[str, Any]:
    """A stack's mark with the notes of one plane alone, so that no worker is sent them all."""
    if "planes" not in mark:
        return mark
    notes = mark.get("notes", {}) | mark["planes"].get(str(plane_number), {})
    return mark | {"notes": notes, "planes": {}}


def with_background(mark: dict[str, Any]) -> dict[str, Any]:
    """The mark of an object map, with its ground as the background.

    Early files of format 3 added a class `other` for a ground of several classes.
    """
    *classes, last = mark.get("classes") or [None]
    backgrounds = background_ids(parse_classes(classes))
    added = {"id": mark.get("objects", {}).get("ground"), "name": "other", "colour": None}
    if not backgrounds or last != added:
        return mark
    return mark | {"classes": classes, "objects": mark["objects"] | {"ground": min(backgrounds)}}


def decode_map(
    values: np.ndarray, mark: dict[str, Any], plane_number: int = 0
) -> dict[str, np.ndarray]:
    """A label file's pixels, or a window of them, as `labels` and perhaps `objects`."""
    void = values == (VOID if mark.get("void") is None else mark["void"])
    codes = np.where(void, np.int32(VOID), values.astype(np.int32, copy=False))
    if "objects" not in mark:
        return {"labels": codes}
    stated = mark["objects"]
    labels = np.where(codes > 0, np.int32(stated["class"]), np.int32(stated["ground"]))
    for class_id, numbers in stated["others"].get(str(plane_number), {}).items():
        labels[np.isin(codes, numbers)] = int(class_id)
    labels[codes == VOID] = VOID
    return {"labels": labels, "objects": np.maximum(codes, 0)}
