"""Teaching the real model in the background while the user works."""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import tmseg
from tmseg.core.errors import DataError, TmsegError
from tmseg.paint import class_file
from tmseg.paint.model_preview import ModelPreview
from tmseg.paint.store import Store
from tmseg.segmenters.classes import ClassSegmenter

# Teaching starts this many seconds after an edit, so that a run of clicks is learnt together.
_PAUSE = 3
# Is told the share of the work that is done, and raises to stop it.
Progress = Callable[[float], None]


class CancelledError(Exception):
    """Raised by a `Progress` to stop the work."""


class Teacher:
    """Runs `learn` on the masks, one run at a time, and holds the newest model."""

    def __init__(self, store: Store, options: dict[str, Any], threads: int) -> None:
        self._store, self._options, self._threads = store, options, threads
        self.model: ClassSegmenter | None = None
        self.preview: ModelPreview | None = None
        self.stamp = ""  # Of the masks that the model learnt from.
        self.status = ""  # What the background is doing, for the page.
        self._busy, self._edited = threading.Lock(), threading.Event()
        self._user_progress: Progress | None = None

    def adopt(self, model: ClassSegmenter, stamp: str) -> None:
        """Show this model from now on."""
        self.model, self.preview = model, ModelPreview(self._store, model, is_taught=True)
        self.stamp = stamp

    def follow_edits(self, is_needed: Callable[[], bool]) -> None:
        """Teach now and after each `note_edit`, whenever `is_needed`. It never returns."""
        while True:
            # A run fails if too little is drawn, say. Train would give the user the reason.
            with suppress(CancelledError, TmsegError, OSError):
                if self._store.stamp() != self.stamp and is_needed():
                    with self._busy:
                        # One core is left for the user's gestures. The model is the same.
                        self._teach(self._background_progress(), max(self._threads - 1, 1))
            self.status = ""
            self._edited.wait()
            time.sleep(_PAUSE)
            self._edited.clear()

    def note_edit(self) -> None:
        """Tell the background that the masks may have changed."""
        self._edited.set()

    def teach(self, progress: Progress) -> ClassSegmenter:
        """A model of the masks as they are now. A background run on them is taken over."""
        self._user_progress = progress
        try:
            with self._busy:
                return self._teach(progress, self._threads)
        finally:
            self._user_progress = None

    def _background_progress(self) -> Progress:
        self._store.save_all()
        stamp = self._store.stamp()

        def progress(share: float) -> None:
            self.status = f"learning, {share:.0%}"
            if user_progress := self._user_progress:
                if self._store.stamp() != stamp:
                    raise CancelledError
                user_progress(share)

        return progress

    def _teach(self, progress: Progress, threads: int) -> ClassSegmenter:
        store, library, images = self._store, self._store.library, {}
        keys = [key for key in store.save_all(partial(progress, 0)) if not store.is_checked(key)]
        if self.model and store.stamp() == self.stamp:
            return self.model
        # It learns from a copy of the masks, since the user goes on editing them.
        with tempfile.TemporaryDirectory() as copy:
            for key in keys:
                with library.noting_problems(key):
                    library.thumbnail(key, 8)  # Reading it shows whether the image is damaged.
                    images[key] = library.file_key(key) or key
            if not images:
                first = "Keep or correct some objects" if store.objects else "Draw on an image"
                raise DataError(f"{first} first.")
            with store.writing():
                stamp = store.stamp()
                for file in [store.folder / class_file.NAME, *chain(*map(store.files, images))]:
                    target = copy / file.relative_to(store.folder)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, target)
            files = {file: library.files[file] for file in sorted(images.values())}
            model = tmseg.learn(files, Path(copy), progress=progress, jobs=threads, **self._options)
        self.adopt(model, stamp)
        return model
