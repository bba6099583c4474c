"""The colour legend of MSRC v2, whose truth files are called KEY_GT.bmp."""

from collections.abc import Sequence

import numpy as np

from tmseg.core.header import ClassList, LabelClass
from tmseg.core.records import VOID
from tmseg.io.masks.class_lists import colour_of
from tmseg.io.masks.stored_map import WHITE, MapFile, name_of
from tmseg.io.masks.value_counts import Survey, Tally

_COLOURS = {
    "building": 0x800000, "grass": 0x008000, "tree": 0x808000, "cow": 0x000080,
    "sheep": 0x008080, "sky": 0x808080, "aeroplane": 0xC00000, "water": 0x408000,
    "face": 0xC08000, "car": 0x400080, "bicycle": 0xC00080, "flower": 0x408080,
    "sign": 0xC08080, "bird": 0x004000, "book": 0x804000, "chair": 0x00C000,
    "road": 0x804080, "cat": 0x00C080, "dog": 0x80C080, "body": 0x404000, "boat": 0xC04000,
}  # fmt: skip
_VOID_COLOURS = (0x000000, 0x800080, 0x400000)  # Unlabelled, horse and mountain.

MSRC_CLASSES: ClassList = (
    *(LabelClass(id_, name, colour_of(code)) for id_, (name, code) in enumerate(_COLOURS.items())),
    *(LabelClass(VOID, "void", colour_of(code)) for code in _VOID_COLOURS),
)


def is_msrc(files: Sequence[MapFile], survey: Survey) -> bool:
    """Other sets' files can end in _GT too, so the colours must be MSRC's as well."""
    stems, extensions = zip(*(name_of(file).rpartition(".")[::2] for file in files))
    if survey.mark or not all(stem.endswith("_GT") for stem in stems):
        return False
    if not survey.colours.values.size:
        are_bitmaps = {extension.lower() for extension in extensions} == {"bmp"}
        shown = np.concatenate([survey.grey.values * WHITE, survey.entries.values & 0xFFFFFF])
        return are_bitmaps and bool(np.isin(shown, [*_COLOURS.values(), *_VOID_COLOURS]).all())
    colours, counts = survey.colours.joined(Tally(survey.grey.values * WHITE, survey.grey.counts))
    known = np.isin(colours, [*_COLOURS.values(), *_VOID_COLOURS[1:]])
    return bool(counts[known].sum() > counts[colours != 0].sum() / 2)
