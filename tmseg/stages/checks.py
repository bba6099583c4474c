"""`measure --truth`: what a person checked, set beside the model's labels of the same places.

The checks are whole images; or, on one large map, windows or points.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind, LabelClass
from tmseg.core.raster import Raster, Window, windows
from tmseg.core.records import VOID, Record, Source, Truth
from tmseg.io.class_choice import background_ids
from tmseg.io.masks.legend import looked_up, voided
from tmseg.io.masks.records import changed
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.io.user_tables import table_rows, under_headings
from tmseg.maps.overlaps import overlaps, summed
from tmseg.maps.regions import WINDOW_SIDE, find_regions
from tmseg.stages.class_pairing import pair_classes
from tmseg.stages.inventory import Inventory

log = logging.getLogger(__name__)

# The truth of a lone map is taken as points or windows if it covers less of the labels than this.
_WHOLE = 0.9


def true_labels(source: Source, truth: TruthSet) -> Source:
    """The truth of the checked images as labels, with the source's ids, planes and pixel sizes."""
    ids, header = _label_of_each_class(source.header, truth)
    keys = [key for key in source.keys if key in truth.files]
    stacks = {source.file_key(key) for key in keys}
    if lacking := [k for k in source.keys if source.file_key(k) in stacks and k not in truth.files]:
        raise DataError(f"a checked stack needs truth for every plane; it lacks {some(lacking)}")
    return replace(
        source,
        header=header,
        keys=keys,
        read=lambda key: (source.fetch(key), truth.fetch(key)),
        decode=partial(_true_record, ids),
    )


def _label_of_each_class(header: Header, truth: TruthSet) -> tuple[dict[int, int], Header]:
    """By the id of a true class, its label. A class that the labels lack joins their header."""
    if header.stages and header.classes is None and not header.facts.objects:
        raise DataError("these labels are no classes yet; name them first, with tmseg relabel")
    ours, theirs = header.classes or (), truth.classes or ()
    things = [[c.id for c in side if c.id not in background_ids(side)] for side in (theirs, ours)]
    if truth.objects and len(things[0]) == len(things[1]) == 1:
        # One kind of object on each side is the same kind, whatever each side calls it.
        ids = dict(zip(*things)) | dict(zip(background_ids(theirs), background_ids(ours)))
    else:
        pairing = pair_classes(replace(header, shared_ids=True, classes=ours), truth)
        if not (pairing and pairing.pairs):
            return {}, header
        ids = {id_: label for label, id_ in pairing.pairs.items()}
    free = 1 + max([*ids.values(), *(each.id for each in ours)])
    for label, each in enumerate((each for each in theirs if each.id not in ids), free):
        ids[each.id], ours = label, (*ours, LabelClass(label, each.name))
    return ids, replace(header, classes=ours)


def _true_record(
    ids: dict[int, int], loads: tuple[Callable[[], Record], Callable[[], Truth]]
) -> Record:
    found, truth = loads[0](), loads[1]()
    check_size(truth, found.geometry.size, found.key)
    if len(truth.segmentations) != 1:
        raise DataError(f"{truth.source}: the truth must be one mask; choose with --annotator")
    arrays = {"labels": truth.segmentations[0]}
    arrays |= {} if truth.objects is None else {"objects": truth.objects}
    notes = {name: note for name, note in found.notes.items() if name in ("plane", "calibration")}
    record = Record(found.key, Kind.LABELS, Geometry.plain(found.geometry.size), arrays, notes)
    return changed(record, partial(_renumbered, ids))


def _renumbered(ids: dict[int, int], arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return arrays | {"labels": looked_up(arrays["labels"], ids, VOID)} if ids else arrays


def without_taught(true: Source, found: Sequence[Inventory]) -> Source:
    """A model is better on the images that it learnt from, so they would hide its error."""
    taught = [each.name for each in found if each.is_taught and each.keys[0] in true.keys]
    if not (keys := [key for key in true.keys if true.file_key(key) not in taught]):
        raise DataError(
            f"the model learnt from {some(taught)}, so they cannot check it; "
            "choose other images with tmseg sample"
        )
    if taught:
        log.warning("not used as checks, since the model learnt from them: %s", ", ".join(taught))
    return replace(true, keys=keys)


def drawn_parts(found: Record, true: Record) -> list[Window] | np.ndarray | None:
    """What was checked of a lone map, as the void in its truth shows.

    That is a list of windows; or the `overlaps` of the found and true labels at single points; or
    None for the whole map.
    """
    mapped, labels = found.geometry.expand(found.arrays["labels"]), true.arrays["labels"]
    tables = [overlaps(mapped[each], labels[each]) for each in windows(labels.shape, WINDOW_SIDE)]
    pairs = summed(*np.concatenate(tables).T)
    pairs = pairs[pairs[:, 0] != VOID]
    if pairs[pairs[:, 1] != VOID, 2].sum() >= _WHOLE * pairs[:, 2].sum():
        return None
    # All classes become 0 and void stays -1, so that each drawn part is one region.
    drawn = Raster(true.key, labels.shape, labels.dtype, lambda at: np.minimum(labels[at], 0))
    parts = find_regions(drawn)
    if not len(parts) or np.median(parts.pixels) == 1:
        return pairs[pairs[:, 1] != VOID]
    return [np.s_[top:bottom, left:right] for top, left, bottom, right in parts.boxes.tolist()]


def in_windows(
    found: Record, true: Record, chosen: Sequence[Window]
) -> list[tuple[Record, Record]]:
    """The found and the true labels of each window, both void wherever one of them is."""
    pairs = []
    for number, window in enumerate(chosen, 1):
        if max(span.stop - span.start for span in window) > WINDOW_SIDE:
            raise DataError(f"a checked window may be up to {WINDOW_SIDE} pixels wide")
        sides = [_cut_out(record, window) for record in (found, true)]
        void = (sides[0]["labels"] == VOID) | (sides[1]["labels"] == VOID)
        corner = [span.start for span in window]
        notes = {"calibration": found.calibration.to_json(), "corner": corner}
        blank = Record(f"window {number}", Kind.LABELS, Geometry.plain(void.shape), {}, notes)
        if not void.all():
            one, other = (replace(blank, arrays=voided(side, void)) for side in sides)
            pairs.append((one, other))
    if not pairs:
        raise DataError("the truth has no label in any of the windows")
    return pairs


def _cut_out(record: Record, window: Window) -> dict[str, np.ndarray]:
    names = record.arrays.keys() & {"labels", "objects"}
    return {name: record.geometry.expand(record.arrays[name])[window] for name in names}


def read_windows(path: Path, found: Record) -> list[Window]:
    """The windows in a file that `sample` wrote."""
    (height, width), chosen = found.geometry.size, []
    for row in _filled_rows(path, "x", "y", "width", "height"):
        x, y = _whole(path, row[0], width - 1), _whole(path, row[1], height - 1)
        across, down = _whole(path, row[2], width - x), _whole(path, row[3], height - y)
        chosen.append(np.s_[y : y + down, x : x + across])
    return chosen


def read_points(path: Path, found: Record, names: dict[int, str]) -> np.ndarray:
    """The `overlaps` of found and true labels at the points of a file that `sample` wrote.

    A point's class is a name or an id. The class "void" is for a point that cannot be told.
    """
    labels, pairs = found.geometry.expand(found.arrays["labels"]), []
    known = {name.casefold(): id_ for id_, name in names.items()} | {"void": VOID}
    known = {str(id_): id_ for id_ in names} | known
    for column, row, name in _filled_rows(path, "x", "y", "class"):
        x, y = _whole(path, column, labels.shape[1] - 1), _whole(path, row, labels.shape[0] - 1)
        if (true := known.get(name.lstrip("'").casefold())) is None:
            raise DataError(
                f"{path}: the point at {x}, {y} has the class '{name}'; give one of "
                f"{some(names.values(), 20)}, or void if it cannot be told"
            )
        pairs.append((labels[y : y + 1, x : x + 1].item(), true, 1))
    table = summed(*np.array(pairs).T)
    return table[(table[:, :2] != VOID).all(axis=1)]


def _filled_rows(path: Path, *headings: str) -> list[list[str]]:
    if not (rows := under_headings(table_rows(path), *headings)):
        raise DataError(f"{path}: it needs rows under the headings {', '.join(headings)}")
    return rows


def _whole(path: Path, text: str, most: int) -> int:
    if not ((digits := text.removesuffix(".0")).isdecimal() and int(digits) <= most):
        raise DataError(f"{path}: '{text}' should be a number of pixels from 0 to {most}")
    return int(digits)
