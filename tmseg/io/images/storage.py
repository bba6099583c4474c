"""Where an image's samples lie: in memory, or in a file that has yet to be decoded."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple, Protocol

import numpy as np

from tmseg.core.raster import Window

MAX_BYTES = 4 << 30  # Of the samples that are unpacked at once.


class Samples(NamedTuple):
    """A window as it is stored."""

    bands: np.ndarray  # (H, W, bands), alpha among them
    valid: np.ndarray | None = None  # (H, W) bool, where the file has a mask of its own


class Storage(Protocol):
    def read(self, plane: tuple[int, ...], window: Window | None) -> Samples: ...

    def portable(self) -> "Storage | None":
        """A copy that another machine can read, if that costs less than decoding it here."""


@dataclass(frozen=True)
class ImageFile:
    """A file by its path, its content, or both."""

    path: Path | None = None
    content: bytes | None = field(default=None, repr=False)

    def open(self) -> IO[bytes]:
        return open(self.path or "", "rb") if self.content is None else io.BytesIO(self.content)

    def held(self) -> "ImageFile":
        with self.open() as file:
            return replace(self, content=file.read())

    def digest(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]  # type: ignore[call-overload]


@dataclass(frozen=True)
class InMemory:
    """An array of shape (planes..., H, W, bands)."""

    array: np.ndarray
    valid: np.ndarray | None = None

    def read(self, plane: tuple[int, ...], window: Window | None) -> Samples:
        where = window or ()
        return Samples(self.array[plane][where], None if self.valid is None else self.valid[where])

    def portable(self) -> None:
        return None


@dataclass(frozen=True)
class Encoded:
    """A file that can only be decoded whole. Its samples are kept once a part is asked for."""

    file: ImageFile
    decode: Callable[[ImageFile], InMemory]

    @cached_property
    def _kept(self) -> InMemory:
        return self.decode(self.file)

    def read(self, plane: tuple[int, ...], window: Window | None) -> Samples:
        return (self._kept if plane or window else self.decode(self.file)).read(plane, window)

    def portable(self) -> "Encoded":
        return Encoded(self.file.held(), self.decode)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Encoded, (self.file, self.decode)
