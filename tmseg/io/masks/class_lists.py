"""Class lists: a name on each line, a table, a `labelmap.txt`, or a YOLO `data.yaml`."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tmseg.core.errors import DataError, SettingError, suggestion
from tmseg.core.header import ClassList, LabelClass
from tmseg.core.records import VOID
from tmseg.io.keys.listing import normal, read_text
from tmseg.io.masks.class_tables import is_heading, read_table

Colour = tuple[int, int, int]
Names = str | os.PathLike[str] | Iterable[str | LabelClass] | Mapping[int, str]

MAX_ID = 2**24 - 1
_IGNORE = "__ignore__"
_RGB = r"(\d+) *[,;\t] *(\d+) *[,;\t] *(\d+)"
_LABELMAP_LINE = re.compile(rf"(.+?)\s*:\s*(?:{_RGB}\s*(?::.*)?|:[^:]*:[^:]*)")
_NUMBERED_LINE = re.compile(r"(\d{1,7})(\s*[:=]\s*|\s+)(\S.*)")
# Comments, a code fence, and the line that tells Excel the separator. "#804080" is a colour.
_NO_ENTRY = re.compile(r"^[ \t]*(#(?![0-9a-fA-F]{6}\b)|```|sep=).*$", re.MULTILINE)


def canonical(name: str) -> str:
    """The form in which names are compared."""
    return "background" if name.lower() in ("background", "_background_") else name


def is_void(name: str) -> bool:
    """Whether a class of this name stands for no label."""
    return name.lower() in ("void", _IGNORE)


def is_named(classes: ClassList | None) -> bool:
    """Whether any of the classes has a name. One that nobody named is called by its id."""
    return any(each.name != str(each.id) for each in classes or ())


def ids_by_name(classes: ClassList) -> dict[str, int]:
    """Each class's id by its canonical name. Entries of one name are one class, the first."""
    return {canonical(each.name): each.id for each in reversed(classes) if not is_void(each.name)}


def real_classes(classes: ClassList) -> ClassList:
    """The list without its void entries and its repeated names."""
    kept = set(ids_by_name(classes).values())
    return tuple(each for each in classes if each.id in kept)


def id_named(name: str, classes: ClassList, flag: str) -> int:
    """The id of the class that an option names. With no names, the background is 0."""
    ids = ids_by_name(classes)
    if is_void(name):
        return VOID
    if canonical(name) in ids:
        return ids[canonical(name)]
    if is_named(classes):
        raise SettingError(f"{flag} {name}: there is no such class; {suggestion(name, ids)}")
    if canonical(name) != "background":
        raise SettingError(f"{flag} {name}: the classes have no names; add --names or give an id")
    return 0


def renamed(classes: ClassList | None, names: ClassList | None) -> ClassList | None:
    """Classes that keep their ids and take a list's names and colours; None if it lacks one."""
    if not (classes and names):
        return None
    listed, found = real_classes(names), list[LabelClass | None]()
    if is_named(classes):
        # Annotation tools' lists leave out the background.
        known = [c for c in classes if canonical(c.name) == "background"] + list(listed)
        by_name = {canonical(each.name): each for each in known}
        found += (by_name.get(canonical(each.name)) for each in classes)
    else:
        by_id, by_colour = {c.id: c for c in listed}, {c.colour: c for c in listed}
        is_by_colour = all(each.colour and each.colour in by_colour for each in classes)
        found += (by_colour[c.colour] if is_by_colour else by_id.get(c.id) for c in classes)
    both = [(each, new) for each, new in zip(classes, found) if new]
    new_list = tuple(LabelClass(each.id, new.name, new.colour or each.colour) for each, new in both)
    return new_list if all(found) else None


def counted(count: int, one: str, several: str | None = None) -> str:
    """Such as '1 plane' or '3 planes'."""
    return f"{count} {one if count == 1 else several or one + 's'}"


def class_list(names: Names | None) -> ClassList | None:
    """The classes in a file, a sequence of names or a mapping from id to name, void ones too."""
    if names is None:
        return None
    if isinstance(names, str | os.PathLike):
        return read_class_list(Path(names))
    if not isinstance(names, Iterable) or isinstance(names, set | frozenset):
        raise SettingError(f"--names must be a file, or a list or mapping of names, not {names!r}")
    return _checked(_entries(names if isinstance(names, Mapping) else list(names)), "--names")


def read_class_list(path: Path) -> ClassList:
    """The classes in a file. Void entries stay, since their ids and colours must be known."""
    text = read_text(path)
    if path.suffix.lower() in (".yaml", ".yml", ".json") or text.lstrip().startswith(("[", "{")):
        return _checked(_entries(_yaml_names(text, path)), path)
    return _checked(_text_entries(text, path), path)


def parsed_yaml(text: str, path: Path, as_text: bool = False) -> Any:
    """A YAML document. With `as_text` no value is converted, so "no" or "007" stays as written."""
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader if as_text else yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise DataError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error


def _yaml_names(text: str, path: Path) -> Any:
    # JSON is YAML, except that it may be indented with tabs.
    content = parsed_yaml(text.expandtabs(), path, as_text=True)
    names = content.get("names", content) if isinstance(content, dict) else content
    by_id = isinstance(names, dict) and all(key.isdecimal() for key in names)
    if not (by_id or isinstance(names, list)):
        raise DataError(f"{path}: it needs 'names:', as a list or as lines such as '0: person'")
    return {int(key): name for key, name in names.items()} if isinstance(names, dict) else names


def _entries(names: Any) -> list[LabelClass]:
    if isinstance(names, Mapping):
        return [LabelClass(id_, name, None) for id_, name in names.items()]
    if all(isinstance(each, LabelClass) for each in names):
        return names
    return _by_position([(name, None) for name in names])


def _by_position(entries: list[tuple[str, Colour | None]]) -> list[LabelClass]:
    first = VOID if entries and entries[0][0] == _IGNORE else 0
    return [LabelClass(id_, name, colour) for id_, (name, colour) in enumerate(entries, first)]


def _text_entries(text: str, path: Path) -> list[LabelClass]:
    written, text = text.split("\n"), _NO_ENTRY.sub("", text)
    trimmed = (line.strip().rstrip(",;").strip() for line in text.split("\n"))
    lines = {number: line for number, line in enumerate(trimmed, 1) if line}
    bare = {number: line.replace('"', "") for number, line in lines.items()}
    if any(line.endswith("::") or _LABELMAP_LINE.fullmatch(line) for line in bare.values()):
        entries = [_labelmap_entry(line, f"{path}: line {n}") for n, line in bare.items()]
        ids = _numbered([name for name, _ in entries], path)
        return [c._replace(colour=e[1]) for c, e in zip(ids, entries)] or _by_position(entries)
    if entries_of_table := read_table(text, path):
        return entries_of_table
    _drop_heading(lines, path)
    if as_numbered := _numbered(list(lines.values()), path):
        return as_numbered
    for number in range(min(lines, default=1), max(lines, default=0)):
        if not written[number - 1].strip(",; \t"):
            raise DataError(
                f"{path}: line {number} is empty, which leaves the ids after it in doubt; "
                "delete it, or write 'void' there"
            )
    return _by_position([(line.strip('"'), None) for line in lines.values()])


def _drop_heading(lines: dict[int, str], path: Path) -> None:
    """A first line that may be a heading is one above numbered lines, or in a spreadsheet."""
    first, *rest = lines.values() or [""]
    is_known = len(first) > 3 and (is_heading(first) or all(map(is_heading, first.split())))
    in_sheet = path.suffix.lower() in (".csv", ".tsv")
    if is_known and (_numbered(rest, path) or (in_sheet and is_heading(first))):
        del lines[min(lines)]
    elif is_known or (in_sheet and first.istitle() and "".join(rest).islower()):
        raise DataError(
            f"{path}: its first line, '{first}', could be a heading or a class; delete it, "
            "or number the lines, as in '0: road'"
        )


def _labelmap_entry(line: str, where: str) -> tuple[str, Colour | None]:
    if not (found := _LABELMAP_LINE.fullmatch(line)):
        raise DataError(f"{where}, '{line}', is not like 'road:128,64,128::'")
    return found[1], (int(found[2]), int(found[3]), int(found[4])) if found[2] else None


def _numbered(lines: list[str], path: Path) -> list[LabelClass]:
    """The classes of lines like `1: road`. Empty for names like `1 cent`."""
    found = [match for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    ids, names = [int(each[1]) for each in found], [each[3].strip('"') for each in found]
    if not found or len(found) < len(lines):
        return []
    if not all(each[2].strip() for each in found):
        repeats = len(set(names)) < len(names)
        are_amounts = repeats and (min(ids) > 0 or len(set(names)) == 1)
        if are_amounts or len(set(ids)) < len(ids) or min(ids) > 1:
            return []
        if repeats or min(ids):
            raise DataError(
                f"{path}: in '{lines[0]}', the number could be an id or part of the name; "
                f"write '{ids[0]}: {names[0]}', or put each name in double quotes"
            )
    return list(map(LabelClass, ids, names))


def _checked(entries: list[LabelClass], source: object) -> ClassList:
    owners, by_id = dict[Colour, str](), dict[int, str]()
    for each in entries:
        if not (isinstance(each.name, str) and each.name.strip()):
            raise DataError(f"{source}: class {each.id} needs a name, as text")
        if not (isinstance(each.id, int) and VOID <= each.id <= MAX_ID):
            raise DataError(f"{source}: the id of '{each.name}' must be from 0 to {MAX_ID:,}")
        if each.id != VOID and by_id.setdefault(each.id, each.name) != each.name:
            raise DataError(
                f"{source}: '{by_id[each.id]}' and '{each.name}' have one id, {each.id}"
            )
        if each.colour and not 0 <= min(each.colour) <= max(each.colour) <= 255:
            raise DataError(f"{source}: the colour of '{each.name}' is below 0 or above 255")
        if each.colour and owners.setdefault(each.colour, each.name) != each.name:
            raise DataError(f"{source}: '{owners[each.colour]}' and '{each.name}' have one colour")
    in_order = sorted(entries, key=lambda each: each.id)
    classes = tuple(each._replace(name=_tidy(each.name, source)) for each in in_order)
    if not real_classes(classes):
        raise DataError(f"{source}: the list names no class")
    return classes


def _tidy(name: str, source: object) -> str:
    """A name with single spaces. JSON spells a rare character as two halves, which are joined."""
    try:
        whole = name.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise DataError(f"{source}: the name {name!a} holds half of a character") from None
    return normal(" ".join(whole.replace("\0", " ").split()))


def code_of(colour: Colour) -> int:
    """A colour as 0xRRGGBB."""
    return colour[0] << 16 | colour[1] << 8 | colour[2]


def colour_of(code: int) -> Colour:
    """The colour of a code 0xRRGGBB."""
    return code >> 16, code >> 8 & 255, code & 255


def parse_colour(text: str) -> int | None:
    """The code of a colour written as R,G,B."""
    found = re.fullmatch(_RGB, text.strip())
    return code_of((int(found[1]), int(found[2]), int(found[3]))) if found else None
