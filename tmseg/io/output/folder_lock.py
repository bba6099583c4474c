"""One run at a time in an output folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tmseg.io.output.files import blaming
from tmseg.io.output.folder_index import PROGRESS

log = logging.getLogger(__name__)
LOCK = "lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for the folder. Afterwards, remove whatever was made only to hold the lock."""
    from filelock import FileLock, Timeout

    progress = folder / PROGRESS
    created = [path for path in (progress, *progress.parents) if not path.exists()]
    lock = FileLock(progress / LOCK, blocking=False)
    with blaming(folder):
        waiting = False
        while not lock.is_locked:
            try:
                progress.mkdir(parents=True, exist_ok=True)
                lock.acquire(timeout=0.5, blocking=True)
            except Timeout:
                if not waiting:
                    log.warning("%s: waiting for another run that is writing there", folder)
                waiting = True
            except FileNotFoundError:  # The other run has just tidied up.
                if folder.is_symlink() and not folder.exists():
                    raise
    try:
        yield
    finally:
        with suppress(OSError):
            (progress / LOCK).unlink()
        lock.release()
        for path in (progress, *created):
            with suppress(OSError):
                path.rmdir()
