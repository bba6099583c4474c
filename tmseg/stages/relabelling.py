"""`relabel`: naming, merging and dropping labels."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from PIL import ImageColor

from tmseg.core.errors import DataError, SettingError, some
from tmseg.core.header import ClassList, Header, HeaderFacts, Kind, LabelClass
from tmseg.core.raster import windows
from tmseg.core.records import VOID, Record, Source, Truth
from tmseg.io.keys.listing import normal
from tmseg.io.masks.class_lists import (
    MAX_ID,
    canonical,
    id_named,
    ids_by_name,
    is_void,
    real_classes,
    renamed,
)
from tmseg.io.masks.legend import Arrays, looked_up
from tmseg.io.masks.records import changed
from tmseg.io.masks.stored_map import runs_of
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.maps.overlaps import largest, overlaps, summed
from tmseg.stages.run import Run

log = logging.getLogger(__name__)
MODEL_KINDS = Kind.TOPICS, Kind.TOKEN_TOPICS, Kind.CLASSES
_WINDOW_SIDE = 4096


@dataclass(frozen=True)
class Relabelling:
    """Each label's new id, and the classes that result. A label that is not listed becomes void."""

    table: dict[int, int]
    classes: ClassList

    @classmethod
    def kept_in(cls, model: Header) -> "Relabelling | None":
        """The change that an earlier `relabel` stored in a model, if any."""
        if model.facts.relabel is None:
            return None
        return cls(dict(model.facts.relabel), model.classes or ())

    def header(self, labels: Header) -> Header:
        """The header that labels have after the change."""
        shown = {old: "void" if new == VOID else new for old, new in self.table.items()}
        pairs = ",".join(f"{old}={new}" for old, new in shown.items())
        settings = {"map": pairs, "names": [each.name for each in self.classes]}
        if any(each.colour for each in self.classes):  # So that --resume sees new colours.
            settings["colours"] = [str(each.colour) for each in self.classes]
        header = labels.after("relabel", settings, labels.kind, shared_ids=True)
        return replace(header, classes=self.classes)

    def __call__(self, record: Record) -> Record:
        return changed(record, self._new_arrays)

    def _new_arrays(self, arrays: Arrays) -> Arrays:
        """The arrays with the new ids. Probabilities are dropped: they are of the old labels."""
        names = sorted(arrays.keys() & {"labels", "unmasked"})
        new = {name: looked_up(arrays[name], self.table, VOID) for name in names}
        if "objects" in arrays:  # Objects whose class becomes void or background are removed.
            gone = np.isin(new["labels"], [VOID, ids_by_name(self.classes).get("background", VOID)])
            new["objects"] = np.where(gone, 0, arrays["objects"])
        return new


def relabel(source: Source, change: Relabelling) -> Source:
    """Labels get the new ids. A model keeps the change, and makes it whenever it is applied."""
    header = change.header(source.header)
    if header.kind not in MODEL_KINDS:
        return source.derive(header, change)
    table = change.table
    if earlier := Relabelling.kept_in(source.header):
        table = {own: table.get(id_, VOID) for own, id_ in earlier.table.items()}
    header = replace(header, facts=header.facts | HeaderFacts(relabel=tuple(table.items())))
    return replace(source.derive(header, change), shared=source.shared)


def known_classes(source: Source, run: Run) -> ClassList:
    """What the source's labels are now. Those without a name are called by their ids."""
    header = source.header
    if header.classes:
        return header.classes
    if header.kind == Kind.TOPICS:
        ids: Collection[int] = range(len(source.shared["topic_word"]))
    elif header.kind == Kind.TOKEN_TOPICS:
        ids = range(source.shared["emissions"].shape[1])
    elif header.classes is None and not header.shared_ids and len(source.stacks()) > 1:
        raise DataError(
            f"{source.name}: its ids mean something else in each image, so one map cannot serve "
            "them all; relabel one image at a time, with --only"
        )
    else:
        ids = ids_in(source, run) - {VOID}
    return tuple(LabelClass(id_, str(id_)) for id_ in sorted(ids))


def ids_in(source: Source, run: Run) -> set[int]:
    """Every id in the source's labels, which are read once for this. VOID may be among them."""
    return set().union(*run.each(_ids, source, "reading"))


def _ids(record: Record) -> set[int]:
    labels = record.arrays["labels"]
    runs = (runs_of(labels[window])[0] for window in windows(labels.shape, _WINDOW_SIDE))
    return {id_ for values in runs for id_ in np.unique(values).tolist()}


def keeping_ids(known: ClassList, names: ClassList | None) -> Relabelling:
    """The change that keeps every id, and takes the names and colours of a list that fits."""
    classes = renamed(known, names) if names else known
    if classes is None:
        raise SettingError(f"--names must list all of {some(c.name for c in known)}; or give --map")
    return _checked({each.id: each.id for each in known}, classes)


def with_colours(change: Relabelling, text: str) -> Relabelling:
    """The change with the colours in text like `sky=teal,2=#1b7837,road=90,90,90`."""
    classes = {each.id: each for each in change.classes}
    # A comma ends an entry only where the next part has an equals sign.
    for entry in re.split(r",(?=[^,]*=)", text.strip(", ")):
        name, _, colour = (normal(part.strip()) for part in entry.partition("="))
        try:
            red, green, blue = ImageColor.getrgb(f"rgb({colour})" if "," in colour else colour)  # type: ignore[misc]
            bytes([red, green, blue])  # Pillow lets values over 255 pass.
        except ValueError:
            raise SettingError(
                f"--colours: '{entry}' is not like sky=teal, sky=#008080 or sky=0,128,128"
            ) from None
        id_ = int(name) if name.isdecimal() else id_named(name, change.classes, "--colours")
        if id_ not in classes:
            raise SettingError(f"--colours: there is no class {name}")
        classes[id_] = classes[id_]._replace(colour=(red, green, blue))
    colours = [each.colour for each in classes.values() if each.colour]
    if len(set(colours)) < len(colours):  # Masks in colour tell their classes apart by it.
        raise SettingError("--colours: two classes would have the same colour")
    return replace(change, classes=tuple(classes.values()))


def by_map(text: str, known: ClassList, names: ClassList | None, complete: bool) -> Relabelling:
    """The change that text like `0=sky,3=sky,2=void` asks for.

    `complete` says that `known` has every possible id, so that any other id is an error.
    A class takes its id from `names`, or else keeps the lowest id of those that it joins.
    """
    now = {each.id: each for each in known}
    wanted = _entries(text, known)
    if absent := [str(id_) for id_ in wanted if id_ not in now]:
        if complete or len(absent) == len(wanted):
            raise SettingError(
                f"--map: there is no label {some(absent)}, only {some(map(str, now), 12)}"
            )
        log.warning("--map: no image has label %s", some(absent))
    staying = {id_: each for id_, each in now.items() if id_ not in wanted}
    groups = defaultdict(list)
    for id_, name in sorted(wanted.items()):
        # In `3=0,0=sky`, label 3 follows label 0 and becomes sky too.
        followed = wanted.get(int(name), name) if name.isdecimal() else name
        groups[name if followed.isdecimal() else followed].append(id_)
    table, classes = dict.fromkeys(wanted, VOID), dict[int, LabelClass]()
    listed = {canonical(each.name): each for each in real_classes(names or ())}
    for name, ids in groups.items():
        if is_void(name):
            continue
        if name.isdecimal():
            target = staying.get(int(name), LabelClass(int(name), str(int(name))))
            target = {each.id: each for each in listed.values()}.get(target.id, target)
        elif listed:
            id_named(name, names or (), "--map")
            target = listed[canonical(name)]
        elif (same := ids_by_name(tuple(staying.values())).get(canonical(name))) is not None:
            target = staying[same]
        else:
            target = LabelClass(ids[0], name, now[ids[0]].colour if ids[0] in now else None)
        classes[target.id] = target
        table |= dict.fromkeys(ids, target.id)
    classes |= {each.id: each for each in listed.values()}
    # The labels that the map does not mention keep their ids, unless a listed class has taken it.
    joined = {int(name) for name in groups if name.isdecimal()}
    for id_, each in staying.items():
        new = listed.get(canonical(each.name), each)
        if classes.get(id_, new).name != new.name and new is each and id_ not in joined:
            moved = id_ + max(classes.keys() & {c.id for c in listed.values()}, default=0) + 1
            while moved in classes or moved in staying:
                moved += 1
            log.warning(
                "label %s moves to id %d, since %d is %s", each.name, moved, id_, classes[id_].name
            )
            new = LabelClass(moved, str(moved) if each.name == str(id_) else each.name, each.colour)
        classes.setdefault(new.id, new)
        table[id_] = new.id
    return _checked(table, tuple(classes[id_] for id_ in sorted(classes)))


def _entries(text: str, known: ClassList) -> dict[int, str]:
    """For each old id in the text of `--map`, the name or id that it is to get."""
    entries: dict[int, str] = {}
    for entry in filter(str.strip, text.split(",")):
        old, _, new = (normal(part.strip()) for part in entry.partition("="))
        if not (old and new) or is_void(old):
            raise SettingError(f"--map: '{entry}' is not like 0=sky, 3=0 or 2=void")
        if any(part.isdecimal() and (len(part) > 8 or int(part) > MAX_ID) for part in (old, new)):
            raise SettingError(f"--map: an id in '{entry}' is over {MAX_ID:,}")
        id_ = int(old) if old.isdecimal() else id_named(old, known, "--map")
        if new == "-1" or (new == "255" and 255 not in (each.id for each in known)):
            new = "void"  # As arrays and PNGs spell it.
        if entries.setdefault(id_, new) != new:
            raise SettingError(f"--map: label {old} is given twice")
    if not entries:
        raise SettingError("--map is empty; write it like 0=sky,3=sky,2=void")
    return entries


def by_majority(labels: Source, known: ClassList, truth: TruthSet, run: Run) -> Relabelling:
    """Each label becomes the class that most of its masked pixels have."""
    if truth.kind != Kind.LABELS or not truth.classes:
        raise DataError("--truth must be masks of classes, with ids that mean the same in all")
    masked = replace(labels, keys=[key for key in labels.keys if key in truth.files])
    rows = summed(*np.concatenate(list(run.each(_overlaps, masked, "relabel", truth.fetch))).T)
    table, names = dict[int, int](), {each.id: each.name for each in truth.classes}
    for label, id_, pixels in largest(rows).tolist():
        table[label], share = id_, 100 * pixels / rows[rows[:, 0] == label, 2].sum()
        name = {each.id: each.name for each in known}.get(label, label)
        log.info("%s -> %s (%.0f%% of its masked pixels)", name, names[id_], share)
    if unseen := [each.name for each in known if each.id not in table]:
        log.warning("no mask covers label %s, which becomes void", some(unseen))
    return _checked({each.id: VOID for each in known} | table, truth.classes)


def _overlaps(record: Record, truth: Truth) -> np.ndarray:
    """Rows of a label, a true class and their common pixels, with neither void."""
    check_size(truth, record.geometry.size, record.key)
    labels = record.geometry.expand(np.asarray(record.arrays["labels"]))
    rows = overlaps(labels, np.asarray(truth.segmentations[0]))
    return rows[(rows[:, :2] != VOID).all(axis=1)]


def _checked(table: dict[int, int], classes: ClassList) -> Relabelling:
    if set(table.values()) <= {VOID}:
        raise DataError("every label would become void")
    return Relabelling(dict(sorted(table.items())), classes)
