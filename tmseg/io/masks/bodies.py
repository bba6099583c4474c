"""Stacks whose objects are numbered afresh in each plane, as a tool for flat images leaves them.

In a Z stack one number means one body. Such a stack breaks that rule twice: distant cells share a
number, and one cell has several. So its objects are linked by their overlap, and numbered again.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from tmseg.core.errors import some
from tmseg.core.planes import Plane
from tmseg.core.records import Record, Source
from tmseg.io.masks.legend import looked_up

log = logging.getLogger(__name__)
# Bodies' sections lie over one another, apart from the odd thin one that slants.
_MOST_JUMPING_SHARE = 0.25
_Table = dict[int, int]  # An object's new number by its old one.


def with_bodies(source: Source, planes: Mapping[str, Plane]) -> tuple[Source, set[str]]:
    """The source with such stacks numbered again, and the keys of their planes."""
    in_z = [key for key in source.keys if key in planes and "Z" in planes[key].axes]
    in_z = sorted(set(in_z) - source.too_large, key=lambda k: (planes[k].stack, planes[k].number))
    tables: dict[str, _Table] = {}
    for _, keys in groupby(in_z, lambda key: planes[key].stack):
        stack = {key: planes[key] for key in keys}
        if _is_numbered_afresh(source, stack):
            tables |= _linked_numbers(source, stack)
    if not tables:
        return source, set()
    log.info(
        "%s: the objects are numbered afresh in each plane, so bodies are linked by overlap",
        some(sorted({planes[key].stack for key in tables}), 3),
    )
    decode = partial(_renumbered, source.decode)
    linked = replace(source, read=lambda key: (source.read(key), tables.get(key)), decode=decode)
    return linked, set(tables)


def _is_numbered_afresh(source: Source, stack: Mapping[str, Plane]) -> bool:
    """Whether numbers jump to another place: often, or at all if every plane counts from 1."""
    from scipy.ndimage import find_objects

    boxes: dict[tuple[int, ...], Any] = {}  # By moment and number, the latest.
    jumps, count_from_one = [], True
    for key, plane in stack.items():
        found = find_objects(source.load(key).arrays["objects"])
        count_from_one &= None not in found
        for number, box in enumerate(found):
            before = boxes.get(body := (*plane.index[:-1], number))
            if box and before:
                jumps.append(any(a.start > b.stop or b.start > a.stop for a, b in zip(box, before)))
            boxes[body] = box or before
    return sum(jumps) > (0 if count_from_one else _MOST_JUMPING_SHARE * len(jumps))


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
