"""The ids of the classes that an option names, and of the background."""

from collections.abc import Iterable

from tmseg.core.header import ClassList
from tmseg.io.masks.class_lists import canonical, id_named, ids_by_name


def background_ids(classes: ClassList | None) -> tuple[int, ...]:
    return tuple(each.id for each in classes or () if canonical(each.name) == "background")


def ids_named(choices: Iterable[str], classes: ClassList | None, flag: str) -> tuple[int, ...]:
    """Each choice is a name, an id, or several of them with commas between."""
    known = ids_by_name(classes or ())
    words = (w.strip() for c in choices for w in ([c] if canonical(c) in known else c.split(",")))
    return tuple(
        int(word) if word.isdecimal() and word not in known else id_named(word, classes or (), flag)
        for word in words
    )
