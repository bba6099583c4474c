"""Outputs that appear whole or not at all, and never in place of an input or a user's file."""

import os
import shutil
import signal
import stat
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tmseg.core.errors import DataError
from tmseg.io.output import seals
from tmseg.io.output.replacing import REPORT, check_artifact_keeps_models, check_ours


class Inputs:
    """The files that a command reads, known by identity so that links count too."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._identities: set[tuple[int, int]] = set()
        self.add(paths)

    def add(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if str(path) == "-" or path.exists():
                status = os.fstat(0) if str(path) == "-" else path.stat()
                self._identities.add((status.st_dev, status.st_ino))

    def protect(self, path: Path) -> None:
        if path.is_file() and (path.stat().st_dev, path.stat().st_ino) in self._identities:
            raise DataError(f"{path}: this is an input of the command; choose another output")


def check_replaceable(path: Path, inputs: Inputs, kind: str = REPORT) -> None:
    inputs.protect(path)
    check_ours(path, kind)


def is_stream(path: Path) -> bool:
    """Standard output, a device or a FIFO."""
    if str(path) == "-" or path.parent == Path("/dev/fd") or path == Path("/dev/stdout"):
        return True
    return path.exists() and not (path.is_dir() or stat.S_ISREG(path.stat().st_mode))


def nameless_file(near: Path) -> IO[bytes]:
    """A temporary file on the disk where `near` will be. Making it proves that can be written."""
    folder = next(path for path in (near, *near.parents) if path.exists())
    with blaming(near):
        return tempfile.TemporaryFile(dir=folder)


@contextmanager
def whole_file(path: Path, inputs: Inputs, kind: str = REPORT) -> Iterator[IO[bytes]]:
    """A seekable file that becomes `path` if the block succeeds. Entering checks that it can.

    The file has no name until then, so even SIGKILL during the work leaves nothing behind.
    """
    streaming = is_stream(path)
    if not streaming:
        check_replaceable(path, inputs, kind)
    with blaming(path):
        spooled = tempfile.TemporaryFile() if streaming else nameless_file(path.resolve().parent)  # noqa: SIM115
    with blaming(path, unless_named=True), spooled:
        yield spooled
        spooled.seek(0)
        if streaming:
            with _open_stream(path) as stream:
                shutil.copyfileobj(spooled, stream)
        else:
            check_replaceable(path, inputs, kind)
            check_artifact_keeps_models(path, spooled)
            seals.seal(spooled, path, kind)
            with blaming(path), uninterrupted():
                put_in_place(spooled, path.resolve())
                seals.remember(spooled, path, kind)


def put_in_place(content: IO[bytes], target: Path) -> None:
    """Replace `target` in one step, with no check of whose it is."""
    content.seek(0)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name[:50]}.{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            shutil.copyfileobj(content, file)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path, inputs: Inputs, kind: str = REPORT) -> None:
    """What `whole_file` checks on entry, for an output that is written later."""
    check_replaceable(path, inputs, kind)
    nameless_file(path.resolve().parent).close()


def write_file(path: Path, content: str | bytes, inputs: Inputs, kind: str = REPORT) -> None:
    with whole_file(path, inputs, kind) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def _open_stream(path: Path) -> IO[bytes]:
    return open(sys.stdout.fileno(), "wb", closefd=False) if str(path) == "-" else open(path, "ab")


@contextmanager
def blaming(path: Path, unless_named: bool = False) -> Iterator[None]:
    """Name the output, not a temporary file, in an I/O error."""
    try:
        yield
    except OSError as error:
        if not (unless_named and error.filename):
            error.filename = "standard output" if str(path) == "-" else str(path)
        raise


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM
    handlers = [signal.signal(number, lambda number, _: held.append(number)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, handlers):
            signal.signal(number, handler)
        for caught in held:
            signal.raise_signal(caught)
