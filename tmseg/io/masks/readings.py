"""Whether a set's classes are told by palette index, grey value or colour."""

from dataclasses import dataclass, field, replace

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList
from tmseg.io.masks.class_lists import Colour, code_of, colour_of
from tmseg.io.masks.legend import Reading, colour_shown
from tmseg.io.masks.stored_map import WHITE
from tmseg.io.masks.value_counts import Survey, Tally

# Grey values below this look black, so they are ids and were not chosen to be seen.
SMALL_IDS = 40


@dataclass(frozen=True)
class Values:
    """All the values of a set, under one reading."""

    reading: Reading
    tally: Tally
    divisor: int = 1
    palette: dict[int, Colour] = field(default_factory=dict)  # Where indices are read.
    void: tuple[int, ...] = ()
    smoothed_top: int | None = None

    def colour(self, value: int) -> Colour:
        return self.palette.get(value) or colour_shown(value, self.reading)


def values_of(survey: Survey, names: ClassList | None, source: str) -> Values:
    listed = [code_of(each.colour) for each in names or () if each.colour]
    values = _pooled(survey, listed, source)
    if not survey.smoothed:
        return values
    greys, counts = values.tally
    top = int(greys[-1])
    middle = (greys > 0) & (greys < 0.9 * top) & ~np.isin(greys, survey.blends.values)
    if values.reading is not Reading.COLOUR and top >= 128 and not values.palette:
        # What is neither a blend nor near either end is a further class, unless it is very rare.
        further = any(0 < code < 0.9 * top * WHITE for code in listed)
        if counts[middle].sum() < 0.02 * counts.sum() and not further:
            halves = Tally.of((greys > top / 2) * 255, counts)
            return replace(values, tally=halves, smoothed_top=top)
    if listed:
        return values
    raise DataError(
        f"{survey.smoothed}: its edges are anti-aliased, which blends the classes into "
        f"{len(greys)} values; save the masks without smoothing, or list their colours in --names"
    )


def _pooled(survey: Survey, listed: list[int], source: str) -> Values:
    deep = survey.deep_grey
    divisor = 257 if deep.values.any() and not (deep.values % 257).any() else 1
    grey = survey.grey.joined(Tally(deep.values // divisor, deep.counts))
    indices, colours = survey.entries.values >> 24, survey.entries.values & 0xFFFFFF
    counts = survey.entries.counts
    agree = len(set(indices.tolist())) == len(indices) and not survey.colours.values.size
    agree = agree and (len(set(colours.tolist())) == len(colours) or len(survey.palettes) == 1)
    if agree and _index_is_class(survey.entries, grey, listed):
        palette = {i: colour_of(code) for i, code in zip(indices.tolist(), colours.tolist())}
        is_ramp = np.array_equal(indices * WHITE, colours)
        return Values(
            Reading.INDEX, grey.joined(Tally(indices, counts)), divisor, {} if is_ramp else palette
        )
    shown = survey.colours.joined(Tally(colours, counts))
    # VOC's class lists leave out the colour of index 255, its void.
    void = [int(c) for c in colours[indices == 255] if agree and listed and c not in listed]
    if not (shown.values % WHITE).any():
        tally = grey.joined(Tally(shown.values // WHITE, shown.counts))
        return Values(Reading.GREY, tally, divisor, void=tuple(code // WHITE for code in void))
    if grey.values.size and not 0 <= grey.values[0] <= grey.values[-1] <= 255:
        raise DataError(f"{source}: some masks are in colour and others hold 16-bit ids")
    ids = grey.values[(grey.values > 0) & (grey.values < SMALL_IDS)]
    if ids.size and ids[0] < 8 and ids[0] * WHITE not in listed and not survey.smoothed:
        raise DataError(f"{source}: some masks are in colour and others hold ids; use one form")
    tally = shown.joined(Tally(grey.values * WHITE, grey.counts))
    return Values(Reading.COLOUR, tally, divisor, void=tuple(void))


def _index_is_class(entries: Tally, grey: Tally, listed: list[int]) -> bool:
    """For palettes that agree. A class list or grey files beside them can still overrule it."""
    indices, colours = entries.values >> 24, entries.values & 0xFFFFFF
    if not indices.size:
        return True
    if colours.tolist() == [0, 255 * WHITE] and indices[-1] > 1:  # Black and white, in 2 or 4 bits.
        return False
    if listed:
        telling = (colours != 0) & (indices != 255)
        if not telling.any():
            return not np.isin(colours, listed).all()
        known = entries.counts[telling & np.isin(colours, listed)].sum()
        return bool(known < entries.counts[telling].sum() / 2)
    by_index, by_colour = (np.isin(v, grey.values).sum() for v in (indices, colours / WHITE))
    if by_index != by_colour:
        return bool(by_index > by_colour)
    return bool((colours % WHITE).any() or grey.values.max(initial=0) < SMALL_IDS)
