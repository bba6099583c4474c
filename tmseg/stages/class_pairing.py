"""How a source's labels meet the truth's classes: by name, colour or id, or by a match."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList, Header
from tmseg.io.masks.class_lists import Colour, canonical, ids_by_name, is_named
from tmseg.io.masks.truth import TruthSet
from tmseg.metrics.classes import Confusion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassPairing:
    """`pairs` gives each label's class. Without it, a label that is not `void` is its own class."""

    match: str
    by: str
    pairs: Mapping[int, int] | None = None
    void: tuple[int, ...] = ()
    names: Mapping[int, str] = field(default_factory=dict)  # Of the classes.

    def __call__(self, confusion: Confusion) -> dict[int, int]:
        """The class that each label of the table stands for."""
        found = confusion.assignment(self.match)
        if self.pairs is None:
            return {label: id_ for label, id_ in found.items() if id_ not in self.void}
        return {label: self.pairs[label] for label in found if label in self.pairs}


def pair_classes(header: Header, truth: TruthSet, match: str | None = None) -> ClassPairing | None:
    """How each label finds its true class, or None where class scores do not apply.

    Without `match`, labels go by name, colour or id. Only tmseg's unnamed topics are matched to
    classes by their overlap.
    """
    ours, theirs = header.classes, truth.classes
    if theirs is None or not header.kind.has_labels or not (header.shared_ids or match):
        return None
    names = {each.id: each.name for each in theirs}
    match = match or ("one-to-one" if ours is None else "none")
    if match != "none":
        return ClassPairing(match, "overlap", names=names)
    if ours and is_named(ours) and is_named(theirs):
        return ClassPairing(match, "name", _by_name(ours, theirs), names=names)
    if header.facts.arbitrary_ids or truth.arbitrary_ids:
        raise DataError(
            "one side has class names without ids, and the other ids without names; "
            "say which id is which with --names"
        )
    pairs = _by_colour(ours, theirs, not truth.options.void) if ours else None
    by = "id" if pairs is None else "colour"
    if pairs is None and (_are_unnamed_colours(theirs) or _are_unnamed_colours(ours or ())):
        raise DataError(
            "one side's classes are colours, which the other side does not have; say which colour "
            "is which class with --names, or give --match one-to-one"
        )
    if is_named(theirs):
        return ClassPairing(match, by, pairs or {id_: id_ for id_ in names}, names=names)
    # Unnamed truth takes the names of the labels that it meets.
    if is_named(ours):
        names = {(pairs or {}).get(each.id, each.id): each.name for each in ours or ()}
    return ClassPairing(match, by, pairs, truth.void_ids, names)


def _by_name(ours: ClassList, theirs: ClassList) -> dict[int, int]:
    exact = ids_by_name(theirs)
    caseless = {name.casefold(): id_ for name, id_ in exact.items()}
    found = {
        each.id: exact.get(canonical(each.name), caseless.get(canonical(each.name).casefold()))
        for each in ours
    }
    pairs = {label: id_ for label, id_ in found.items() if id_ is not None}
    if not pairs:
        raise DataError(
            f"no label ({some(c.name for c in ours)}) is named as a class of the truth "
            f"({some(exact)}); rename them with tmseg relabel, or give --match one-to-one"
        )
    strangers = [each.name for each in ours if each.id not in pairs]
    if strangers := [name for name in strangers if canonical(name) != "background"]:
        log.warning("the truth has no class for these labels: %s", some(strangers))
    return pairs


def _by_colour(ours: ClassList, theirs: ClassList, with_extra: bool) -> dict[int, int] | None:
    """Each label's class, by equal colours; or None if ids can be compared as they are.

    A set of colour masks numbers its colours in sorted order. So if one side lacks a colour, the
    same id is another class on each side.
    """
    if not (_were_numbered(ours) or _were_numbered(theirs)):
        return None
    labels, classes = _colours(ours), _colours(theirs)
    common = labels.keys() & classes.keys()
    if not common or len(common) < min(2, len(ours), len(theirs)):
        return None
    pairs = {labels[colour]: classes[colour] for colour in common}
    if with_extra and not is_named(theirs):
        extra = [each.id for each in ours if each.id not in pairs]
        pairs |= {label: id_ for id_, label in enumerate(extra, theirs[-1].id + 1)}
    return pairs


def _were_numbered(classes: ClassList) -> bool:
    """Whether the ids seem to come from sorting the masks' colours."""
    colours = [each.colour for each in classes if each.colour]
    return len(colours) == len(classes) > 0 and all(a < b for a, b in pairwise(colours))


def _are_unnamed_colours(classes: ClassList) -> bool:
    """Whether the classes are only colours, whose order means nothing.

    Greys, and black with one colour, do not count: everybody expects those in order of brightness.
    """
    in_colour = any(len(set(each.colour or ())) > 1 for each in classes)
    return len(classes) > 2 and in_colour and _were_numbered(classes) and not is_named(classes)


def _colours(classes: ClassList) -> dict[Colour, int]:
    """The classes' ids by colour. An id with neither a colour nor a name was stored as a grey."""
    return {
        each.colour or (each.id,) * 3: each.id
        for each in classes
        if each.colour or each.name == str(each.id)
    }
