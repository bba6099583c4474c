"""Which group of an experiment each image is in, such as treated, and which replicate."""

import posixpath
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path

from tmseg.core.errors import DataError, SettingError, some
from tmseg.io.keys.listing import normal
from tmseg.io.keys.matching import Name, Pairing, match_names
from tmseg.io.user_tables import table_rows, under_headings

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


def has_replicates(table: object) -> bool:
    """Whether this is a file of groups that has a column of replicates too."""
    if not (isinstance(table, Path) and table != FOLDERS and table.is_file()):
        return False
    return under_headings(table_rows(table), "image", "replicate") is not None


def _rows(path: Path, what: str) -> list[list[str]]:
    """The cells under the headings `image` and `what`, or those of a table's only two columns."""
    rows = table_rows(path)
    if (pairs := under_headings(rows, "image", what)) is None:
        if max(map(len, rows), default=0) != 2:
            raise DataError(f"{path}: it needs two columns, or columns headed 'image' and '{what}'")
        # Any other heading names no image, and is harmless.
        step = -1 if rows[0][0].lower() == what or rows[0][-1].lower() == "image" else 1
        pairs = [row[::step] for row in rows if len(row) == 2]
    return [pair for pair in pairs if pair[0]]
