"""Split lists, as `--only` takes them: a name, a path, or an image and its mask on each line."""

import csv
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from tmseg.core.errors import DataError, MissingImagesError, some
from tmseg.io.keys.listing import normal, read_text
from tmseg.io.keys.matching import EXTENSIONS, Name, PathIndex

_ANY_EXTENSION = "|".join(map(re.escape, sorted(EXTENSIONS | {".json"})))
_FILE = re.compile(rf"([^\t;\"]+?(?:{_ANY_EXTENSION}))(?:[\s,;\"']+|$)", re.IGNORECASE)
_HEADING = re.compile(r"(image|img|file|key|name|id|path)s?([ _]?(name|id|path|file))?", re.I)
_PLANE = re.compile(r"@([tz]\d+)+$")


def select(keys: Collection[str], only: Path | None, source: object) -> list[str]:
    """The keys that the list `only` names, in the keys' order. A stack stands for its planes."""
    if only is None:
        return list(keys)
    stacks = {key: _PLANE.sub("", key) for key in keys}
    known = {*keys, *stacks.values()}
    lines = [normal(line.strip()) for line in read_text(only).splitlines()]
    lines = [line for line in lines if line.strip(",;\"' \t")]
    lines = [line for line in lines if line[0] != "#" or Name.of(line).stem in known]
    index, spellings = PathIndex(known), dict[Name, str]()

    def key_of(text: str) -> str | None:
        stem, extension = Name.of(text.replace("\\", "/").removesuffix(".json").removeprefix("./"))
        found = [text] if text in known else index.fitting(stem)
        if len(found) > 1:
            raise DataError(f"{only}: '{text}' could be {some(found)}; add its folder")
        if found and "/" in stem and spellings.setdefault(Name(found[0], extension), stem) != stem:
            other = spellings[Name(found[0], extension)]
            raise DataError(f"{only}: {other} and {stem} would both be the image '{found[0]}'")
        return found[0] if found else None

    # What stands above a heading is a title, and the heading tells which column names the images.
    column = None
    for number, line in enumerate(lines):
        if line in known or any(map(key_of, _names_in(line, None))):
            break
        if headed := [n for n, cell in enumerate(_cells(line)) if _HEADING.fullmatch(cell)]:
            column = min(headed, key=lambda n: _cells(line)[n].lower() == "id")
            lines = lines[number + 1 :]
            break
    named = {line: next(filter(None, map(key_of, _names_in(line, column))), None) for line in lines}
    named |= {line: line for line in lines if line in known}
    if missing := [line for line, key in named.items() if key is None]:
        raise MissingImagesError(f"{only} names images that {source} lacks: {some(missing)}")
    if not (wanted := set(named.values())):
        raise DataError(f"{only}: the list names no image")
    return [key for key in keys if key in wanted or stacks[key] in wanted]


def _cells(line: str) -> list[str]:
    separator = next((each for each in "\t;" if each in line), ",")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip().strip("'") for cell in cells]


def _names_in(line: str, column: int | None) -> Iterator[str]:
    """What may be the image's name, likeliest first. Names can hold spaces and commas."""
    files, cells = [file.strip("\"' ") for file in _FILE.findall(line)], _cells(line)
    yield from files[:1] if column is None else cells[column : column + 1]
    # In "scan 2" the second word belongs to the name; in "a/scan b/scan" it does not.
    words = cells[0].split()
    if not files and column is None:
        yield words[0] if len(words) == 2 and all("/" in word for word in words) else cells[0]
    yield from (cell for cell in cells + files if Name.of(cell).extension)
