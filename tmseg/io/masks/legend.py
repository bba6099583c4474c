"""What the values of a set of label maps mean, and turning one of its maps into class ids."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList
from tmseg.core.records import VOID
from tmseg.io.masks.class_lists import canonical, colour_of, ids_by_name, is_named
from tmseg.io.masks.stored_map import WHITE, Form, StoredMap, colour_codes
from tmseg.io.masks.value_counts import Tally
from tmseg.io.output.png_mark import marked_header
from tmseg.io.output.png_writer import palette

# The id, in a legend's table, of a colour that the class list lacks.
STRAY = -2
_MOST_STRAY_SHARE = 0.1


class Reading(Enum):
    """Which of a pixel's properties tells its class."""

    INDEX = auto()  # The palette index, or in a file without a palette the grey value.
    GREY = auto()
    COLOUR = auto()


@dataclass(frozen=True)
class Legend:
    """One decision for a whole set. With no `table`, values are ids, apart from `void_values`."""

    classes: ClassList = ()
    reading: Reading = Reading.INDEX
    table: dict[int, int] | None = None
    void_values: tuple[int, ...] = ()
    void_ids: tuple[int, ...] = ()  # Ids that would be classes, had they not been declared void.
    divisor: int = 1  # 257 where deep files are copies of 8-bit ones.
    smoothed_top: int | None = None  # Of an anti-aliased two-class mask, the upper value.
    own_palette: bool = False  # Whether files without a text chunk are edited results.
    own_classes: ClassList | None = None  # Those results' classes.
    void_flag: str = "--void"
    void_words: tuple[str, ...] = ()  # What is void, for the line that describes the set.
    warnings: tuple[str, ...] = ()

    def without(self, id_: int) -> "Legend":
        """The legend with one class made void."""
        return replace(
            self,
            classes=tuple(each for each in self.classes if each.id != id_),
            table=self.table and {v: VOID if i == id_ else i for v, i in self.table.items()},
            void_values=self.void_values + (id_,) * (self.table is None),
            void_ids=(*self.void_ids, id_),
        )

    def voided(self, ids: np.ndarray) -> np.ndarray:
        """A map of class ids, less the classes that were made void."""
        return _voided(ids, self.void_ids)

    def apply(self, stored: StoredMap) -> np.ndarray:
        """Class ids as int32, with VOID."""
        if stored.form is Form.FRACTIONS:
            raise fractions_error(stored.name)
        if stored.mark or (self.own_palette and not stored.is_deep):
            return self.voided(self._own_ids(stored))
        values = self._values(stored)
        if self.table is None:
            return _voided(values, self.void_values)
        ids = looked_up(values, self.table)
        if (stray := ids == STRAY).any():
            if stray.mean() > _MOST_STRAY_SHARE:
                strays = Tally.of_map(values[stray])
                first = shown(strays.values[strays.counts.argmax()], self.reading)
                raise DataError(
                    f"{stored.name}: {stray.mean():.0%} of it has colours that the class list "
                    f"lacks: {listing(strays, self.reading)}; add them to --names, or give "
                    f"{self.void_flag} {first}"
                )
            ids[stray] = VOID
        return ids

    def _values(self, stored: StoredMap) -> np.ndarray:
        if stored.is_deep and self.divisor > 1:
            stored = replace(stored, values=stored.values // self.divisor)
        if self.reading is Reading.COLOUR:
            return stored.colours()
        grey = stored.grey() if self.reading is Reading.GREY else None
        values = stored.values if grey is None else grey
        if top := self.smoothed_top:
            return np.where(values == VOID, VOID, (values > top / 2) * np.int32(255))
        return values

    def _own_ids(self, stored: StoredMap) -> np.ndarray:
        """tmseg's ids, also after an editor has reordered the palette or saved the map as RGB."""
        classes = marked_header(stored.mark).classes if stored.mark else self.own_classes
        void = stored.mark.get("void", 255)
        ids = stored.values
        if void != 255 or stored.is_deep:
            ids = ids if stored.is_deep else stored.colours()
        else:
            written = colour_codes(palette(classes))
            if stored.palette is None or not np.array_equal(stored.palette, written):
                ids = _ids_by_colour(stored, written)
        ids = _voided(ids, () if void is None else (void,))
        if classes and classes != self.classes and is_named(classes) and is_named(self.classes):
            ours = ids_by_name(self.classes)
            return looked_up(ids, {c.id: ours.get(canonical(c.name), VOID) for c in classes}, VOID)
        return ids


def _ids_by_colour(stored: StoredMap, written: np.ndarray) -> np.ndarray:
    colours = stored.colours()
    if stored.palette is not None and (written[stored.values] == colours)[colours != VOID].all():
        return stored.values
    ids = looked_up(colours, {int(written[id_]): id_ for id_ in range(255, -1, -1)})
    if not (ids == STRAY).any():
        return ids
    if stored.form is Form.COLOUR:
        strays = listing(Tally.of_map(colours[ids == STRAY]), Reading.COLOUR)
        raise DataError(f"{stored.name}: it was painted in colours that no label has: {strays}")
    return stored.values


def _voided(ids: np.ndarray, void: tuple[int, ...]) -> np.ndarray:
    return np.where(np.isin(ids, void), np.int32(VOID), ids) if void else ids


def looked_up(values: np.ndarray, table: dict[int, int], default: int = STRAY) -> np.ndarray:
    """Each value's entry in the table. VOID stays void."""
    known, ids = np.array(sorted((table | {VOID: VOID}).items()), np.int32).T
    flat = values.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    positions = known.searchsorted(flat[starts]).clip(max=len(known) - 1)
    runs = np.where(known[positions] == flat[starts], ids[positions], np.int32(default))
    return np.repeat(runs, np.diff(starts, append=flat.size)).reshape(values.shape)


def colour_shown(value: int, reading: Reading) -> tuple[int, int, int]:
    return colour_of(value if reading is Reading.COLOUR else value * WHITE)


def shown(value: int, reading: Reading) -> str:
    """A value as an option takes it."""
    return ",".join(map(str, colour_of(int(value)))) if reading is Reading.COLOUR else str(value)


def listing(tally: Tally, reading: Reading) -> str:
    """The commonest values, with their pixel counts."""
    order = np.argsort(-tally.counts, kind="stable")
    return some(
        f"{colour_of(value) if reading is Reading.COLOUR else value} on {count} pixels"
        for value, count in zip(tally.values[order].tolist(), tally.counts[order])
    )


def fractions_error(name: str) -> DataError:
    return DataError(
        f"{name}: holds fractions, which cannot be label ids; threshold it, or save whole numbers"
    )
