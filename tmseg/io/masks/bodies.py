"""Stacks whose objects are numbered afresh in each plane, as a tool for flat images leaves them.

In a Z stack one number means one body. Such a stack breaks that rule twice: distant cells share a
number, and one cell has several. Its objects are linked by their overlap and numbered again, but
only if its format or the user says that it is numbered so. A stack that only looks it is refused.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.planes import Plane
from tmseg.core.records import VOID, Record, Source
from tmseg.io.masks.legend import looked_up
from tmseg.io.masks.options import MapOptions

# A body's sections lie over one another, apart from the odd thin one that slants.
_MOST_JUMPING_SHARE = 0.25
_Table = dict[int, int]  # An object's new number by its old one.


def with_bodies(source: Source, planes: Mapping[str, Plane]) -> tuple[Source, set[str]]:
    """The source with the objects of its Z stacks linked into bodies, and those planes' keys."""
    tables: dict[str, _Table] = {}
    for _, stack in _stacks(source, planes):
        tables |= _linked_numbers(source, stack)
    if not tables:
        return source, set()
    decode = partial(_renumbered, source.decode)
    linked = replace(source, read=lambda key: (source.read(key), tables.get(key)), decode=decode)
    return linked, set(tables)


def check_bodies(source: Source, planes: Mapping[str, Plane], options: MapOptions) -> None:
    """Stop, and name the option, if the numbers of a Z stack do not seem to be those of bodies."""
    flag = f"{options.prefix}numbering"
    for name, stack in _stacks(source, planes):
        if _seems_numbered_afresh(source, stack, options.skips_empty_planes):
            raise DataError(
                f"{source.name}: the objects of {name} seem to be numbered afresh in each plane. "
                f"Give {flag} plane to link them by overlap, or {flag} stack if one number is "
                "one body"
            )


def _stacks(source: Source, planes: Mapping[str, Plane]) -> Iterator[tuple[str, dict[str, Plane]]]:
    """The name of each stack in Z that fits in memory plane by plane, and its planes in order."""
    in_z = [key for key in source.keys if key in planes and "Z" in planes[key].axes]
    in_z = sorted(set(in_z) - source.too_large, key=lambda k: (planes[k].stack, planes[k].number))
    for name, keys in groupby(in_z, lambda key: planes[key].stack):
        yield name, {key: planes[key] for key in keys}


def _seems_numbered_afresh(source: Source, stack: Mapping[str, Plane], skips_empty: bool) -> bool:
    """Whether numbers jump to another place, or most pixels change their number between planes.

    A single jump is enough if every plane counts 1, 2, 3 without a gap. Numbers are not compared
    across planes that were not drawn, since the planes on either side are used apart.
    """
    from scipy.ndimage import find_objects

    boxes: dict[tuple[int, ...], Any] = {}  # By moment and number, the latest.
    jumps, count_from_one, surplus_of_changes = [], True, 0
    above: dict[int, np.ndarray] = {}  # The last plane's objects, by the next plane's number.
    for key, plane in stack.items():
        arrays = source.load(key).arrays
        found = find_objects(objects := arrays["objects"])
        follows_gap = not found or plane.number not in above
        if (follows_gap and skips_empty) or arrays["labels"].max() == VOID:
            boxes.clear()
        count_from_one &= None not in found
        for number, box in enumerate(found):
            before = boxes.get(body := (*plane.index[:-1], number))
            if box and before:
                jumps.append(any(a.start > b.stop or b.start > a.stop for a, b in zip(box, before)))
            boxes[body] = box or before
        if plane.index[-1] and plane.number in above:
            both = (objects > 0) & (above[plane.number] > 0)
            surplus_of_changes += np.where(objects[both] == above[plane.number][both], -1, 1).sum()
        above = {plane.number + 1: objects}
    most_jumps = 0 if count_from_one else _MOST_JUMPING_SHARE * len(jumps)
    return sum(jumps) > most_jumps or surplus_of_changes > 0


def _linked_numbers(source: Source, stack: Mapping[str, Plane]) -> dict[str, _Table]:
    """By plane. Nothing is linked across a plane that the source lacks."""
    from tmseg.maps.linking import linked
    from tmseg.maps.overlaps import overlaps

    def load(key: str) -> Record:
        return replace(source.load(key), key=key, notes={"plane": stack[key].to_json()})

    tables: dict[str, _Table] = {}
    for _, run in groupby(enumerate(stack), lambda item: stack[item[1]].number - item[0]):
        used = max((new for table in tables.values() for new in table.values()), default=0)
        for after in linked(load(key) for _, key in run):
            pairs = overlaps(load(after.key).arrays["objects"], after.arrays["objects"])
            tables[after.key] = {old: used + new for old, new, _ in pairs.tolist() if old}
    return tables


def _renumbered(decode: Callable[[Any], Record], data: tuple[Any, _Table | None]) -> Record:
    record, table = decode(data[0]), data[1]
    if not table:
        return record
    arrays = record.arrays | {"objects": looked_up(record.arrays["objects"], table, 0)}
    confidences = {table[old]: sure for old, sure in record.confidences.items() if old in table}
    return replace(record, arrays=arrays).with_confidences(confidences)
