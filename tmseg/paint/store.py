"""The folder of masks. An edit is on the disk before it counts."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList, LabelClass, bytes_digest, json_digest
from tmseg.core.records import VOID
from tmseg.io.keys.listing import IMAGE_SUFFIXES, key_of, walk
from tmseg.io.masks.class_lists import is_void
from tmseg.io.masks.truth import TruthOptions, TruthSet, check_size, find_truth
from tmseg.io.output import seals
from tmseg.io.output.files import blaming, put_in_place
from tmseg.io.output.replacing import PAINTED, check_ours
from tmseg.paint import class_file
from tmseg.paint.library import Library
from tmseg.paint.mask import OBJECT, TILE, Mask
from tmseg.paint.mask_files import encoded, mask_of, suffix_for
from tmseg.paint.notes import Notes
from tmseg.paint.originals import Originals, match_classes
from tmseg.paint.recent import Recent

_SAME_IDS = np.r_[:OBJECT, VOID]


@dataclass
class StoredMask:
    """An image's mask, and how it stands to its file and to its original in `--truth`."""

    mask: Mask
    file_digest: str = ""  # Empty if there is no file.
    is_in_file: bool = True  # False for an original that is not copied yet, or after a merge.
    locked: str | None = None  # Why it cannot be drawn on.
    original: Mask | None = None
    original_digest: str = ""
    has_diverged: bool = False  # Whether both the original and our copy have changed.
    is_complete: bool | None = None  # None until it is first asked for.

    @property
    def revision(self) -> str:
        """Names this version. The page sends it with an edit, to show what it was drawn on."""
        return self.file_digest + self.original_digest


class Store:
    """Reads and writes the masks and the class list. Changes are made within `writing`."""

    def __init__(self, folder: Path, library: Library, objects: bool) -> None:
        self.folder, self.library, self.objects = folder, library, objects
        self.notes, self._originals = Notes(folder / ".tmseg-paint.json"), dict[str, Originals]()
        self.unfit_originals: dict[str, str] = {}  # By key, why its original cannot be used.
        self._read_masks, self._lock = Recent(64), threading.RLock()
        # The masks of the random sample lie apart, so that no model ever learns from them.
        self.checked_folder = self.beside("checked")
        self._folder_lock = FileLock(folder / ".tmseg-paint.lock")

    def beside(self, ending: str) -> Path:
        """A path next to the folder of masks, with its name and this ending."""
        folder = self.folder if self.folder.name not in ("", "..") else self.folder.resolve()
        return folder.with_name(f"{folder.name}-{ending}")

    def sample(self) -> list[str]:
        """The keys that were drawn at random, to check the model."""
        return list(filter(self.library.file_key, self.notes.read("sample")))

    def is_checked(self, key: str) -> bool:
        """Whether an image is in the sample, whose masks check the model and never teach it."""
        return key in self.notes.read("sample")

    def is_complete(self, key: str) -> bool:
        """Whether every pixel of an image that holds data is painted."""
        with self.library.noting_problems(key):
            if (stored := self.open(key)).is_complete is None:
                tiles = stored.mask.whole.squares(TILE, stored.mask.size)
                gaps = ((tile, stored.mask.read(tile) == VOID) for tile in tiles)
                stored.is_complete = all(
                    not gap.any() or self.library.no_data(key, tile)[gap].all()
                    for tile, gap in gaps
                )
            return stored.is_complete
        return False

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold off the other threads, and any other server on the same folder."""
        with blaming(self.folder, unless_named=True), self._lock:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._folder_lock:
                yield

    def classes(self) -> ClassList:
        """The classes by id, with void entries for the deleted ones."""
        return class_file.read_classes(self.folder)

    def set_classes(self, classes: Sequence[LabelClass]) -> None:
        """Replace the class list."""
        class_file.write_classes(self.folder, classes, self.objects)

    def current_ids(self) -> np.ndarray:
        """For each id, what it means now: itself, the class it was merged into, or VOID."""
        ids, merged = _SAME_IDS.copy(), self.notes.read("merged")
        gone = [each.id for each in self.classes() if is_void(each.name)]
        ids[gone] = [merged.get(str(id_), VOID) for id_ in gone]
        for _ in gone:  # The class that took its pixels may have been merged in turn.
            ids = ids[ids]
        return ids

    def start_from(self, truth: TruthSet, keys: Sequence[str]) -> None:
        """Show the truth's masks on those of the keys that have none of their own."""
        known = self.notes.read("truth classes")
        ids, classes, known = match_classes(truth.classes or (), self.classes(), known)
        self.set_classes(classes)
        self.notes.update("truth classes", known)
        originals = Originals(truth, ids, self.objects)
        for key in filter(truth.files.__contains__, keys):
            try:
                check_size(truth.fetch(key)(), self.library.size(key), key)
                self._originals[key] = originals
            except DataError as error:
                self.unfit_originals[key] = error.message

    def drawn(self) -> list[str]:
        """The keys that have a mask to teach with, the last one drawn on first."""
        times, sample = self._times(self.folder), self.sample()
        keys = dict.fromkeys([*sorted(times, key=lambda key: -times[key]), *self._originals])
        return [key for key in keys if self.library.file_key(key) and key not in sample]

    def _times(self, folder: Path) -> dict[str, int]:
        """By key, when each mask in a folder was last written."""
        with self._lock:
            files = walk(folder, IMAGE_SUFFIXES, True) if folder.is_dir() else ()
            return {key_of(file.relative_to(folder)): file.stat().st_mtime_ns for file in files}

    def open(self, key: str) -> StoredMask:
        """An image's mask. It is read again if a file that it comes from has changed."""
        with self._lock:
            return self._read_masks.get(self._stamp(key), lambda: self._read(key))

    def save(self, key: str, mask: Mask) -> StoredMask:
        """Replace an image's mask. An empty one has no file, unless it hides an original."""
        stored, image = self.open(key), self.library.image(key)
        if stored.locked:
            raise DataError(stored.locked)
        folder, others, digest = self._folder_of(key), self.files(key), ""
        path = folder / (key + suffix_for(image))
        if not path.parent.resolve().is_relative_to(folder.resolve()):
            raise DataError(f"{path}: a link leads out of the folder of masks")
        if mask.tiles or stored.original:
            content = encoded(mask, image, self.objects)
            seals.seal(content, path, PAINTED)
            with blaming(path):
                put_in_place(content, path)
            digest = bytes_digest(content.getvalue())
        for file in others:
            if file != path or not digest:
                file.unlink()
        if stored.original and not stored.has_diverged:
            copy = digest if mask == stored.original else "edited"
            self.notes.update("copies", {key: [stored.original_digest, copy]})
        saved = replace(stored, mask=mask, file_digest=digest, is_in_file=True, is_complete=None)
        return self._read_masks.put(self._stamp(key), saved)

    def stamp(self, checked: bool = False) -> str:
        """A value that changes with any class or teaching mask, or with any `checked` mask."""
        times = self._times(self.checked_folder if checked else self.folder)
        return json_digest([times, [each.name for each in self.classes()]])

    def save_all(self, between: Callable[[], object] = lambda: None) -> list[str]:
        """Make the files hold what the page shows, and return the keys of the usable masks.

        That copies the originals, and rewrites the masks that hold a merged or deleted class.
        """
        usable = []
        for key in self.drawn() + self.sample():
            between()
            with self.library.noting_problems(key), self.writing():
                if not (stored := self.open(key)).is_in_file:
                    self.save(key, stored.mask)
                usable.append(key)
        return usable

    def files(self, key: str) -> list[Path]:
        """The files of an image's mask: one or none, unless another program has added some."""
        # Each edit asks several times, and a Path for every suffix would take a third of its time.
        stem = str(self._folder_of(key) / key)
        return [Path(stem + end) for end in IMAGE_SUFFIXES if os.path.exists(stem + end)]

    def _folder_of(self, key: str) -> Path:
        return self.checked_folder if self.is_checked(key) else self.folder

    def _stamp(self, key: str) -> tuple[object, ...]:
        """A value that changes with everything that `_read` depends on."""
        files = [(s.st_ino, s.st_size, s.st_ctime_ns) for s in map(Path.stat, self.files(key))]
        original = self._originals[key].stamp(key) if key in self._originals else ()
        return key, *files, *original, self.current_ids().tobytes()

    def _read(self, key: str) -> StoredMask:
        stored = StoredMask(Mask(self.library.size(key)))
        try:
            for file in self.files(key):
                check_ours(file, PAINTED)
        except DataError as error:
            stored.locked = f"{error.message}. It cannot be drawn on."
        try:
            self._read_file(key, stored)
        except DataError as error:
            stored.locked = stored.locked or f"{error.message}. It cannot be drawn on."
        if key in self._originals:
            with self.library.noting_problems(key):
                self._compare_with_original(key, stored)
        return stored

    def _read_file(self, key: str, stored: StoredMask) -> None:
        if not (files := [file for file in self.files(key) if file.stat().st_size]):
            return
        stored.file_digest = bytes_digest(files[0].read_bytes())
        # Our own files hold plain ids. The class list helps only with another program's colours.
        names = self.classes() if stored.locked and not self.objects else None
        options = TruthOptions(kind="labels", names=names, objects=self.objects)
        truth = find_truth({key: files[:1]}, [key], options).fetch(key)()
        check_size(truth, stored.mask.size, key)
        in_file = mask_of(truth, _SAME_IDS, self.objects)
        stored.mask = in_file.with_classes(self.current_ids())
        stored.is_in_file = stored.mask == in_file

    def _compare_with_original(self, key: str, stored: StoredMask) -> None:
        """Take a new or corrected original, unless that would replace the user's own edits."""
        original, stored.original_digest = self._originals[key].read(key, stored.mask.size)
        stored.original = original.with_classes(self.current_ids())
        copied_from, unedited = self.notes.read("copies").get(key, ("", ""))
        if stored.original_digest == copied_from and stored.file_digest:
            return
        if stored.file_digest in ("", unedited) or stored.mask == stored.original:
            stored.mask, stored.is_in_file = stored.original, False
        else:
            stored.has_diverged = True
