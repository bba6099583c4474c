"""Masks that number their objects, as Cellpose, StarDist and Fiji write them."""

from dataclasses import replace
from statistics import median

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList, LabelClass
from tmseg.io.masks.class_lists import real_classes
from tmseg.io.masks.legend import Legend
from tmseg.io.masks.legend_rules import stored_void, void_words
from tmseg.io.masks.options import MapOptions
from tmseg.io.masks.readings import By, pooled
from tmseg.io.masks.value_counts import ValueCounts

OBJECT_CLASSES = LabelClass(0, "background"), LabelClass(1, "object")


def object_classes(names: ClassList | None) -> ClassList | None:
    """The background and the objects' one class. None for a list that names more."""
    listed = [each.name for each in real_classes(names or OBJECT_CLASSES)]
    both = ["background", *listed][-2:]
    return tuple(map(LabelClass, (0, 1), both)) if len(listed) <= 2 else None


def object_legend(counts: ValueCounts, options: MapOptions, source: str) -> Legend:
    """0 is the background, and every other value an object unless the user says that it is void."""
    reading, tally = pooled(counts, {}, source)
    if not options.void and reading.by is not By.COLOUR:
        options = replace(options, void=_undrawn_values(counts, options, source))
    legend, class_words = stored_void(reading, tally, replace(options, names=None), source)
    numbers = np.setdiff1d(tally.values, [0, *legend.void_values]).tolist()
    if counts.smoothed and (reading.by is By.COLOUR or not counts.has_grey_area):
        raise DataError(f"{counts.smoothed}: its edges are anti-aliased, so it numbers no objects")
    if len(numbers) == 1 and any(each.pieces > 2 * each.values for each in counts.maps):
        raise DataError(
            f"{source}: every piece has the value {reading.as_option(numbers[0])}, so these masks "
            "hold a class; leave out --objects, or number the pieces with tmseg objects"
        )
    if reading.by is By.COLOUR:
        if 0 not in tally.values and not (counts.has_void or legend.void_values):
            raise DataError(f"{source}: objects in colour need a black background")
        legend = replace(legend, table={value: n for n, value in enumerate([0, *numbers])})
    words = void_words(reading, legend.void_values, counts)
    classes = object_classes(options.names) or OBJECT_CLASSES
    return replace(legend, classes=classes, objects=True, void_words=words).with_void(class_words)


def _undrawn_values(counts: ValueCounts, options: MapOptions, source: str) -> list[int]:
    """255 or 65535, if it fills whole maps: that marks a plane as not drawn, and is no object."""
    filled = (m for m in counts.maps if m.values == 1 and not (m.zero_share or m.void_share))
    tops = sorted({each.highest for each in filled} & {255, 65535})
    held = counts.grey.joined(counts.deep_grey).values
    for top in (top for top in tops if top - 1 in held):
        raise DataError(
            f"{source}: {top} fills a whole mask, but may number an object too; "
            f"give {options.void_flag} {top} or {options.void_flag} none"
        )
    return tops


def check_not_numbered(counts: ValueCounts, options: MapOptions, source: str) -> None:
    """Stop if masks that are about to be read as classes plainly number objects.

    An object is one piece. So is a class that was drawn as one stroke, but strokes leave most of
    the mask void, or 255.
    """
    maps = [each for each in counts.maps if each.pieces]
    sizes = {each.values for each in maps}
    are_strokes = "0" in options.void or all(
        each.void_share > 0.5 or (each.highest == 255 and each.zero_share < 0.1) for each in maps
    )
    are_whole = sum(each.whole for each in maps) >= 0.8 * sum(each.values for each in maps)
    count_up = len(sizes) > 1 and all(each.highest == each.values for each in maps)
    most = max(sizes, default=0)
    # Photographs of a few things each have whole classes too, and some image has many.
    usual = most if count_up or not maps else median(each.values for each in maps)
    if most >= 50 or (are_whole and usual >= (20 if are_strokes else 3 if count_up else 6)):
        raise DataError(
            f"{source}: these masks seem to number objects, up to {most} in an image. If so, give "
            "--objects; if each value is a class, list the classes with --names"
        )
