"""What an output folder already holds, from its index, its progress and its PNGs' text chunks."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tmseg.core.errors import DataError
from tmseg.core.header import Kind, bytes_digest
from tmseg.io.artifacts.schema import parse_header
from tmseg.io.keys.listing import check_key, key_of
from tmseg.io.output.files import is_read_only
from tmseg.io.output.folder_index import INDEX, JOURNAL, PROGRESS, parse_index
from tmseg.io.output.png_mark import is_untouched, mark_of_file

# The key of the files that belong to all the images: a model, a class list.
COMMON = ""
_EDITED = "edited"


@dataclass(frozen=True)
class Result:
    """One key's files, and how they came about."""

    kind: str
    files: dict[str, str]  # A digest of each, by its name in the folder; empty if not known.
    recipe: str | None = None
    model: str | None = None
    input: str | None = None
    classes: str | None = None  # A digest of the class list, where the classes have names.


@dataclass
class Holdings:
    """The results in a folder, and those that a stopped run made to replace them."""

    folder: Path
    results: dict[str, Result] = field(default_factory=dict)
    staged: dict[str, Result] = field(default_factory=dict)
    index: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path) -> "Holdings":
        held = cls(folder)
        # The index is moved aside while staged files are swapped in.
        for path in (folder / PROGRESS / INDEX, folder / INDEX):
            if path.is_file():
                held._add_index(path)
        for key, result in _journal(folder / PROGRESS / JOURNAL):
            waiting = any(held.staged_path(name).exists() for name in result.files)
            if waiting:
                held.staged[key] = result
            elif all(_digest(folder / n) == d for n, d in result.files.items()):
                held.results[key] = result
            else:
                held.results.setdefault(key, result)
        held._add_unlisted()
        held.results = {
            key: result
            for key, result in held.results.items()
            if any((folder / name).exists() for name in result.files)
        }
        return held

    def staged_path(self, name: str) -> Path:
        # Not the file's own name, so that no search for PNGs finds it.
        return self.folder / PROGRESS / bytes_digest(name.encode())

    def is_whole(self, key: str) -> bool:
        return all((self.folder / name).exists() for name in self.results[key].files)

    def protection(self, key: str) -> str | None:
        """Why a result must stay as it is, or None if it may go."""
        swapped = self.staged[key].files if key in self.staged else {}
        for name, digest in self.results[key].files.items():
            path = self.folder / name
            if path.exists() and is_read_only(path):
                return f"{path} is read-only"
            known = not path.exists() or _digest(path) in (digest, swapped.get(name))
            if not known and not is_untouched(path):
                return f"{path} was edited since tmseg wrote it"
        return None

    def _add_index(self, path: Path) -> None:
        self.index = index = parse_index(path)
        try:
            if index["version"] > 1:
                self.results |= {key: Result(**each) for key, each in index["results"].items()}
                return
            header = parse_header(index)
        except (ValueError, TypeError, KeyError) as error:
            raise DataError(f"{path}: cannot read the index: {error}") from error
        # Version 1 has no digests, but wrote its index after the PNGs.
        for key in index["keys"]:
            file = self.folder / f"{key}.png"
            if file.is_file():
                ours = file.stat().st_mtime <= path.stat().st_mtime and mark_of_file(file)
                files = {f"{key}.png": _digest(file) if ours else _EDITED}
                self.results[key] = Result(header.kind, files, header.recipe(), header.facts.model)

    def _add_unlisted(self) -> None:
        """PNGs that no index lists. One that was renamed or moved no longer matches its key."""
        for parent, _, names in os.walk(self.folder):
            for path in (Path(parent, name) for name in names if name.endswith(".png")):
                key = key_of(path.relative_to(self.folder))
                mark = {} if key in self.results else mark_of_file(path)
                if mark.get("in_folder") and mark.get("key") == key:
                    kind = Kind.PICTURES if mark.get("kind") == "picture" else mark.get("kind")
                    made = {
                        n: mark.get("made", {}).get(n)
                        for n in ("recipe", "model", "input", "classes")
                    }
                    self.results[key] = replace(Result(str(kind), {f"{key}.png": ""}), **made)


def _digest(path: Path) -> str:
    return bytes_digest(path.read_bytes()) if path.is_file() else "missing"


def _journal(path: Path) -> Iterator[tuple[str, Result]]:
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, TypeError):  # A kill can cut a line short.
            key, fields = json.loads(line)
            result = Result(**fields)
            for name in result.files:
                check_key(name, path)
            yield key, result
