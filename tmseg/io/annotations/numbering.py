"""The ids of classes that annotation files call by name."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tmseg.core.header import ClassList, LabelClass
from tmseg.core.records import VOID
from tmseg.io.annotations.checks import entry
from tmseg.io.artifacts.schema import parse_classes
from tmseg.io.keys.listing import normal
from tmseg.io.masks.class_lists import MAX_ID, Colour, canonical, is_void, real_classes
from tmseg.io.output.folder_index import read_index

BACKGROUND = "background"


class FoundClass(NamedTuple):
    """A class as a file has it."""

    name: str
    id: int | None = None
    colour: Colour | None = None

    @classmethod
    def called(cls, name: str) -> "FoundClass":
        """A class that is called by a number keeps it as its id."""
        return cls(name, int(name) if name.isdecimal() and len(name) < len(str(MAX_ID)) else None)


class Numbering:
    """Gives each class name an id. The ids and colours in a list come before the file's own.

    What no shape covers is the class `background`, or void if the shapes are only `strokes`.
    """

    def __init__(
        self, found: Iterable[FoundClass], listed: ClassList | None, strokes: bool = False
    ) -> None:
        own: dict[str, FoundClass] = {}
        for each in found:
            own.setdefault(_plain(each.name), each)
        self.void_names = (*filter(is_void, own), *["unpainted"] * strokes)
        own = {name: each for name, each in own.items() if not is_void(name)}
        known = {_plain(each.name): each for each in real_classes(listed or ())}
        if known.keys().isdisjoint(own.keys() - {BACKGROUND} or known):
            listed, known = None, {}  # The list is about other files.
        self.unlisted = [name for name in own if known and name not in {*known, BACKGROUND}]
        taken = {each.id for each in listed or ()}
        if BACKGROUND in own or not strokes:
            background = own.get(BACKGROUND, FoundClass(BACKGROUND))
            own[BACKGROUND] = background._replace(id=background.id or 0)
        for name, (_, id_, colour) in own.items():
            if name not in known and id_ is not None and id_ not in taken:
                known[name] = LabelClass(id_, name, colour)
                taken.add(id_)
        rest = [name for name in own if name not in known]
        self.is_arbitrary = len(set(rest) - {BACKGROUND}) > 1
        for id_, name in enumerate(rest, max(taken, default=0) + 1):
            known[name] = LabelClass(id_, name, own[name].colour)
        self._ids = {name: each.id for name, each in known.items()}
        self.classes = tuple(sorted(each._replace(name=name) for name, each in known.items()))
        self.uncovered = VOID if strokes else self._ids[BACKGROUND]

    def __getitem__(self, name: str) -> int:
        return VOID if is_void(_plain(name)) else self._ids[_plain(name)]


def _plain(name: str) -> str:
    return canonical(normal(name.strip()))


def exported_classes(folder: Path) -> ClassList | None:
    """The ids and colours that the classes had, if tmseg wrote the folder."""
    with entry(folder, "its index"):
        return parse_classes((read_index(folder) or {}).get("classes"))
