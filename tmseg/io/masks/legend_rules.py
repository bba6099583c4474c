"""The rules that decide, once for a whole set, what its label maps' values mean."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList, LabelClass
from tmseg.core.records import VOID
from tmseg.io.masks import class_lists
from tmseg.io.masks.class_lists import colour_of
from tmseg.io.masks.legend import (
    STRAY,
    Legend,
    Reading,
    colour_shown,
    fractions_error,
    listing,
    shown,
)
from tmseg.io.masks.readings import SMALL_IDS, Values, values_of
from tmseg.io.masks.value_counts import Survey

# Sets with more ids than this hold regions, and get no list of classes.
_MOST_LISTED_IDS = 4096
_RARE_COLOUR_PIXELS = 10
_STROKES_ZERO_SHARE = 0.9


@dataclass(frozen=True)
class Rules:
    """What the user said of a set, and how its errors name the set and the option."""

    source: str
    void_flag: str
    void: int | str | None = None  # A value, an id, a class name, R,G,B or "none".
    names: ClassList | None = None
    strokes: bool = False  # Whether 0 may mean "not painted".

    @cached_property
    def void_number(self) -> int | None:
        text = str(self.void).strip()
        return int(text) if text.removeprefix("-").isdecimal() else None

    @property
    def no_void(self) -> bool:
        return str(self.void).lower() == "none" and self.void is not None

    def void_class(self, classes: ClassList) -> int | None:
        """The id of the class that is to be void."""
        if (
            self.void is None
            or self.no_void
            or class_lists.parse_colour(str(self.void)) is not None
        ):
            return None
        if self.void_number is not None:
            return self.void_number
        return class_lists.id_named(str(self.void), classes, self.void_flag)


def decide(survey: Survey, rules: Rules) -> Legend:
    """The legend of the files that tmseg did not write."""
    if survey.fractions:
        raise fractions_error(survey.fractions)
    values = values_of(survey, rules.names, rules.source)
    stored_void = _stored_void(values, rules)
    if rules.strokes and rules.void is None:
        _check_strokes(survey, values, rules)
    if rules.void is None and survey.mixes_binary_scales:
        raise DataError(
            f"{rules.source}: some masks hold 0 and 1, and others 0 and 255; save them alike, "
            f"or if 255 is void, give {rules.void_flag} 255"
        )
    void = [*values.void, *([] if stored_void is None else [stored_void])]
    kept = [value for value in values.tally.values.tolist() if value not in void]
    if kept and kept[0] < 0:
        raise DataError(
            f"{rules.source}: ids cannot be negative; if {kept[0]} means 'no label', "
            f"give {rules.void_flag}={kept[0]}"
        )
    start = Legend(
        reading=values.reading,
        void_values=tuple(void),
        divisor=values.divisor,
        smoothed_top=values.smoothed_top,
        void_flag=rules.void_flag,
    )
    legend = (_listed if rules.names else _unlisted)(start, kept, values, rules)
    words = [shown(value, values.reading) for value in legend.void_values]
    if legend.table is not None:
        table = legend.table | dict.fromkeys(legend.void_values, VOID)
        legend = replace(legend, table=table)
        words += [shown(value, values.reading) for value in kept if table.get(value) == VOID]
    elif stored_void is not None:
        legend = replace(legend, void_ids=(stored_void,))
    if stored_void is None and (id_ := rules.void_class(legend.classes)) not in (None, VOID):
        legend = legend.without(id_)
        words.append(str(rules.void))
    words += ["transparent"] * (survey.has_void and not survey.own_ids.values.size)
    return replace(legend, void_words=tuple(dict.fromkeys(words)))


def _stored_void(values: Values, rules: Rules) -> int | None:
    """The stored value that the void option names, if it names one and not a class."""
    if (code := class_lists.parse_colour(str(rules.void))) is not None:
        if values.reading is Reading.COLOUR:
            return code
        owners = [v for v in values.tally.values.tolist() if values.colour(v) == colour_of(code)]
        return owners[0] if owners else None
    number, tally = rules.void_number, values.tally
    if number is None or number not in tally.values:
        return None
    if values.reading is Reading.COLOUR and any(c.id == number for c in rules.names or ()):
        # 0 is then the first class, unless the picture's ground is a black that the list lacks.
        listed = any(c.colour == colour_of(number) for c in rules.names or ())
        share = tally.counts[tally.values == number].sum() / tally.counts.sum()
        return number if share > 0.1 and not listed else None
    return number


def _check_strokes(survey: Survey, values: Values, rules: Rules) -> None:
    """napari and ilastik save what was not painted as 0, which is also most masks' background."""
    stored = values.tally.values.tolist()
    has_void = survey.has_void or values.void or _void_among_ids(stored, values.reading)
    if has_void or len(stored) <= 2 or stored[0] or survey.least_zero_share <= _STROKES_ZERO_SHARE:
        return
    names = rules.names or ()
    by_id = {c.id for c in names} >= set(stored) and values.reading is not Reading.COLOUR
    by_colour = {c.colour for c in names} >= {values.colour(value) for value in stored}
    if not (by_id or by_colour or (len(names) == len(stored) and _are_levels(stored))):
        raise DataError(
            f"{rules.source}: 0 covers over 90% of every mask. If these are strokes and 0 is "
            f"unpainted, give {rules.void_flag} 0; if 0 is a class, give {rules.void_flag} none"
        )


def _are_levels(values: list[int]) -> bool:
    """Whether grey values were spread out to be told apart by eye, as 0, 128 and 255 are."""
    return bool(values) and 64 <= values[-1] <= 255 and np.diff(values).min(initial=255) >= 8


def _void_among_ids(values: list[int], reading: Reading) -> bool:
    """Whether the last value is a 255 or 65535 that stands apart from class ids."""
    if reading is Reading.COLOUR or len(values) < 2 or values[-1] not in (255, 65535):
        return False
    *ids, top = values
    dense = len(ids) >= 4 and np.diff(ids).min() <= 2 and ids[-1] < top - 1
    return bool(0 < ids[-1] < SMALL_IDS or dense or (top > 255 and 0 < ids[-1] < top // 4))


def _unlisted(legend: Legend, kept: list[int], values: Values, rules: Rules) -> Legend:
    if values.reading is Reading.COLOUR:
        rare = values.tally.where(values.tally.counts < _RARE_COLOUR_PIXELS)
        if rare.values.size and values.tally.counts.sum() > 100 * _RARE_COLOUR_PIXELS:
            warning = (
                f"{rules.source}: stray colours, each a label: {listing(rare, Reading.COLOUR)}"
            )
            legend = replace(legend, warnings=(warning,))
        return _numbered(legend, kept, values)
    if not rules.no_void and _void_among_ids(kept, values.reading):
        legend = replace(legend, void_values=(*legend.void_values, kept.pop()))
    elif kept[-1:] == [255] and 254 not in kept:
        if not (
            rules.no_void or kept in ([255], [0, 255]) or (_are_levels(kept) and kept[-2] >= 64)
        ):
            raise DataError(
                f"{rules.source}: among the values {some(map(str, kept), 8)}, 255 could be void or "
                f"a class; give {rules.void_flag} 255, {rules.void_flag} none or --names"
            )
        return _numbered(legend, kept if len(kept) > 1 else [0, 255], values)
    if len(kept) > _MOST_LISTED_IDS:
        return legend
    return replace(
        legend, classes=tuple(LabelClass(v, str(v), values.palette.get(v)) for v in kept)
    )


def _numbered(legend: Legend, kept: list[int], values: Values) -> Legend:
    """Classes in sorted order. A void 0 keeps its number, so that the others keep theirs."""
    first = int(0 in legend.void_values and 0 not in kept)
    table = {value: id_ for id_, value in enumerate(kept, first)}
    classes = tuple(
        LabelClass(id_, str(id_), colour_shown(value, values.reading))
        for value, id_ in table.items()
        if value not in legend.void_values and len(table) <= _MOST_LISTED_IDS
    )
    void_ids = (0,) * (0 in legend.void_values)
    return replace(legend, table=table, classes=classes, void_ids=void_ids)


def _listed(legend: Legend, kept: list[int], values: Values, rules: Rules) -> Legend:
    names = rules.names or ()
    real, by_name = class_lists.real_classes(names), class_lists.ids_by_name(names)
    ids = {c.id: by_name.get(class_lists.canonical(c.name), VOID) for c in names}
    colours = {c.colour: ids[c.id] for c in names if c.colour}
    legend = replace(legend, classes=real, void_ids=tuple(i for i in ids if ids[i] == VOID))
    is_binary = kept in ([255], [0, 255]) or (values.reading is Reading.COLOUR and len(kept) == 2)
    by_colour = {v: colours.get(values.colour(v), STRAY) for v in values.tally.values.tolist()}
    if colours and not values.palette:
        small = values.reading is not Reading.COLOUR and all(
            v in ids or v < SMALL_IDS or v >= 255 for v in kept
        )
        if not small or all(by_colour[value] != STRAY for value in kept):
            return _with_table(legend, by_colour, kept, values, rules)
    elif is_binary and len(real) == 2 and not colours and kept[0] in (0, 255):
        return _with_table(legend, {0: real[0].id, kept[-1]: real[1].id}, kept, values, rules)
    elif values.reading is Reading.COLOUR:
        raise DataError(
            f"{rules.source}: these masks are in colour, but the class list gives no colours; "
            "write each line of --names as 'road:128,64,128::'"
        )
    if kept == [0, 255] and len(real) > 2 and not colours and 255 not in ids and rules.void is None:
        raise DataError(
            f"{rules.source}: with only 0 and 255, and {len(real)} classes listed, 255 could be "
            f"void or a class; give {rules.void_flag} 255, or write --names as 'cell:255,255,255::'"
        )
    are_levels = _are_levels(kept) and not _void_among_ids(kept, values.reading)
    if not colours and not set(kept) <= ids.keys() and (rules.no_void or are_levels):
        for levels in ([0, *kept] if 0 in legend.void_values else kept, kept):
            for entries in (real, [c for c in names if c.id != VOID]):
                if len(levels) == len(entries):
                    table = {level: ids[each.id] for level, each in zip(levels, entries)}
                    return _with_table(legend, table, kept, values, rules)
    top = kept[-1] if kept else 0
    if (
        top in (255, 65535)
        and top not in ids
        and not (rules.no_void or (is_binary and len(real) < 3))
    ):
        legend = replace(legend, void_values=(*legend.void_values, kept.pop()))
    voids_a_class = rules.void_number == 0 and ids.get(0, VOID) != VOID
    if voids_a_class and kept[-1:] == [max(ids) + 1]:
        raise DataError(
            f"{rules.source}: the class list counts from 0, but 0 is void and the masks count "
            "from 1; start the list with a line 'void'"
        )
    if voids_a_class and rules.strokes:
        warning = (
            f"{rules.void_flag} 0 drops the listed class '{real[0].name}'; if that is painted "
            "as 1, start the list with a line 'void'"
        )
        legend = replace(legend, warnings=(warning,))
    if unlisted := [value for value in kept if value not in ids]:
        raise DataError(
            f"{rules.source}: the class list has no id {some(map(str, unlisted))}; its lines count "
            f"from 0. Complete --names (a line 'void' skips an id), give it colours, or give "
            f"{rules.void_flag} {unlisted[-1]}"
        )
    return _with_table(legend, ids, kept, values, rules)


def _with_table(
    legend: Legend, table: dict[int, int], kept: list[int], values: Values, rules: Rules
) -> Legend:
    """A class whose only value the user made void is no class."""
    for id_ in {table.get(value, VOID) for value in legend.void_values} - {VOID, STRAY}:
        if id_ not in map(table.get, kept):
            legend = legend.without(id_)
    stray = np.isin(values.tally.values, [value for value in kept if table[value] == STRAY])
    if stray.any():
        strays = listing(values.tally.where(stray), values.reading)
        warning = f"{rules.source}: colours that the class list lacks count as void: {strays}"
        legend = replace(legend, warnings=(warning,))
    return replace(legend, table=table)
