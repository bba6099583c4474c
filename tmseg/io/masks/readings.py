"""Whether a set's classes are told by palette index, grey value or colour."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList
from tmseg.core.records import VOID
from tmseg.io.masks.class_lists import Colour, code_of, colour_of, real_classes
from tmseg.io.masks.stored_map import WHITE, StoredMap, Tally
from tmseg.io.masks.value_counts import ValueCounts

# Grey values below this look black, so they are ids and were not chosen to be seen.
SMALL_IDS = 40


class By(Enum):
    INDEX = auto()  # The palette index, or in a file without a palette the grey value.
    GREY = auto()
    COLOUR = auto()


@dataclass(frozen=True)
class Reading:
    """How a pixel of any of a set's files becomes one number, its value."""

    by: By = By.INDEX
    divisor: int = 1  # 257 where deep files are copies of 8-bit ones.
    palette: dict[int, Colour] = field(default_factory=dict)  # Where indices are read.
    void: tuple[int, ...] = ()
    smoothed_top: int | None = None  # Of an anti-aliased two-class mask, the upper value.

    def values(self, stored: StoredMap) -> np.ndarray:
        if stored.is_deep and self.divisor > 1:
            stored = replace(stored, values=stored.values // self.divisor)
        if self.by is By.COLOUR:
            return stored.colours()
        grey = stored.grey() if self.by is By.GREY else None
        values = stored.values if grey is None else grey
        if top := self.smoothed_top:
            return np.where(values == VOID, VOID, (values > top / 2) * np.int32(255))
        return values

    def colour(self, value: int) -> Colour:
        return self.palette.get(value) or colour_of(value * (1 if self.by is By.COLOUR else WHITE))

    def as_option(self, value: int) -> str:
        return ",".join(map(str, colour_of(int(value)))) if self.by is By.COLOUR else str(value)

    def listing(self, tally: Tally) -> str:
        """The commonest values, with their pixel counts."""
        order = np.argsort(-tally.counts, kind="stable")
        return some(
            f"{colour_of(value) if self.by is By.COLOUR else value} on {count} pixels"
            for value, count in zip(tally.values[order].tolist(), tally.counts[order])
        )


def class_reading(counts: ValueCounts, names: ClassList, source: str) -> tuple[Reading, Tally]:
    """The reading of masks of classes, and all their values under it."""
    deep = counts.deep_grey.values
    divisor = 257 if deep.any() and not (deep % 257).any() else 1
    listed = {code_of(each.colour): each.id for each in names if each.colour}
    reading, tally = pooled(counts, listed, source, divisor)
    if not counts.smoothed:
        return reading, tally
    top = int(tally.values[-1])
    if reading.by is not By.COLOUR and top >= 128 and not reading.palette:
        further = len(real_classes(names)) > 2 or any(0 < c < 0.9 * top * WHITE for c in listed)
        if not (further or counts.has_grey_area):
            halves = Tally.of((tally.values > top / 2) * 255, tally.counts)
            return replace(reading, smoothed_top=top), halves
    if listed:
        return reading, tally
    raise DataError(
        f"{counts.smoothed}: its edges are anti-aliased, which blends the classes into "
        f"{len(tally.values)} values; save the masks without smoothing, or list their colours in "
        "--names"
    )


def pooled(
    counts: ValueCounts, listed: dict[int, int], source: str, divisor: int = 1
) -> tuple[Reading, Tally]:
    """One reading for grey, palette and RGB files. `listed` has a class list's ids by colour."""
    grey = counts.grey.joined(Tally(counts.deep_grey.values // divisor, counts.deep_grey.counts))
    entries = counts.entries
    indices, colours = entries.values >> 24, entries.values & 0xFFFFFF
    agree = len(set(indices.tolist())) == len(indices) and not counts.colours.values.size
    agree = agree and (len(set(colours.tolist())) == len(colours) or len(counts.palettes) == 1)
    if agree and _index_is_class(indices, colours, grey.values, listed):
        palette = {i: colour_of(code) for i, code in zip(indices.tolist(), colours.tolist())}
        is_ramp = np.array_equal(indices * WHITE, colours)
        reading = Reading(By.INDEX, divisor, {} if is_ramp else palette)
        return reading, grey.joined(Tally(indices, entries.counts))
    shown = counts.colours.joined(Tally(colours, entries.counts))
    # VOC's class lists leave out the colour of index 255, its void.
    void = [int(c) for c in colours[indices == 255] if agree and listed and c not in listed]
    if not (shown.values % WHITE).any():
        reading = Reading(By.GREY, divisor, void=tuple(code // WHITE for code in void))
        return reading, grey.joined(Tally(shown.values // WHITE, shown.counts))
    if grey.values.size and not 0 <= grey.values[0] <= grey.values[-1] <= 255:
        raise DataError(f"{source}: some masks are in colour and others hold 16-bit ids")
    ids = grey.values[(grey.values > 0) & (grey.values < 8)]
    if ids.size and ids[0] * WHITE not in listed and not counts.smoothed:
        raise DataError(f"{source}: some masks are in colour and others hold ids; use one form")
    tally = shown.joined(Tally(grey.values * WHITE, grey.counts))
    return Reading(By.COLOUR, divisor, void=tuple(void)), tally


def _index_is_class(
    indices: np.ndarray, colours: np.ndarray, greys: np.ndarray, listed: dict[int, int]
) -> bool:
    """For palettes that agree. A class list or grey files beside them can still overrule it."""
    if not indices.size:
        return True
    if colours.tolist() == [0, 255 * WHITE] and indices[-1] > 1:  # Black and white, in 2 or 4 bits.
        return False
    if listed:
        # Black is in nearly every palette and list, so it tells only where there is nothing else.
        entries = list(zip(indices.tolist(), colours.tolist()))
        telling = [(i, c) for i, c in entries if c and i != 255] or entries
        unlisted = any(colour not in listed for _, colour in telling)
        return unlisted and all(listed.get(colour, index) == index for index, colour in telling)
    by_index, by_colour = (np.isin(v, greys).sum() for v in (indices, colours / WHITE))
    if by_index != by_colour:
        return bool(by_index > by_colour)
    return bool((colours % WHITE).any() or greys.max(initial=0) < SMALL_IDS)
