"""Writing results into a folder without losing any that are there.

A result under a new key is put in place at once. One that replaces another waits in the progress
folder until the run has succeeded. The index is written last.
"""

import io
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO

from tmseg.core.errors import DataError, some
from tmseg.core.header import Header, Kind, json_digest
from tmseg.core.records import Source
from tmseg.io.keys.listing import check_key
from tmseg.io.masks.class_lists import is_named
from tmseg.io.output.files import Inputs, blaming, uninterrupted
from tmseg.io.output.folder_contents import COMMON, FolderContents
from tmseg.io.output.folder_index import INDEX, JOURNAL, PROGRESS, UNFINISHED
from tmseg.io.output.folder_lock import LOCK, locked
from tmseg.io.output.seals import seal

log = logging.getLogger(__name__)
# These hold a whole stack in one file. Any other kind has files for each plane.
_MAPS = Kind.LABELS, Kind.BOUNDARIES, Kind.PROBABILITIES


def map_name(source: Source, key: str) -> str:
    """The file in a folder for a record's map: a TIFF where a PNG would lose something."""
    is_tiff = key in source.planes or key in source.in_tiff
    return source.file_key(key) + (".tif" if is_tiff else ".png")


@dataclass(frozen=True)
class OutputFolder:
    """Where a run writes results of one `kind`, with settings whose digest is `recipe`.

    `names(key)` are the files that a key will get, if not one map or picture. `common` are those
    for all the images.
    """

    path: Path
    kind: str
    recipe: str
    inputs: Inputs = field(default_factory=Inputs)
    clean: bool = False
    resume: bool = False
    names: Callable[[str], Sequence[str]] | None = None
    common: Sequence[str] = ()

    @contextmanager
    def open(self, source: Source) -> Iterator["FolderRun"]:
        """Wait for any other run, and refuse now whatever would lose or mix results."""
        with blaming(self.path, unless_named=True), locked(self.path):
            yield FolderRun(self, source)


class FolderRun:
    """One run's hold on a folder: `add` the results of the `pending` records, then `finish`."""

    def __init__(self, folder: OutputFolder, source: Source) -> None:
        self._folder, self._path = folder, folder.path
        self._source = source if folder.kind in _MAPS else replace(source, planes={})
        self._records = self._source.stacks()  # By the key of their result.
        self._keys, self._added = set(self._records), set[str]()
        self._held = held = FolderContents(folder.path)
        if kinds := {result.kind for result in held.results.values()} - {folder.kind}:
            raise DataError(
                f"{self._path} holds {min(kinds)}, which {folder.kind} never replace; "
                "choose another folder"
            )
        # What a stopped run had staged, and this one does not go on with.
        self._abandoned = {
            key
            for key, result in held.staged.items()
            if not (folder.resume and result.recipe == folder.recipe)
            or (key in self._keys and held.protection(key))
        }
        to_make = [key for key in self._records if not (folder.resume and self._is_done(key))]
        self.pending = [record for key in to_make for record in self._records[key]]
        self._keeps_common = folder.resume and held.protection(COMMON)
        for key in to_make:
            self._check_writable(key, self._names(key))
        if folder.common and not self._keeps_common:
            self._check_writable(COMMON, folder.common)
        replaced = self._keys
        if folder.resume and not folder.clean:
            # To resume is to keep what is there, unless a stopped run was already replacing it.
            stopped = held.staged.keys() - self._abandoned
            replaced = set(to_make) | stopped if stopped else set()
        self._removable(replaced)

    def _names(self, key: str) -> Sequence[str]:
        if self._folder.names:
            return self._folder.names(key)
        if self._folder.kind in (Kind.LABELS, Kind.BOUNDARIES):
            return [map_name(self._source, self._records[key][0])]
        return [key + (".tif" if self._folder.kind == Kind.PROBABILITIES else ".png")]

    def _is_done(self, key: str) -> bool:
        held = self._held
        if held.protection(key):
            return True
        result = None if key in self._abandoned else held.staged.get(key)
        result = result or (held.results[key] if held.is_whole(key) else None)
        if result is None or result.recipe != self._folder.recipe:
            return False
        # A TIFF always serves, and is chosen for very many objects. A PNG is made again where a
        # TIFF is due: an earlier release wrote a georeferenced image's map as a PNG.
        is_named_so = self._folder.names or [*result.files] in (self._names(key), [f"{key}.tif"])
        return bool(is_named_so and result.input and result.input == self._stamp(key))

    def _stamp(self, key: str) -> str | None:
        stamps = [self._source.stamp(record) for record in self._records[key]]
        return None if None in stamps else stamps[0] if len(stamps) == 1 else json_digest(stamps)

    def _check_writable(self, key: str, names: Sequence[str]) -> None:
        """Refuse unless the key may get files of these names, in place of those that it has."""
        own = self._held.results.get(key)
        for name in own.files if own else ():  # Those that get no successor are deleted.
            self._folder.inputs.protect(self._path / name)
        for name in names:
            path = self._path / check_key(name, self._path)
            self._folder.inputs.protect(path)
            if not path.parent.resolve().is_relative_to(self._path.resolve()):
                raise DataError(f"{path}: a link leads out of the output folder")
            if path.exists() and not (own and name in own.files):
                raise DataError(f"{path}: tmseg did not write this file and will not replace it")
        if reason := self._held.protection(key):
            raise DataError(f"{reason}; keep it with --resume, or move it away")

    def _removable(self, replaced: set[str]) -> list[str]:
        """The results that `--clean` removes. None that was made otherwise may stay."""
        folder, held = self._folder, self._held
        others = [key for key in held.results if key not in replaced and key != COMMON]
        unlike = [key for key in others if held.results[key].recipe != folder.recipe]
        if folder.resume:  # An edited result is the user's own, however it began.
            unlike = [key for key in unlike if key not in self._keys or not held.protection(key)]
        if unlike and not folder.clean:
            raise DataError(
                f"{self._path} holds results made with other settings ({some(unlike, 3)}); "
                "repeat those settings, remove them with --clean, or choose another folder"
            )
        for key in unlike:
            if reason := held.protection(key):
                raise DataError(f"{reason}, so --clean does not remove it; move it away")
        if not folder.clean:
            return []
        stale = {key for key in others if key not in self._keys} | set(unlike)
        removed = [key for key in sorted(stale) if not held.protection(key)]
        for name in (name for key in removed for name in held.results[key].files):
            folder.inputs.protect(self._path / name)
        return removed

    def kept(self, name: str) -> Path | None:
        """On `--resume`, a common file that a run with the same settings left."""
        held = self._held
        if not self._folder.resume:
            return None
        if COMMON in held.staged and COMMON not in self._abandoned:
            return held.staged_path(name)
        result = held.results.get(COMMON)
        alike = result and result.recipe == self._folder.recipe and name in result.files
        return self._path / name if alike else None

    @property
    def keys(self) -> list[str]:
        """Every key that the index would list now."""
        removed = set(self._removable(self._added | self._held.staged.keys()))
        listed = (self._held.results.keys() | self._held.staged.keys()) - removed - {COMMON}
        return sorted(listed)

    def made(self, key: str) -> dict[str, str | None]:
        """How this run makes the result of a key, or of the stack that it is a plane of."""
        stamp = None if key == COMMON else self._stamp(self._source.file_key(key))
        header = self._source.header
        classes = json_digest(header.classes) if is_named(header.classes) else None
        made = {"recipe": self._folder.recipe, "model": header.facts.model, "input": stamp}
        return made | {"classes": classes}

    def add(self, key: str, files: Mapping[str, bytes | IO[bytes]]) -> None:
        """Store an image's or a stack's files, or under COMMON those for all the images."""
        if key == COMMON and self._keeps_common:
            return
        self._discard_abandoned()
        self._check_writable(key, list(files))
        opened = {n: io.BytesIO(c) if isinstance(c, bytes) else c for n, c in files.items()}
        for name, content in opened.items() if self._folder.kind in _MAPS else ():
            seal(content, Path(name), self._folder.kind)
        made = self.made(key)
        with uninterrupted():
            self._held.stage(key, self._folder.kind, opened, made)
            self._added.add(key)
            if key not in self._held.results:
                self._held.put_in_place(key)

    def _discard_abandoned(self) -> None:
        """Delete what a stopped run had staged.

        That waits until this run has a result of its own, so that a refused run changes nothing.
        """
        while self._abandoned:
            self._held.discard_staged(self._abandoned.pop())

    def finish(self, header: Header) -> None:
        """Swap the replacements in, and write the index."""
        self._discard_abandoned()
        held, progress = self._held, self._path / PROGRESS
        made = self._added | held.staged.keys()
        removed = self._removable(made)
        for key in held.staged.keys() & held.results.keys():
            self._check_writable(key, [])  # It may have been edited during the run.
        everything = held.results | held.staged
        results = {key: everything[key] for key in sorted(everything.keys() - set(removed))}
        keys = [key for key in results if key != COMMON]
        # Models that were taught the same named classes agree on what a label means.
        mixed = len({results[key].classes or results[key].model for key in keys}) > 1
        index = self._merged(header, keys, made, mixed).to_json() | {"kind": self._folder.kind}
        index |= {"keys": keys, "results": {key: asdict(each) for key, each in results.items()}}
        with uninterrupted():
            (progress / "next").write_text(json.dumps(index, indent=1))
            if (held.staged or removed) and (self._path / INDEX).exists():
                (progress / JOURNAL).touch()
                (self._path / INDEX).replace(progress / INDEX)
            for name in (name for key in removed for name in held.results[key].files):
                (self._path / name).unlink(missing_ok=True)
            for key in list(held.staged):
                held.put_in_place(key)
            (progress / "next").replace(self._path / INDEX)
            (self._path / INDEX).touch()  # Make must see it as newer than the results.
            for path in (*progress.iterdir(), self._path / UNFINISHED):
                if path.name != LOCK:
                    path.unlink(missing_ok=True)
        self._report(set(keys) - made, len(removed), mixed and header.shared_ids)

    def _merged(self, header: Header, keys: list[str], made: set[str], mixed: bool) -> Header:
        """The run's header, amended for the results that stay from earlier runs."""
        earlier = self._held.index if set(keys) - made and not self._folder.clean else {}
        skipped = {k: v for k, v in earlier.get("skipped", {}).items() if k not in self._keys}
        header = replace(header, skipped=skipped | header.skipped)
        if not mixed:
            return header
        facts = replace(header.facts, model=None, codebook=None)
        return replace(header, shared_ids=False, classes=None, facts=facts)

    def _report(self, earlier: set[str], removed: int, unshared: bool) -> None:
        if done := earlier & self._keys:
            log.info("%s: %d images were done already", self._path, len(done))
        if others := sorted(earlier - self._keys):
            kept = f"; edited or read-only: {some(others)}" if self._folder.clean else ""
            said = "%s: also holds %d results that this run did not make%s"
            log.info(said, self._path, len(others), kept)
        if removed:
            log.info("%s: removed %d earlier results", self._path, removed)
        if unshared:
            log.warning(
                "%s: its results come from different models, so a label no longer means the same "
                "in every image; segment the images together, or with one --model",
                self._path,
            )
