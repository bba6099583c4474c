"""The table that puts each image into a group, such as treated or control."""

import csv
import io
from collections.abc import Collection, Mapping
from pathlib import Path

from tmseg.core.errors import DataError, SettingError, some
from tmseg.io.keys.listing import normal, read_text
from tmseg.io.keys.matching import Name, Pairing, match_names


def groups_of(table: Path | Mapping[str, str], keys: Collection[str]) -> dict[str, str]:
    """Each key's group. The table may name an image by its key or by its file."""
    if not isinstance(table, Path | Mapping):
        raise SettingError("--groups must be a file, or a mapping from image to group")
    name = table if isinstance(table, Path) else "--groups"
    groups: dict[Name, str] = {}
    for image, group in _rows(table) if isinstance(table, Path) else table.items():
        if groups.setdefault(Name.of(normal(str(image))), str(group)) != str(group):
            raise DataError(f"{name}: the image '{image}' is in two groups")
    names = match_names(groups, keys, Pairing(), name, any_folder=True)
    if missing := [key for key in keys if key not in names or not groups[names[key]]]:
        raise DataError(f"{name} gives no group for {some(missing)}")
    return {key: groups[names[key]] for key in keys}


def _rows(path: Path) -> list[tuple[str, str]]:
    """From the columns headed `image` and `group`, or from a table's only two."""
    text = read_text(path).strip()
    separator = max(",;\t", key=text.partition("\n")[0].count)
    try:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in reader if any(row)]
    except csv.Error as error:
        raise DataError(f"{path}: {error}") from error
    heading = [cell.lower() for cell in rows[0]] if rows else []
    if {"image", "group"} <= set(heading):
        image, group = heading.index("image"), heading.index("group")
    elif len(heading) == 2:  # A heading of other words names no image, so it does no harm.
        image, group = (1, 0) if heading[0] == "group" or heading[1] == "image" else (0, 1)
    else:
        raise DataError(f"{path}: it needs two columns, or columns headed 'image' and 'group'")
    return [(row[image], row[group]) for row in rows if len(row) > max(image, group)]
