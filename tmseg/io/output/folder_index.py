"""The index of an output folder, which lists its finished results."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tmseg.core.errors import DataError
from tmseg.core.header import FORMAT_VERSION, Kind
from tmseg.io.keys.listing import check_key, normal, read_text
from tmseg.io.output.marks import mark_in

INDEX = "tmseg-index.json"
# Exists while a run is under way, and after one that stopped.
PROGRESS = ".tmseg-progress"
JOURNAL = "journal"
# What format version 1 left if it was killed while it swapped files.
UNFINISHED = ".tmseg-unfinished"
_MAP_KINDS = (Kind.LABELS, Kind.BOUNDARIES, Kind.PICTURES, Kind.PROBABILITIES)


def parse_index(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        index = json.loads(text)
        if index["version"] > FORMAT_VERSION:
            raise ValueError("it is from a newer tmseg")
        index["kind"] = str(index["kind"])
        index["keys"] = [check_key(key, path) for key in index["keys"]]
        for result in index.get("results", {}).values():
            for name in result["files"]:
                check_key(name, path)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DataError(f"{path}: cannot read the index: {error}") from error
    return index


def read_index(folder: Path) -> dict[str, Any] | None:
    """The index of a folder that tmseg wrote, or None for any other folder."""
    if (folder / INDEX).exists():
        return parse_index(folder / INDEX)
    if (folder / PROGRESS / JOURNAL).exists() or (folder / UNFINISHED).exists():
        raise DataError(
            f"{folder}: the run that wrote this folder did not finish; run it again with --resume"
        )
    return None


def listed_files(folder: Path) -> dict[str, Path] | None:
    """The PNG or TIFF of each key, if the folder is one of tmseg's maps or pictures."""
    index = read_index(folder)
    if index is None or index["kind"] not in _MAP_KINDS:
        return None
    return {key: folder / name for key, name in _map_names(index).items()}


def _map_names(index: dict[str, Any]) -> dict[str, str]:
    names = {name for each in index.get("results", {}).values() for name in each["files"]}
    return {key: key + (".tif" if f"{key}.tif" in names else ".png") for key in index["keys"]}


class ResultFinder:
    """Tells earlier results from the images among which they lie."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self._roots = set(roots)
        self._listed: dict[Path, set[str]] = {}

    def is_result(self, path: Path) -> bool:
        """The index counts too, since an editor may have dropped the file's mark."""
        for folder in path.parents:
            if normal(path.relative_to(folder).as_posix()) in self._names(folder):
                return True
            if folder in self._roots:
                break
        return "kind" in mark_in(path)

    def _names(self, folder: Path) -> set[str]:
        if folder not in self._listed:
            names = self._listed[folder] = set()
            index = parse_index(folder / INDEX) if (folder / INDEX).is_file() else None
            if index and index["kind"] in _MAP_KINDS:
                names.update(_map_names(index).values())
            elif index and folder not in self._roots:  # An export may be named as the images.
                names.update(n for each in index.get("results", {}).values() for n in each["files"])
        return self._listed[folder]
