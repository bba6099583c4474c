"""The ids of the classes that an option names, and of the background."""

from collections.abc import Iterable

from tmseg.core.header import ClassList, LabelClass
from tmseg.io.masks.class_lists import canonical, id_named, ids_by_name


def background_ids(classes: ClassList | None) -> tuple[int, ...]:
    """The ids of the classes that are named background, in any letter case."""
    return tuple(each.id for each in classes or () if canonical(each.name) == "background")


def ground_class(
    classes: ClassList | None, backgrounds: Iterable[int], in_use: Iterable[int] = ()
) -> tuple[int, ClassList | None]:
    """The id for the pixels that lie in no object, and the class list that goes with it.

    That is the lowest of `backgrounds`. Without one, a class named background is added to the
    list, with an id above those that are listed or `in_use`.
    """
    if (ground := min(backgrounds, default=None)) is not None:
        return ground, classes
    ground = 1 + max([*in_use, *(each.id for each in classes or ())], default=-1)
    return ground, (*(classes or ()), LabelClass(ground, "background"))


def ids_named(choices: Iterable[str], classes: ClassList | None, flag: str) -> tuple[int, ...]:
    """The ids that an option names. Each choice is a name, an id, or several with commas."""
    known = ids_by_name(classes or ())
    words = (w.strip() for c in choices for w in ([c] if canonical(c) in known else c.split(",")))
    return tuple(
        int(word) if word.isdecimal() and word not in known else id_named(word, classes or (), flag)
        for word in words
    )
