"""The folder of masks. An edit is on the disk before it counts, and replaces only what it saw."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList, LabelClass, bytes_digest
from tmseg.core.records import VOID
from tmseg.io.keys.listing import IMAGE_SUFFIXES, key_of, walk
from tmseg.io.masks.class_lists import canonical, ids_by_name
from tmseg.io.masks.truth import TruthOptions, TruthSet, check_size, find_truth
from tmseg.io.output import seals
from tmseg.io.output.files import blaming, put_in_place
from tmseg.io.output.replacing import PAINTED, check_ours, is_read_only
from tmseg.paint import class_file
from tmseg.paint.library import Library
from tmseg.paint.mask import OBJECT, Mask
from tmseg.paint.mask_files import encoded, mask_of, suffix_for
from tmseg.paint.recent import Recent

_UNDO_STEPS = 100


class ConflictError(DataError):
    """Something changed after the page last saw it."""


@dataclass
class Sheet:
    """A mask as its file has it, and the edits to undo and redo since the server started."""

    path: Path
    revision: str = "unread"  # A digest of the file; empty if there is none.
    mask: Mask = field(default_factory=lambda: Mask((0, 0)))
    locked: str | None = None  # Why it cannot be drawn on.
    undo: list[Mask] = field(default_factory=list)
    redo: list[Mask] = field(default_factory=list)


def _listed(name: str) -> str:
    return canonical(class_file.listable(name))


class Store:
    def __init__(self, folder: Path, library: Library, objects: bool) -> None:
        self.folder, self.library, self.objects = folder, library, objects
        # The masks to start from, and our id for each of theirs.
        self._start: tuple[TruthSet, np.ndarray] | None = None
        self._sheets, self._lock = Recent(64), threading.RLock()

    def classes(self) -> ClassList:
        return class_file.read_classes(self.folder)

    def set_classes(self, classes: Sequence[LabelClass], before: ClassList) -> None:
        with self._writing():
            if self.classes() != before:
                raise ConflictError("The classes were changed elsewhere, and are now shown so.")
            class_file.write_classes(self.folder, classes, self.objects)

    def start_from(self, truth: TruthSet) -> None:
        """Its classes meet ours by name, or by id where one has been renamed since."""
        ours, theirs = ids_by_name(self.classes()), truth.classes or ()
        ids = np.full(max(each.id for each in theirs) + 2, VOID, np.int32)
        renamed = set(ours.values()) - {ours.get(_listed(each.name)) for each in theirs}
        for id_, name, _ in theirs:
            ids[id_] = ours.get(_listed(name), id_ if id_ in renamed else VOID)
            if ids[id_] == VOID:
                raise DataError(f"--truth has a class '{name}' that {class_file.NAME} lacks")
        self._start = truth, ids

    def drawn(self) -> list[str]:
        """The keys that have a mask, the last one drawn on first."""
        files = walk(self.folder, IMAGE_SUFFIXES, True) if self.folder.is_dir() else ()
        newest = sorted(files, key=lambda path: -path.stat().st_mtime_ns)
        keys = [key_of(path.relative_to(self.folder)) for path in newest]
        keys += self._start[0].files if self._start else ()
        return [key for key in dict.fromkeys(keys) if self.library.file_key(key)]

    def sheet(self, key: str) -> Sheet:
        """Read again if its file has changed."""
        with self._lock:
            sheet = self._sheets.get(key, lambda: Sheet(self._path(key)))
            revision = bytes_digest(sheet.path.read_bytes()) if sheet.path.is_file() else ""
            if revision != sheet.revision or sheet.locked:
                sheet.mask, sheet.locked = self._read(key, sheet.path)
                sheet.revision, sheet.undo, sheet.redo = revision, [], []
            return sheet

    def edit(self, key: str, revision: str, change: Callable[[Mask], Mask] | str) -> Sheet:
        """`change` is a function of the mask, "undo" or "redo"."""
        with self._writing():
            sheet = self.sheet(key)
            if sheet.locked:
                raise DataError(sheet.locked)
            if sheet.revision != revision:
                raise ConflictError(
                    f"The mask of {key} was changed elsewhere, and is now shown so."
                )
            before = sheet.mask
            if not isinstance(change, str):
                if (mask := change(before)) != before:
                    self._save(key, sheet, mask)
                    sheet.undo, sheet.redo = [*sheet.undo[-_UNDO_STEPS:], before], []
            elif steps := getattr(sheet, change):
                self._save(key, sheet, steps[-1])
                steps.pop()
                (sheet.redo if change == "undo" else sheet.undo).append(before)
            return sheet

    def copy_starting_masks(self, each: Callable[[], object]) -> None:
        """So that the folder alone teaches what the page showed. `each` is called between them."""
        for key in self.drawn() if self._start else ():
            each()
            with self._writing():
                if not ((sheet := self.sheet(key)).revision or sheet.locked):
                    self._save(key, sheet, sheet.mask)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """The lock file holds off another server on the same folder."""
        with blaming(self.folder, unless_named=True), self._lock:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".tmseg-paint.lock"):
                yield

    def _path(self, key: str) -> Path:
        path = self.folder / (key + suffix_for(self.library.image(key)))
        if not path.parent.resolve().is_relative_to(self.folder.resolve()):
            raise DataError(f"{path}: a link leads out of the folder of masks")
        return path

    def _read(self, key: str, path: Path) -> tuple[Mask, str | None]:
        """The mask, and why it may not be saved."""
        size, locked = self.library.size(key), None
        files = [file for end in IMAGE_SUFFIXES if (file := self.folder / (key + end)).exists()]
        try:
            for file in files:
                check_ours(file, PAINTED)
        except DataError as error:
            locked = f"{error.message}. To draw on it, give its folder as --truth."
        start = self._start if self._start and key in self._start[0].files else None
        try:
            if files := [file for file in files if file.stat().st_size]:
                names = self.classes() or None
                options = TruthOptions(kind="labels", names=names, objects=self.objects)
                start = find_truth({key: files[:1]}, [key], options), np.r_[:OBJECT, VOID]
            if start is None:
                return Mask(size), locked
            check_size(truth := start[0].fetch(key)(), size, key)
            return mask_of(truth, start[1], self.objects), locked
        except DataError as error:
            return Mask(size), locked or error.message

    def _save(self, key: str, sheet: Sheet, mask: Mask) -> None:
        if sheet.revision and is_read_only(sheet.path):
            raise DataError(f"{sheet.path} is read-only.")
        if mask.tiles or (self._start and key in self._start[0].files):
            content = encoded(mask, self.library.image(key), self.objects)
            seals.seal(content, sheet.path, PAINTED)
            with blaming(sheet.path):
                put_in_place(content, sheet.path)
            sheet.revision = bytes_digest(content.getvalue())
        else:
            sheet.path.unlink(missing_ok=True)
            sheet.revision = ""
        sheet.mask = mask
