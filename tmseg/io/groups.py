"""Which group of an experiment each image is in, such as treated, and which replicate."""

import csv
import io
import posixpath
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path

from tmseg.core.errors import DataError, SettingError, some
from tmseg.io.keys.listing import normal, read_text
from tmseg.io.keys.matching import Name, Pairing, match_names

# Given in place of a file, this word takes the groups or replicates from the images' folders.
FOLDERS = Path("folders")


def assigned(
    what: str, table: Path | Mapping[str, str] | None, keys: Collection[str]
) -> dict[str, str]:
    """Each key's group or replicate, as `what` says. Empty if there is no `table`.

    The table may name an image by its key or by its file.
    """
    if table is None:
        return {}
    if not isinstance(table, Path | Mapping):
        raise SettingError(
            f"--{what}s must be a file, 'folders', or a mapping from image to {what}"
        )
    if table == FOLDERS:
        return _by_folder(what, keys)
    source = table if isinstance(table, Path) else f"--{what}s"
    values: dict[Name, str] = {}
    for image, cell in _rows(table, what) if isinstance(table, Path) else table.items():
        value = normal(" ".join(str(cell).split()))
        if values.setdefault(Name.of(normal(str(image).replace("\\", "/"))), value) != value:
            raise DataError(f"{source}: the image '{image}' is in two {what}s")
    names = match_names(values, keys, Pairing(), source, any_folder=True)
    if missing := [key for key in keys if key not in names or not values[names[key]]]:
        raise DataError(f"{source} gives no {what} for {some(missing)}")
    found = {key: values[names[key]] for key in keys}
    # 'Control' beside 'control' is a slip, but the genotypes 'Aa' and 'aa' are two groups.
    spellings: dict[str, str] = {}
    for value in found.values():
        plain = unicodedata.normalize("NFKC", value).casefold().rstrip(".\0")
        if (other := spellings.setdefault(plain, value)) != value:
            raise DataError(
                f"{source}: the {what}s '{other}' and '{value}' differ only in case or form; "
                "spell them alike if they are one, or rename one"
            )
    return found


def _by_folder(what: str, keys: Collection[str]) -> dict[str, str]:
    """An image's group is its top folder. Its replicate is the folder that it lies in."""
    if loose := [key for key in keys if "/" not in key]:
        raise DataError(
            f"--{what}s folders: no subfolder holds {some(loose)}; segment the folder above "
            f"the {what}s' folders, with --recursive"
        )
    return {key: key.split("/")[0] if what == "group" else posixpath.dirname(key) for key in keys}


def _rows(path: Path, what: str) -> list[tuple[str, str]]:
    """The cells under the headings `image` and `what`, or those of a table's only two columns."""
    text = read_text(path).strip()
    lines = text.splitlines()
    separator = max("\t;,", key=lambda each: sum(each in line for line in lines))
    try:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise DataError(f"{path}: {error}") from error
    lowered = [[cell.lower() for cell in row] for row in rows]
    # A title may stand above the heading.
    if heading := next((row for row in lowered if {"image", what} <= set(row)), None):
        image, value, rows = (
            heading.index("image"),
            heading.index(what),
            rows[lowered.index(heading) + 1 :],
        )
    elif max(map(len, rows), default=0) == 2:  # Any other heading names no image, and is harmless.
        image, value = (1, 0) if lowered[0][0] == what or lowered[0][-1] == "image" else (0, 1)
    else:
        raise DataError(f"{path}: it needs two columns, or columns headed 'image' and '{what}'")
    return [(row[image], row[value]) for row in rows if len(row) > max(image, value) and row[image]]
