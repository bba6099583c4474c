"""Small tables that users write or fill in, as a spreadsheet saves them."""

import csv
import io
from pathlib import Path

from tmseg.core.errors import DataError
from tmseg.io.keys.listing import read_text


def table_rows(path: Path) -> list[list[str]]:
    """The rows that are not empty. Cells are parted by commas, semicolons or tabs."""
    text = read_text(path).strip()
    separator = max("\t;,", key=lambda each: sum(each in line for line in text.splitlines()))
    return list(rows_by_line(text, separator, path).values())


def rows_by_line(text: str, separator: str, path: Path) -> dict[int, list[str]]:
    """The cells of each row that is not empty, by the number of the line on which it ends."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise DataError(f"{path}: line {reader.line_num}: {error}") from error
    return {line: cells for line, cells in rows if any(cells)}


def under_headings(rows: list[list[str]], *names: str) -> list[list[str]] | None:
    """Each row's cells in the named columns, or None if no row has all those headings.

    The headings may be in any letter case, and a title may stand above them.
    """
    for number, row in enumerate(rows):
        if set(names) <= set(heading := [cell.lower() for cell in row]):
            places = [heading.index(name) for name in names]
            return [[(each + [""] * len(row))[at] for at in places] for each in rows[number + 1 :]]
    return None
