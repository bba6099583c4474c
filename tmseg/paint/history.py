"""Undo and redo. Each tab of the browser takes back its own edits, and leaves those of others."""

from collections import defaultdict, deque
from typing import NamedTuple

from tmseg.core.header import LabelClass
from tmseg.paint.mask import Mask
from tmseg.paint.store import Store

_MOST_STEPS = 2000


class Step(NamedTuple):
    """One edit: by key, each mask before and after it. Deleting a class changes many masks."""

    masks: dict[str, tuple[Mask, Mask]]
    entry: tuple[LabelClass, LabelClass] | None = None  # In the class list, before and after.

    def concerns(self, key: str) -> bool:
        """Whether Undo or Redo reaches this step while that image is open."""
        return key in self.masks or self.entry is not None


class History:
    """One tab's steps since the server started."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._steps = defaultdict[str, deque[Step]](lambda: deque(maxlen=_MOST_STEPS))

    def add(self, step: Step) -> None:
        """Record a new edit. What was undone on its images can no longer be redone."""
        self._steps["undo"].append(step)
        for old in [old for old in self._steps["redo"] if any(map(old.concerns, step.masks))]:
            self._steps["redo"].remove(old)

    def revert(self, direction: str, key: str) -> Step | None:
        """Undo or redo the latest step that concerns an image, and return it if there is one."""
        store, steps = self._store, self._steps[direction]
        places = [place for place, step in enumerate(steps) if step.concerns(key)]
        if not places:
            return None
        step, masks = steps[places[-1]], {}
        now = {each: store.open(each).mask for each in step.masks}
        if step.entry:
            entry = step.entry[0]
            store.set_classes([entry if old.id == entry.id else old for old in store.classes()])
        for each, (before, after) in step.masks.items():
            mask = now[each].reverted(before, after).with_classes(store.current_ids())
            masks[each] = now[each], store.save(each, mask).mask
        del steps[places[-1]]
        opposite = "redo" if direction == "undo" else "undo"
        self._steps[opposite].append(Step(masks, step.entry and step.entry[::-1]))
        return step
