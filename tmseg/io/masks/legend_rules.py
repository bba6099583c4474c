"""The rules that decide, once for a whole set, which of its masks' values is which class."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList, LabelClass
from tmseg.core.records import VOID
from tmseg.io.masks.class_lists import canonical, colour_of, ids_by_name, parse_colour, real_classes
from tmseg.io.masks.legend import STRAY, Legend
from tmseg.io.masks.options import MapOptions
from tmseg.io.masks.readings import SMALL_IDS, By, Reading, class_reading
from tmseg.io.masks.stored_map import Tally
from tmseg.io.masks.value_counts import ValueCounts

# Sets with more ids than this hold regions, and get no list of classes.
_MOST_LISTED_IDS = 4096
_RARE_COLOUR_PIXELS = 10
STROKES_GROUND_SHARE = 0.9


def class_legend(counts: ValueCounts, options: MapOptions, source: str) -> Legend:
    """The legend of the files that tmseg did not write."""
    reading, tally = class_reading(counts, options.names or (), source)
    start, class_words = stored_void(reading, tally, options, source)
    rules = _Rules(start, tally, options, source)
    if not options.void:
        rules.check_scales(counts)
        if options.strokes:
            rules.check_strokes(counts)
    legend = rules.listed(options.names) if options.names else rules.unlisted()
    table = legend.table or {}
    void = [*legend.void_values, *(value for value in rules.kept if table.get(value) == VOID)]
    return replace(legend, void_words=void_words(reading, void, counts)).with_void(class_words)


def void_words(reading: Reading, values: Iterable[int], counts: ValueCounts) -> tuple[str, ...]:
    """What is void in a set, for the line that describes it: these values, and any transparency."""
    words = [*map(reading.as_option, values), *["transparent or no data"] * counts.has_void]
    return tuple(dict.fromkeys(words))


def stored_void(
    reading: Reading, tally: Tally, options: MapOptions, source: str
) -> tuple[Legend, tuple[str, ...]]:
    """A legend with the stored values that the void option names, and the option's other words."""
    held, void, others = tally.values.tolist(), list(reading.void), []
    # Among colours, 0 is black, unless the list says that black is a class.
    numbers = held if reading.by is not By.COLOUR else [0] * (0 in held)
    if reading.by is By.COLOUR and any(c.colour == (0, 0, 0) for c in options.names or ()):
        numbers = []
    for word in options.void:
        if (code := parse_colour(word)) is not None:
            found = [value for value in held if reading.colour(value) == colour_of(code)]
        else:
            found = [value for value in numbers if str(value) == word]
        void += found
        others += [] if found else [word]
    if negative := [value for value in held if value < 0 and value not in void]:
        raise DataError(
            f"{source}: ids cannot be negative; if {negative[0]} means 'no label', "
            f"give {options.void_flag}={negative[0]}"
        )
    return Legend(reading=reading, void_values=tuple(void), void_flag=options.void_flag), (*others,)


def _are_levels(values: list[int]) -> bool:
    """Whether grey values were spread out to be told apart by eye, as 0, 128 and 255 are."""
    return bool(values) and 64 <= values[-1] <= 255 and np.diff(values).min(initial=255) >= 8


class _Rules:
    """Completes a legend. `kept` are the set's values that are not void."""

    def __init__(self, legend: Legend, tally: Tally, options: MapOptions, source: str) -> None:
        self.legend, self.tally, self.options, self.source = legend, tally, options, source
        self.reading, self.flag = legend.reading, options.void_flag
        self.in_colour = legend.reading.by is By.COLOUR
        self.kept = [value for value in tally.values.tolist() if value not in legend.void_values]

    def error(self, message: str) -> DataError:
        return DataError(f"{self.source}: {message}")

    def warn(self, message: str) -> None:
        warnings = *self.legend.warnings, f"{self.source}: {message}"
        self.legend = replace(self.legend, warnings=warnings)

    def top_stands_apart(self) -> bool:
        """Whether the last value is a 255 or 65535 among class ids, as VOC's void is."""
        if self.in_colour or len(self.kept) < 2 or self.kept[-1] not in (255, 65535):
            return False
        *ids, top = self.kept
        dense = len(ids) >= 4 and np.diff(ids).min() <= 2 and ids[-1] < top - 1
        return bool(0 < ids[-1] < SMALL_IDS or dense or (top > 255 and 0 < ids[-1] < top // 4))

    def void_the_top(self) -> None:
        self.legend = replace(self.legend, void_values=(*self.legend.void_values, self.kept.pop()))

    def check_scales(self, counts: ValueCounts) -> None:
        """Stop if the class is 1 in some masks and 255 in others. All 255 is just not drawn."""
        in_0_and_255 = any(each.highest == 255 and each.zero_share for each in counts.maps)
        with_both = any(each.has_1_and_255 for each in counts.maps)
        if self.kept == [0, 1, 255] and in_0_and_255 and not with_both:
            raise self.error(
                "some masks hold 0 and 1, and others 0 and 255; save them alike, "
                f"or if 255 is void, give {self.flag} 255"
            )

    def check_strokes(self, counts: ValueCounts) -> None:
        """Stop if 0 could be either the background or unpainted, as napari and ilastik save it."""
        kept, names = self.kept, self.options.names or ()
        has_void = counts.has_void or self.reading.void or self.top_stands_apart()
        sparse = all(each.zero_share > STROKES_GROUND_SHARE for each in counts.maps)
        if has_void or len(kept) <= 2 or kept[0] or not sparse:
            return
        by_id = {c.id for c in names} >= set(kept) and not self.in_colour
        by_colour = {c.colour for c in names} >= set(map(self.reading.colour, kept))
        if not (by_id or by_colour or (len(names) == len(kept) and _are_levels(kept))):
            raise self.error(
                "0 covers over 90% of every mask. If these are strokes and 0 is unpainted, "
                f"give {self.flag} 0; if 0 is a class, give {self.flag} none"
            )

    def unlisted(self) -> Legend:
        """The legend where there is no class list: ids stay, and colours and levels are ranked."""
        kept, no_void, told_void = self.kept, self.options.no_void, self.legend.void_values
        if self.in_colour:
            rare = self.tally.where(self.tally.counts < _RARE_COLOUR_PIXELS)
            if rare.values.size and self.tally.counts.sum() > 100 * _RARE_COLOUR_PIXELS:
                self.warn(f"stray colours, each a label: {self.reading.listing(rare)}")
            return self._in_sorted_order(kept)
        if not no_void and self.top_stands_apart():
            self.void_the_top()
        elif kept[-1:] == [255] and 254 not in kept:
            if not (no_void or kept in ([255], [0, 255]) or (_are_levels(kept) and kept[-2] >= 64)):
                raise self.error(
                    f"among the values {some(map(str, kept), 8)}, 255 could be void or a class; "
                    f"give {self.flag} 255, {self.flag} none or --names"
                )
            return self._in_sorted_order(kept if len(kept) > 1 else [0, 255])
        classes = (LabelClass(v, str(v), self.reading.palette.get(v)) for v in kept)
        classes_kept = tuple(classes) if len(kept) <= _MOST_LISTED_IDS else ()
        return replace(self.legend, classes=classes_kept, void_ids=told_void)

    def _in_sorted_order(self, values: list[int]) -> Legend:
        """A void 0 keeps its number, so that the others keep theirs."""
        void = self.legend.void_values
        table = {value: id_ for id_, value in enumerate(values, 0 in void and 0 not in values)}
        classes = tuple(
            LabelClass(id_, str(id_), self.reading.colour(value))
            for value, id_ in table.items()
            if value not in void and len(table) <= _MOST_LISTED_IDS
        )
        return replace(self.legend, table=table, classes=classes, void_ids=(0,) * (0 in void))

    def listed(self, names: ClassList) -> Legend:
        """The legend by a class list, which the values meet as colours, as levels or as ids."""
        by_name = ids_by_name(names)
        ids = {each.id: by_name.get(canonical(each.name), VOID) for each in names}
        table = self._by_colour(names, ids) or self._by_level(names, ids) or self._by_id(names, ids)
        stray = np.isin(self.tally.values, [value for value in self.kept if table[value] == STRAY])
        if stray.any():
            strays = self.reading.listing(self.tally.where(stray))
            self.warn(f"colours that the class list lacks count as void: {strays}")
        void_ids = tuple(id_ for id_ in ids if ids[id_] == VOID)
        legend = replace(self.legend, classes=real_classes(names), table=table, void_ids=void_ids)
        # A class whose only value the user made void is no class.
        lost = {table.get(value, VOID) for value in legend.void_values} - {VOID, STRAY}
        for id_ in lost - {table[value] for value in self.kept}:
            legend = legend.without(id_)
        return legend

    def _by_colour(self, names: ClassList, ids: dict[int, int]) -> dict[int, int] | None:
        colours = {each.colour: ids[each.id] for each in names if each.colour}
        if not colours or self.reading.palette:
            return None
        table = {v: colours.get(self.reading.colour(v), STRAY) for v in self.tally.values.tolist()}
        like_ids = all(v in ids or v < SMALL_IDS or v >= 255 for v in self.kept)
        fits = all(table[value] != STRAY for value in self.kept)
        return table if fits or self.in_colour or not like_ids else None

    def _by_level(self, names: ClassList, ids: dict[int, int]) -> dict[int, int] | None:
        """Black and one other colour, or greys spread out, meet a list without colours in order."""
        kept, real = self.kept, real_classes(names)
        if any(each.colour for each in names):
            return None
        is_binary = kept in ([255], [0, 255]) or (self.in_colour and len(kept) == 2)
        if is_binary and len(real) == 2 and kept[0] in (0, 255):
            return {0: real[0].id, kept[-1]: real[1].id}
        if self.in_colour:
            raise self.error(
                "these masks are in colour, but the class list gives no colours; "
                "write each line of --names as 'road:128,64,128::'"
            )
        if kept == [0, 255] and len(real) > 2 and 255 not in ids and not self.options.void:
            raise self.error(
                f"with only 0 and 255, and {len(real)} classes listed, 255 could be void or a "
                f"class; give {self.flag} 255, or write --names as 'cell:255,255,255::'"
            )
        are_levels = self.options.no_void or (_are_levels(kept) and not self.top_stands_apart())
        if are_levels and not set(kept) <= ids.keys():
            for levels in ([0, *kept] if 0 in self.legend.void_values else kept, kept):
                for entries in (real, [each for each in names if each.id != VOID]):
                    if len(levels) == len(entries):
                        return {level: ids[each.id] for level, each in zip(levels, entries)}
        return None

    def _by_id(self, names: ClassList, ids: dict[int, int]) -> dict[int, int]:
        kept, real = self.kept, real_classes(names)
        is_white = self.options.no_void or (kept in ([255], [0, 255]) and len(real) < 3)
        if kept and kept[-1] in (255, 65535) and kept[-1] not in ids and not is_white:
            self.void_the_top()
        is_0_void = "0" in self.options.void
        if (is_0_void or kept[:1] == [1]) and ids.get(0, VOID) != VOID:
            hint = "start the list with a line 'void'"
            if kept[-1:] == [max(ids) + 1]:
                raise self.error(
                    f"the class list counts from 0, but the masks' classes start at 1; {hint}"
                )
            means_void = real[0].name.lower().startswith("unlabel")
            if self.options.strokes and is_0_void and not means_void:
                dropped = f"{self.flag} 0 drops the listed class '{real[0].name}'"
                self.warn(f"{dropped}; if that is painted as 1, {hint}")
        if unlisted := [value for value in kept if value not in ids]:
            raise self.error(
                f"the class list has no id {some(map(str, unlisted))}; its lines count from 0. "
                "Complete --names (a line 'void' skips an id), give it colours, or give "
                f"{self.flag} {unlisted[-1]}. If the masks number objects, give --objects"
            )
        return ids
