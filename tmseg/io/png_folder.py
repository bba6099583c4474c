"""A folder of KEY.png files, with an index that lists what belongs to the last run."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tmseg.errors import DataError
from tmseg.io.artifact import FORMAT_VERSION
from tmseg.io.listing import check_key, key_of, read_text
from tmseg.io.output import Inputs, blaming, check_replaceable, nameless_file, uninterrupted
from tmseg.io.png import mark_of_file
from tmseg.records import Header

INDEX = "tmseg-index.json"
_STAGING = ".tmseg-staging"
# Exists only while a folder holds parts of two runs.
_UNFINISHED = ".tmseg-unfinished"


def read_index(folder: Path) -> dict[str, Any] | None:
    """The index of a folder that tmseg wrote, or None for any other folder."""
    if (folder / _UNFINISHED).exists():
        raise DataError(f"{folder}: the run that wrote this folder did not finish; run it again")
    path = folder / INDEX
    if not path.exists():
        return None
    text = read_text(path)
    try:
        index = json.loads(text)
        if index["version"] > FORMAT_VERSION:
            raise ValueError("it is from a newer tmseg")
        index["keys"] = [check_key(key, path) for key in index["keys"]]
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DataError(f"{path}: cannot read the index: {error}") from error
    return index


def listed_files(folder: Path) -> dict[str, Path] | None:
    index = read_index(folder)
    return None if index is None else {key: folder / f"{key}.png" for key in index["keys"]}


def check_folder(folder: Path, keys: Iterable[str], inputs: Inputs) -> None:
    """Refuse if a KEY.png would replace a file that is not ours, or land outside the folder."""
    for key in keys:
        path = folder / f"{key}.png"
        check_replaceable(path, inputs)
        if not path.parent.resolve().is_relative_to(folder.resolve()):
            raise DataError(f"{path}: a link leads out of the output folder")


def write_folder(
    folder: Path, header: Header, pngs: Iterable[tuple[str, bytes]], inputs: Inputs
) -> None:
    """Replace the last run's PNGs with these, once all of them are safely on the disk."""
    with blaming(folder, unless_named=True), nameless_file(folder.absolute()) as spooled:
        sizes = {}
        for key, data in pngs:
            check_folder(folder, [key], inputs)
            sizes[key] = spooled.write(data)
        spooled.seek(0)
        index = {
            "format": "tmseg",
            "version": FORMAT_VERSION,
            **asdict(header),
            "keys": list(sizes),
        }
        stale = _stale_files(folder, set(sizes))
        for path in stale:
            inputs.protect(path)
        staging = folder / _STAGING
        with uninterrupted():
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(parents=True)
            try:
                for number, size in enumerate(sizes.values()):
                    (staging / str(number)).write_bytes(spooled.read(size))
                (staging / INDEX).write_text(json.dumps(index, indent=1))
                _swap(folder, list(sizes), stale)
            finally:
                shutil.rmtree(staging, ignore_errors=True)


def _swap(folder: Path, keys: list[str], stale: list[Path]) -> None:
    (folder / _UNFINISHED).touch()
    (folder / INDEX).unlink(missing_ok=True)
    for path in stale:
        path.unlink()
    for number, key in enumerate(keys):
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / _STAGING / str(number)).replace(folder / f"{key}.png")
    (folder / _UNFINISHED).unlink()
    (folder / _STAGING / INDEX).replace(folder / INDEX)


def _stale_files(folder: Path, keys: set[str]) -> list[Path]:
    """An earlier run's PNGs. One that was renamed or moved no longer matches its key."""
    stale = []
    for path in folder.rglob("*.png"):
        key = key_of(path.relative_to(folder))
        if key not in keys:
            mark = mark_of_file(path)
            if mark.get("in_folder") and mark.get("key") == key:
                stale.append(path)
    return stale
