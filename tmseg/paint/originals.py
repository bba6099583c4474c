"""The masks of `--truth`, from which painting starts. They are only read."""

from dataclasses import dataclass

import numpy as np

from tmseg.core.header import ClassList, LabelClass
from tmseg.core.records import VOID, digest
from tmseg.io.masks.class_lists import canonical, is_named, real_classes
from tmseg.io.masks.truth import TruthSet, check_size, digests
from tmseg.paint.class_file import listable
from tmseg.paint.mask import Mask
from tmseg.paint.mask_files import mask_of


@dataclass(frozen=True)
class Originals:
    """A set of truth, and which of our classes each of its classes is."""

    truth: TruthSet
    ids: np.ndarray  # Our id for each of the truth's. The last entry is VOID.
    objects: bool

    def stamp(self, key: str) -> list[int]:
        """A value that changes when the files of an image's original do."""
        return [file.stat().st_mtime_ns for file in self.truth.files[key] if file.exists()]

    def read(self, key: str, size: tuple[int, int]) -> tuple[Mask, str]:
        """An image's original mask, and a digest of what its file holds."""
        check_size(truth := self.truth.fetch(key)(), size, key)
        if truth.objects is not None:
            return mask_of(truth, self.ids, self.objects), digest(truth.objects, *truth.stored)
        return mask_of(truth, self.ids, self.objects), digests(truth)[1]


def match_classes(
    theirs: ClassList, ours: ClassList, known: dict[str, int]
) -> tuple[np.ndarray, ClassList, dict[str, int]]:
    """Find our class for each class of the truth, and add those that we lack.

    `known` is the match from earlier runs. The truth's ids cannot serve for that, since they shift
    when a colour or a name leaves the set; nor can our names, since the user may change them.
    Returns our id for each of theirs, our classes, and the match to remember.
    """
    ids, named = np.full(max(each.id for each in theirs) + 2, VOID, np.int32), is_named(theirs)
    unmatched = [each for each in real_classes(ours) if each.id not in known.values()]
    known = {name: each.id for each in unmatched for name in _identities(each, True)} | known
    remembered: dict[str, int] = {}
    for each in theirs:
        identities = _identities(each, named or not each.colour)
        found = next((known[name] for name in identities if name in known), len(ours))
        if found == len(ours):
            is_taken = any(own.name == listable(each.name) for own in ours)
            colour = None if any(own.colour == each.colour for own in ours) else each.colour
            ours += (LabelClass(found, listable(each.name) + " (new)" * is_taken, colour),)
        ids[each.id] = found
        remembered |= dict.fromkeys(identities, found)
    return ids, ours, remembered


def _identities(each: LabelClass, by_name: bool) -> list[str]:
    """What a class is known by in its files. A mask of plain ids calls each class by its id."""
    names = [f"name {canonical(listable(each.name))}"] if by_name else []
    return names + ([f"colour {each.colour}"] if each.colour else [])
