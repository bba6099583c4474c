"""What the values of a set of label maps mean, and turning one of its maps into class ids."""

from dataclasses import dataclass, field, replace

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList
from tmseg.core.records import VOID
from tmseg.io.artifacts.schema import marked_header
from tmseg.io.masks.class_lists import (
    canonical,
    colour_of,
    counted,
    ids_by_name,
    is_named,
    parse_colour,
)
from tmseg.io.masks.readings import By, Reading
from tmseg.io.masks.stored_map import Form, StoredMap, Tally, colour_codes, runs_of
from tmseg.io.output.map_codes import decode_map
from tmseg.io.output.png_writer import palette

# The id, in a legend's table, of a colour that the class list lacks.
STRAY = -2
_MOST_STRAY_SHARE = 0.1
# What formats use for void. Scripts name these whether or not a given set holds them.
_USUAL_VOID = ("none", "void", "0", "255", "65535", "-1", "-100", "0,0,0")

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Legend:
    """One decision for a whole set. With no `table`, values are ids, apart from `void_values`."""

    classes: ClassList = ()
    reading: Reading = field(default_factory=Reading)
    table: dict[int, int] | None = None
    objects: bool = False  # Whether the ids number objects.
    void_values: tuple[int, ...] = ()
    void_ids: tuple[int, ...] = ()  # Ids that would be classes, had they not been declared void.
    own_palette: bool = False  # Whether files without a mark are edited results.
    own_classes: ClassList | None = None  # Those results' classes.
    void_flag: str = "--void"
    void_words: tuple[str, ...] = ()  # What is void, for the line that describes the set.
    unknown_void: tuple[str, ...] = ()  # What the user called void, but the set does not have.
    warnings: tuple[str, ...] = ()

    def without(self, id_: int) -> "Legend":
        """The legend with one class made void."""
        classes = tuple(each for each in self.classes if each.id != id_)
        return replace(self, classes=classes, void_ids=(*self.void_ids, id_))

    def with_void(self, words: tuple[str, ...]) -> "Legend":
        """The legend less the classes that the words name by id, name or colour."""
        legend = self
        for word in words:
            id_ = self._id_of(word)
            legend = legend if id_ is None else legend.without(id_)
            # With no list, as for topics, any id may turn up.
            if id_ is not None and (not self.classes or id_ in (c.id for c in self.classes)):
                legend = replace(legend, void_words=(*legend.void_words, word))
            elif word.lower() not in _USUAL_VOID:
                legend = replace(legend, unknown_void=(*legend.unknown_void, word))
        return legend

    def _id_of(self, word: str) -> int | None:
        if (code := parse_colour(word)) is not None:
            return {each.colour: each.id for each in self.classes}.get(colour_of(code))
        if word.isdecimal():
            return None if self.objects and int(word) else int(word)
        unnamed = {} if is_named(self.classes) else {"background": 0}
        return (ids_by_name(self.classes) | unnamed).get(canonical(word))

    def described(self, count: int, has_classes: bool) -> str:
        """Such as '40 label maps, 3 classes, void 255'."""
        parts = [counted(count, "object map" if self.objects else "label map")]
        if has_classes and self.classes and not self.objects:
            parts.append(counted(len(self.classes), "class", "classes"))
        parts.append(f"void {' and '.join(self.void_words)}" if self.void_words else "no void")
        if self.reading.smoothed_top:
            parts.append("anti-aliased edges cut at half")
        return ", ".join(parts)

    def voided(self, arrays: Arrays) -> Arrays:
        """A record's arrays, less the classes that were made void."""
        return voided(arrays, np.isin(arrays["labels"], self.void_ids)) if self.void_ids else arrays

    def apply(self, stored: StoredMap) -> Arrays:
        """`labels` as int32 with VOID, and `objects` where the map numbers them."""
        if stored.form is Form.FRACTIONS:
            raise fractions_error(stored.name)
        if stored.mark or (self.own_palette and not (stored.is_deep or self.objects)):
            return self.voided(self._own_arrays(stored))
        values = self.reading.values(stored)
        ids = values if self.table is None else self._looked_up(values, self.table, stored.name)
        if self.void_values:
            ids = np.where(np.isin(values, self.void_values), np.int32(VOID), ids)
        if self.objects:
            labels = np.where(ids > 0, np.int32(1), ids)
            return self.voided({"labels": labels, "objects": ids.clip(0)})
        return self.voided({"labels": ids})

    def _looked_up(self, values: np.ndarray, table: dict[int, int], name: str) -> np.ndarray:
        ids = looked_up(values, table | dict.fromkeys(self.void_values, VOID))
        if (stray := ids == STRAY).mean() > _MOST_STRAY_SHARE:
            strays = Tally.of_map(values[stray])
            raise DataError(
                f"{name}: {stray.mean():.0%} of it has colours that the class list lacks: "
                f"{self.reading.listing(strays)}; add them to --names, or give {self.void_flag} "
                f"{self.reading.as_option(strays.values[strays.counts.argmax()])}"
            )
        ids[stray] = VOID
        return ids

    def _own_arrays(self, stored: StoredMap) -> Arrays:
        """tmseg's ids, also after an editor has reordered the palette or saved the map as RGB."""
        mark = stored.mark or {"kind": "labels", "void": 255}
        classes = marked_header(mark).classes if stored.mark else self.own_classes
        codes = stored.values
        if mark.get("void", 255) == 255 and not stored.is_deep:
            codes = _own_indices(stored, colour_codes(palette(classes)))
        elif not stored.is_deep:
            codes = stored.colours()
        arrays = decode_map(codes, mark, stored.plane_number)
        if self.objects and "objects" not in arrays:
            raise DataError(f"{stored.name}: it holds classes, unlike the objects beside it")
        known = self.own_classes
        if classes and known and classes != known and is_named(classes) and is_named(known):
            ours = ids_by_name(known)
            table = {each.id: ours.get(canonical(each.name), STRAY) for each in classes}
            arrays["labels"] = looked_up(arrays["labels"], table)
            if (arrays["labels"] == STRAY).any():
                raise DataError(f"{stored.name}: it has a class that the rest of its set lacks")
        return arrays


def voided(arrays: Arrays, where: np.ndarray) -> Arrays:
    """A record's arrays, with no label and no object `where` that is true."""
    blanks = {"labels": VOID, "unmasked": VOID, "objects": 0}
    return arrays | {n: np.where(where, blanks[n], arrays[n]) for n in blanks if n in arrays}


def _own_indices(stored: StoredMap, written: np.ndarray) -> np.ndarray:
    """The indices that an 8-bit result was written with, given the palette that it had then."""
    if stored.form is Form.GREY and stored.mark:
        return stored.values
    if stored.palette is not None and np.array_equal(stored.palette, written):
        return stored.values
    colours = stored.colours()
    if stored.palette is not None and (written[stored.values] == colours)[colours != VOID].all():
        return stored.values
    ids = looked_up(colours, {int(written[id_]): id_ for id_ in range(255, -1, -1)})
    if not (ids == STRAY).any():
        return ids
    if stored.form is Form.COLOUR:
        strays = Reading(By.COLOUR).listing(Tally.of_map(colours[ids == STRAY]))
        raise DataError(f"{stored.name}: it was painted in colours that no label has: {strays}")
    return stored.values


def looked_up(values: np.ndarray, table: dict[int, int], default: int = STRAY) -> np.ndarray:
    """Each value's entry in the table. VOID stays void."""
    known, ids = np.array(sorted((table | {VOID: VOID}).items()), np.int32).T
    runs, lengths = runs_of(values)
    positions = known.searchsorted(runs).clip(max=len(known) - 1)
    found = np.where(known[positions] == runs, ids[positions], np.int32(default))
    return np.repeat(found, lengths).reshape(values.shape)


def fractions_error(name: str) -> DataError:
    return DataError(
        f"{name}: holds fractions, which cannot be label ids; threshold it, or save whole numbers"
    )
