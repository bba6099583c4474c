"""An edit as the page sends it: checked, applied to the masks or the classes, and recorded."""

import secrets
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import LabelClass
from tmseg.core.records import VOID
from tmseg.io.masks.class_lists import colour_of, is_void, real_classes
from tmseg.paint.history import History, Step
from tmseg.paint.mask import BACKGROUND, TILE, Mask
from tmseg.paint.prediction import Prediction
from tmseg.paint.recent import Recent
from tmseg.paint.region import Region
from tmseg.paint.scene import DeclinedError, FoundObjects, Scene, shown_objects
from tmseg.paint.store import Store

Edit = Mapping[str, Any]
_FARTHEST, _WIDEST = 1e7, 30_000
_MOST_SHOWN_PIXELS = 40_000_000


class ConflictError(DataError):
    """The mask was changed after the page last saw it."""


def require(condition: object) -> None:
    """Refuse a request that the page would never send."""
    if not condition:
        raise ValueError("a value is out of range")


def region_of(given: Mapping[str, Any], size: tuple[int, int]) -> Region:
    """The region that a request names, in an image of that size."""
    top, left, bottom, right, step = region = Region(*(int(given[n]) for n in Region._fields))
    require(0 <= top < bottom <= size[0] and 0 <= left < right <= size[1])
    require(step > 0 and TILE % step == top % step == left % step == 0)
    require(region.shape[0] * region.shape[1] <= _MOST_SHOWN_PIXELS)
    return region


class Editor:
    """Applies edits. It keeps the predictions that pages show, since an edit may refer to one."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._histories = defaultdict[str, History](partial(History, store))
        self._predictions, self._shown = Recent(4 if store.objects else 8), Recent(2)

    def keep_prediction(self, key: str, prediction: Prediction | FoundObjects) -> str:
        """Keep a prediction for a while, and return the name by which a page asks for it."""
        self._predictions.put((key, name := secrets.token_hex(8)), prediction)
        return name

    def prediction(self, key: str, name: str) -> Any:
        """The prediction that a page shows. A newer one never stands in for it."""

        def gone() -> None:
            raise DeclinedError("The prediction has been renewed. Look at it, and try again.")

        return self._predictions.get((key, name), gone)

    def shown_objects(self, key: str, name: str) -> np.ndarray:
        """The kept objects of an image and the open proposals of a prediction, as in a `Scene`."""
        stored, found = self.store.open(key), self.prediction(key, name)
        return self._shown.get((name, stored.revision), partial(shown_objects, stored.mask, found))

    def apply(self, edit: Edit) -> dict[str, str]:
        """Apply and save an edit, and return the new revision of each mask that it changed."""
        store, history, tool = self.store, self._histories[edit["tab"]], edit["tool"]
        with store.writing():
            if tool in ("undo", "redo"):
                if not (step := history.revert(tool, edit["key"])):
                    raise DeclinedError(f"This tab has nothing to {tool} on this image.")
            elif tool == "class":
                self._set_class(edit)
                return {}
            else:
                step = self._delete_class(edit) if tool == "delete class" else self._draw(edit)
                if step.masks or step.entry:
                    history.add(step)
            return {key: store.open(key).revision for key in step.masks}

    def _draw(self, edit: Edit) -> Step:
        key = self.store.library.image(edit["key"]).key
        stored = self.store.open(key)
        if stored.locked:
            raise DataError(stored.locked)
        if stored.revision != edit["revision"]:
            raise ConflictError(f"The mask of {key} was changed elsewhere, and is now shown so.")
        before = stored.mask
        if edit["tool"] == "original":  # The answer to "the original has changed".
            stored.has_diverged = False
            after = stored.original if edit["take"] and stored.original else before
        elif (after := self._drawn_on(before, edit)) == before:
            return Step({})
        self.store.save(key, after)
        return Step({key: (before, after)})

    def _drawn_on(self, mask: Mask, edit: Edit) -> Mask:
        tool, objects = edit["tool"], self.store.objects
        if tool == "accept" and not objects:
            return self.prediction(edit["key"], edit["prediction"]).added_to(mask)
        points, width = np.array(edit["points"], float), float(edit["width"])
        require(points.shape[1:] == (2,) and np.abs(points).max() < _FARTHEST)
        require(0 <= width < _WIDEST)
        if tool == "eraser":
            return mask.with_stroke(points, width, VOID)
        label = self._existing_class(edit["label"]).id
        if tool == "polygon" and (label == BACKGROUND or not objects):
            return mask.with_polygon(points, label)
        if objects:
            return self._corrected(mask, edit, points, label)
        require(tool == "brush")
        return mask.with_stroke(points, width, label)

    def _corrected(self, mask: Mask, edit: Edit, points: np.ndarray, label: int) -> Mask:
        """The mask after a gesture on its objects."""
        tool, key, reach = edit["tool"], edit["key"], mask.around(points, edit["width"])
        found, shown = None, None
        # What is drawn by hand must be saved even if its prediction is gone, as after a restart.
        with suppress(*[DeclinedError] * (tool in ("brush", "polygon"))):
            if edit.get("prediction") or tool == "accept":
                found = self.prediction(key, edit["prediction"])
                shown = self.shown_objects(key, edit["prediction"])
        if not found or (tool != "accept" and reach.overlap(found.region) != reach):
            region, shown = mask.around(points, edit["width"] + TILE), None
            if min(region.shape) <= 0:
                return mask
            found = FoundObjects(region, np.zeros(region.shape, np.int32))
        scene, points = Scene(mask, found, shown), points - (found.region.left, found.region.top)
        (left, top), (right, bottom) = np.sort(points[[0, -1]], axis=0).round().clip(0).astype(int)
        gestures = {
            "click": partial(scene.click, points[0], label),
            "remove": partial(scene.remove, points[0]),
            "split": partial(scene.split, points),
            "join": partial(scene.join, points),
            "brush": partial(scene.brush, points, edit["width"]),
            "polygon": partial(scene.outline, points, label),
            "accept": partial(scene.accept, (slice(top, bottom), slice(left, right))),
        }
        require(tool != "click" or label != BACKGROUND)
        gestures[tool]()
        return scene.result()

    def _existing_class(self, label: int) -> LabelClass:
        require(0 <= label < len(classes := self.store.classes()))
        if is_void(classes[label].name):
            raise DataError("That class has been deleted.")
        return classes[label]

    def _set_class(self, edit: Edit) -> None:
        """Change the name or the colour of the class `label`, or without a label add a class."""
        classes = self.store.classes()
        try:
            is_new = "label" not in edit
            old = LabelClass(len(classes), "") if is_new else self._existing_class(edit["label"])
            colour = colour_of(int(edit["colour"][1:], 16)) if "colour" in edit else old.colour
            new = LabelClass(old.id, edit.get("name", old.name).strip(), colour)
            if is_void(new.name):
                raise DataError("That name stands for unpainted pixels; choose another.")
            self.store.set_classes([*classes[: new.id], new, *classes[new.id + 1 :]])
        except DataError as error:
            raise DeclinedError(error.message) from error

    def _delete_class(self, edit: Edit) -> Step:
        """Give the pixels of the class `label` to the class `into`, or leave them unpainted."""
        store, old = self.store, self._existing_class(edit["label"])
        into = VOID if edit["into"] is None else self._existing_class(edit["into"]).id
        require(into != old.id and not (store.objects and old.id == BACKGROUND))
        if len(real_classes(store.classes())) <= 1 + store.objects:
            raise DeclinedError("The last class cannot be deleted, but it can be renamed.")
        before = {key: store.open(key).mask for key in store.save_all()}
        store.notes.update("merged", {str(old.id): into})
        void = old._replace(name="void")
        store.set_classes([void if each == old else each for each in store.classes()])
        masks = {key: (before[key], store.open(key).mask) for key in store.save_all()}
        return Step({key: pair for key, pair in masks.items() if pair[0] != pair[1]}, (old, void))
