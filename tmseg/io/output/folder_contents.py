"""The results that an output folder holds, and those that wait to replace them."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from tmseg.core.errors import DataError
from tmseg.core.header import Kind, bytes_digest
from tmseg.io.artifacts.schema import parse_header
from tmseg.io.images.storage import ImageFile
from tmseg.io.keys.listing import check_key, key_of
from tmseg.io.output.folder_index import INDEX, JOURNAL, PROGRESS, parse_index
from tmseg.io.output.marks import is_untouched, mark_in
from tmseg.io.output.replacing import is_read_only

# The key of the files that belong to all the images: a model, a class list.
COMMON = ""


@dataclass(frozen=True)
class Result:
    """One key's files, and how they came about."""

    kind: str
    files: dict[str, str]  # A digest of each, by its name in the folder; empty if not known.
    recipe: str | None = None
    model: str | None = None
    input: str | None = None
    classes: str | None = None  # A digest of the class list, where the classes have names.


class FolderContents:
    """As the index, a stopped run's journal and the files' own marks tell it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._journal = folder, folder / PROGRESS / JOURNAL
        self.results: dict[str, Result] = {}
        self.staged: dict[str, Result] = {}  # Finished, but still in the progress folder.
        self.index: dict[str, Any] = {}
        # The index is moved aside while staged files are swapped in.
        for path in (folder / PROGRESS / INDEX, folder / INDEX):
            if path.is_file():
                self._add_index(path)
        for key, result in self._journalled():
            if any(self.staged_path(name).exists() for name in result.files):
                self.staged[key] = result
            elif all(_digest(folder / name) == digest for name, digest in result.files.items()):
                self.results[key] = result
            else:
                self.results.setdefault(key, result)
        self._add_unlisted()
        self.results = {key: each for key, each in self.results.items() if any(self._exist(each))}

    def staged_path(self, name: str) -> Path:
        # Not the file's own name, so that no search for pictures finds it.
        return self.folder / PROGRESS / bytes_digest(name.encode())

    def is_whole(self, key: str) -> bool:
        return key in self.results and all(self._exist(self.results[key]))

    def protection(self, key: str) -> str | None:
        """Why a result must stay as it is, or None if it may go."""
        swapped = self.staged[key].files if key in self.staged else {}
        for name, digest in self.results[key].files.items() if key in self.results else ():
            if not (path := self.folder / name).exists():
                continue
            if is_read_only(path):
                return f"{path} is read-only"
            if _digest(path) not in (digest, swapped.get(name)) and not is_untouched(path):
                return f"{path} was edited since tmseg wrote it"
        return None

    def stage(self, key: str, kind: str, files: Mapping[str, IO[bytes]], made: Any) -> None:
        """Store a key's files in the progress folder, all of them or none."""
        parts = {name: self.staged_path(name).with_suffix(".part") for name in files}
        try:
            for name, content in files.items():
                content.seek(0)
                with parts[name].open("wb") as part:
                    shutil.copyfileobj(content, part)
            result = Result(kind, {name: _digest(part) for name, part in parts.items()}, **made)
            for name, path in parts.items():
                path.replace(self.staged_path(name))
        finally:
            for path in parts.values():
                path.unlink(missing_ok=True)
        with self._journal.open("a") as journal:
            journal.write("\n" + json.dumps([key, asdict(result)]))
        self.staged[key] = result

    def discard_staged(self, key: str) -> None:
        for name in self.staged.pop(key).files:
            self.staged_path(name).unlink(missing_ok=True)

    def put_in_place(self, key: str) -> None:
        result = self.staged.pop(key)
        for name in result.files:
            if self.staged_path(name).exists():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                self.staged_path(name).replace(self.folder / name)
        for name in self.results.get(key, result).files.keys() - result.files.keys():
            (self.folder / name).unlink(missing_ok=True)
        self.results[key] = result

    def _exist(self, result: Result) -> Iterator[bool]:
        return ((self.folder / name).exists() for name in result.files)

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
            if (file := self.folder / f"{key}.png").is_file():
                ours = file.stat().st_mtime <= path.stat().st_mtime and mark_in(file)
                files = {f"{key}.png": _digest(file) if ours else ""}
                self.results[key] = Result(header.kind, files, header.recipe(), header.facts.model)

    def _add_unlisted(self) -> None:
        """Files that no index lists. One that was renamed or moved no longer matches its key."""
        for parent, _, names in os.walk(self.folder):
            for path in (Path(parent, name) for name in names):
                key = key_of(path.relative_to(self.folder))
                mark = {} if key in self.results else mark_in(path)
                if mark.get("in_folder") and mark.get("key") == key:
                    kind = Kind.PICTURES if mark.get("kind") == "picture" else mark.get("kind")
                    made = map(mark.get("made", {}).get, ("recipe", "model", "input", "classes"))
                    self.results[key] = Result(str(kind), {key + path.suffix: ""}, *made)

    def _journalled(self) -> Iterator[tuple[str, Result]]:
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValueError, TypeError):  # A kill can cut a line short.
                key, fields = json.loads(line)
                result = Result(**fields)
                for name in result.files:
                    check_key(name, self._journal)
                yield key, result


def _digest(path: Path) -> str:
    return ImageFile(path).digest() if path.is_file() else "missing"
