"""The colour legend of MSRC v2, whose truth files are called KEY_GT.bmp."""

import numpy as np

from tmseg.core.header import ClassList, LabelClass
from tmseg.core.records import VOID
from tmseg.io.masks.class_lists import colour_of
from tmseg.io.masks.stored_map import WHITE
from tmseg.io.masks.value_counts import ValueCounts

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


def is_msrc(names: list[str], counts: ValueCounts) -> bool:
    """Whether the files of these names are MSRC's truth.

    Other sets' files can end in _GT too, so the colours must be MSRC's, bar a few pixels.
    """
    if not all(name.rpartition(".")[0].endswith("_GT") for name in names):
        return False
    if not (counts.colours.values.size or all(name.lower().endswith(".bmp") for name in names)):
        return False
    greys = counts.grey._replace(values=counts.grey.values * WHITE)
    colours, pixels = map(np.concatenate, zip(counts.colours, counts.entries, greys))
    known = np.isin(colours & 0xFFFFFF, [*_COLOURS.values(), *_VOID_COLOURS[1:]])
    return bool(pixels[known].sum() >= 0.9 * pixels[colours != 0].sum())
