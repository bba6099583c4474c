"""The class list beside the masks. A class's id is its place in the list."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList, LabelClass
from tmseg.core.settings.learning import MAX_LEARNT_CLASSES
from tmseg.io.keys.listing import read_text
from tmseg.io.masks.class_lists import canonical, class_list, colour_of, is_void, read_class_list
from tmseg.io.output.files import put_in_place
from tmseg.io.output.png_writer import palette

NAME = "labelmap.txt"
_HEADING = "# The classes of tmseg paint{}, from id 0, as name:red,green,blue::"
# What a class list would read as a comment, a number, a table or the end of the name.
_UNLISTABLE = re.compile(r'^[#\[{]|^\d+[\s=]|[:,;"\x00-\x1f\x7f-\x9f]')
# Okabe and Ito's colours, which colour-blind people can tell apart too.
_FIRST_COLOURS = 0x56B4E9, 0xE69F00, 0xCC79A7, 0x009E73, 0xF0E442, 0x0072B2, 0xD55E00


def read_classes(folder: Path) -> ClassList:
    """The folder's classes. A deleted class stays as an entry called void, so that no id shifts."""
    return read_class_list(folder / NAME) if (folder / NAME).is_file() else ()


def _heading(objects: bool) -> str:
    return _HEADING.format(" --objects" * objects)


def is_ours(folder: Path, objects: bool) -> bool:
    """Whether `paint` wrote the folder's list, for objects or for classes as `objects` says."""
    return (folder / NAME).is_file() and read_text(folder / NAME).startswith(_heading(objects))


def _completed(classes: Sequence[LabelClass]) -> ClassList:
    """The list with a void entry for each unused id, and a colour of its own for each entry."""
    by_id = {each.id: each for each in classes}
    if max(by_id) >= MAX_LEARNT_CLASSES:
        raise DataError(f"class ids must be below {MAX_LEARNT_CLASSES}; tmseg relabel changes them")
    used = {each.colour for each in classes}
    choices = dict.fromkeys([*map(colour_of, _FIRST_COLOURS), *map(tuple, palette().tolist())])
    unused = (rgb for rgb in choices if rgb not in used)
    listed = (by_id.get(id_, LabelClass(id_, "void")) for id_ in range(max(by_id) + 1))
    return tuple(each._replace(colour=each.colour or next(unused)) for each in listed)


def listable(name: str) -> str:
    """The name with an underscore for each character that a class list would misread."""
    return _UNLISTABLE.sub("_", name)


def write_classes(folder: Path, classes: Sequence[LabelClass], objects: bool) -> None:
    """Replace the folder's list, or raise a DataError that says what is wrong with the classes."""
    if (folder / NAME).exists() and not is_ours(folder, objects):
        raise DataError(f"tmseg paint did not write {folder / NAME}, and will not replace it.")
    try:
        checked = class_list(_completed(classes)) or ()
    except DataError as error:  # The classes came from the page, and not from that option.
        raise DataError(error.message.removeprefix("--names: ")) from error
    names = [canonical(each.name) for each in checked if not is_void(each.name)]
    for name in names:
        if listable(name) != name:
            raise DataError('A name cannot hold : , ; or ", or start with # [ { or a lone number.')
        if names.count(name) > 1:
            raise DataError(f"There is a class called {name} already.")
    lines = (f"{name}:{','.join(map(str, colour or ()))}::\n" for _, name, colour in checked)
    put_in_place(io.BytesIO("".join([_heading(objects), "\n", *lines]).encode()), folder / NAME)
