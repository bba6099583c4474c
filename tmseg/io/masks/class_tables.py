"""Class tables, as spreadsheets and annotation tools write them. Columns go by their headings."""

import re
from pathlib import Path

from tmseg.core.errors import DataError, some
from tmseg.core.header import LabelClass
from tmseg.io.user_tables import rows_by_line

# Headings are compared in lower case, with only their letters.
_OF_CLASS = "(class|label|category|pixel|gr[ae]y|mask|train)?"
_ID = re.compile(rf"{_OF_CLASS}(id|index|idx|value|level|number|no|nr|code)")
_NAME = re.compile(rf"{_OF_CLASS}names?")
_ID_OR_NAME = re.compile("class(es)?|labels?|classlabel|category")
_CHANNELS = [re.compile(f"(colou?r)?({word[0]}|{word})") for word in ("red", "green", "blue")]
_COLOUR = re.compile("(rgb|hex|colou?r)+(code|values?)?")
_HEX = re.compile(r"#?([0-9a-f]{6})", re.IGNORECASE)
_Rows = dict[int, list[str]]  # The cells of each row, by its line in the file.


def is_heading(text: str) -> bool:
    """Whether a cell is one of the headings that a class table may have."""
    patterns = _ID, _NAME, _ID_OR_NAME, _COLOUR, *_CHANNELS
    return any(pattern.fullmatch(_letters(text)) for pattern in patterns)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _integer(text: str) -> int | None:
    """Spreadsheets also write 12 as 12.0 or 1.2E+01."""
    try:
        return int(float(text)) if float(text).is_integer() else None
    except ValueError:
        return None


def read_table(text: str, path: Path) -> list[LabelClass] | None:
    """The classes in a table. None for a list of one name a line, whose names may hold commas."""
    rows = max((rows_by_line(text, separator, path) for separator in "\t;,"), key=_wide_rows)
    is_spreadsheet = path.suffix.lower() in (".csv", ".tsv")
    if not _wide_rows(rows) or (_wide_rows(rows) <= len(rows) / 2 and not is_spreadsheet):
        return None
    headings, rows = _split_heading(rows)
    width = max(map(len, (headings, *rows.values())))
    headings, *table = (each + [""] * (width - len(each)) for each in (headings, *rows.values()))
    columns = {n: column for n, column in enumerate(zip(*table)) if any(column)}
    id_, name, colour = _find_columns(list(map(_letters, headings)), columns, path)
    classes = []
    for position, (line, cells) in enumerate(zip(rows, table)):
        number = position if id_ is None else _integer(cells[id_])
        try:
            if number is None or not cells[name]:
                raise ValueError
            classes.append(LabelClass(number, cells[name], _colour([cells[n] for n in colour])))
        except ValueError:
            raise DataError(
                f"{path}: line {line}, '{','.join(rows[line])}', lacks a name, a whole number "
                "as its id, or a colour like #804080 or 128,64,128"
            ) from None
    if id_ is None and classes and classes[-1].name.lower() in ("total", "sum"):
        raise DataError(f"{path}: line {max(rows)} is a total, not a class; delete it")
    return classes


def _wide_rows(rows: _Rows) -> int:
    """How many rows have more than one cell filled."""
    return sum(sum(map(bool, cells)) > 1 for cells in rows.values())


def _split_heading(rows: _Rows) -> tuple[list[str], _Rows]:
    """The heading, and the rows below it. What stands above a heading is a title."""
    wordy = {line: cells for line, cells in rows.items() if all(map(_is_word, cells))}
    best = max(wordy, key=lambda line: sum(map(is_heading, wordy[line])), default=None)
    only_first_is_wordy = [*wordy] == [min(rows)] and _wide_rows(wordy)
    if best and (only_first_is_wordy or any(map(is_heading, rows[best]))):
        return rows[best], {line: cells for line, cells in rows.items() if line > best}
    return [], rows


def _is_word(cell: str) -> bool:
    return _integer(cell) is None and not _HEX.fullmatch(cell)


def _find_columns(
    headings: list[str], columns: dict[int, tuple[str, ...]], path: Path
) -> tuple[int | None, int, list[int]]:
    """Which columns hold the id, the name, and the colour or its three channels."""

    def headed(pattern: re.Pattern[str]) -> list[int]:
        return [n for n in columns if pattern.fullmatch(headings[n])]

    numbers = {n: list(map(_integer, column)) for n, column in columns.items()}
    numeric = [n for n in columns if None not in numbers[n]]
    colour = [n for channel in _CHANNELS for n in headed(channel)] or headed(_COLOUR)[:1]
    if not any(headings) and len(numeric) in (3, 4):
        colour = numeric[-3:]
    colour = colour or [n for n in columns if all(c[:1] == "#" for c in columns[n])][:1]
    spare = [n for n in numeric if n not in colour + headed(_NAME)]
    texts = [n for n in columns if n not in numeric + colour + headed(_ID)]
    names = headed(_NAME) or [n for n in headed(_ID_OR_NAME) if n in texts] or texts
    ids = headed(_ID) + [n for n in headed(_ID_OR_NAME) if n in spare]
    # A "code" such as "RD" is no id, where another column is.
    ids = [n for n in ids if n in numeric] or ids
    # Under an unknown heading, only numbers that start as ids do are taken for them.
    ids = ids or [
        n
        for n in spare
        if len(set(numbers[n])) == len(numbers[n])
        and ({0, 1} & set(numbers[n]) or (len(columns) == 2 and not any(headings)))
    ]
    is_unclear = len({columns[n] for n in ids}) > 1 or (spare and not (ids or colour))
    if is_unclear or len(names) != 1 or len(colour) not in (0, 1, 3):
        found = some(filter(None, headings), 8) or "none"
        raise DataError(
            f"{path}: cannot tell this table's columns (headings: {found}); head one 'name', at "
            "most one 'id', and any colours 'r', 'g' and 'b'"
        )
    return ids[0] if ids else None, names[0], colour


def _colour(cells: list[str]) -> tuple[int, int, int] | None:
    if not any(cells):
        return None
    if len(cells) == 1:
        found = _HEX.fullmatch(cells[0])
        cells = [*map(str, bytes.fromhex(found[1]))] if found else re.findall(r"[\d.]+", cells[0])
    red, green, blue = map(_integer, cells)
    if red is None or green is None or blue is None:
        raise ValueError
    return red, green, blue
