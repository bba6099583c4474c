"""Image files and arrays as a source of working copies."""

import io
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tmseg.core.errors import BadImageError, DataError
from tmseg.core.header import Facts, Header, Kind, bytes_digest
from tmseg.core.records import Record, Source
from tmseg.core.settings.images import MAX_SIDE, ImageSettings, ValueRange
from tmseg.io.images.exposure import as_8_bit, occupied_range
from tmseg.io.images.pixels import Pixels, array_pixels, read_outline, read_pixels, reading
from tmseg.io.images.view import check_bands, chosen_bands, image_record
from tmseg.io.keys.listing import IMAGE_SUFFIXES, find_files
from tmseg.io.keys.splits import select
from tmseg.io.output.folder_index import ResultFinder

PathName = str | os.PathLike[str]


class Stored(NamedTuple):
    """What an image source reads for a key: a file's bytes, or an array."""

    key: str
    name: str
    content: bytes | np.ndarray

    def pixels(self, bands: tuple[int, ...] | None = None) -> Pixels:
        """The named bands, or else the first three, in the file's own values."""
        if isinstance(self.content, bytes):
            pixels = read_pixels(self.content, self.name, bool(bands))
        else:
            pixels = array_pixels(self.content, self.name, bool(bands))
        return chosen_bands(pixels, bands, self.name)


def _record(settings: ImageSettings, stored: Stored) -> Record:
    return image_record(stored.key, stored.pixels(settings.bands), settings)


def deep_range(bands: tuple[int, ...] | None, stored: Stored) -> ValueRange | None:
    """The values that an image occupies, or None if it has only 8 bits."""
    pixels = stored.pixels(bands)
    return None if as_8_bit(pixels) else occupied_range(pixels)


@dataclass(frozen=True)
class Images(Source):
    """A source of working copies, which can be read again with other settings."""

    settings: ImageSettings = field(default_factory=ImageSettings)
    deep: frozenset[str] = frozenset()  # The keys whose samples have more than 8 bits.

    def read_with(self, settings: ImageSettings) -> "Images":
        facts = Facts(settings.max_side, settings.bands, settings.value_range)
        header = replace(self.header, facts=facts)
        return replace(self, settings=settings, header=header, decode=partial(_record, settings))

    def in_full(self) -> "Images":
        """With a full-size copy in each record, for labels that follow its edges."""
        return self.read_with(replace(self.settings, full=True))


def read_image(path: PathName, max_side: int = MAX_SIDE, bands: Any = None) -> np.ndarray:
    """An image file as (H, W, 3) float32 RGB in [0, 1]; `max_side` 0 keeps its full size."""
    stored = Stored("", str(path), Path(path).read_bytes())
    return _record(ImageSettings(max_side, bands), stored).arrays["image"]


def open_images(
    paths: Iterable[Path],
    settings: ImageSettings = ImageSettings(),  # noqa: B008 - frozen
    *,
    recursive: bool = False,
    only: Path | None = None,
    skip_bad: bool = False,
    wanted: Collection[str] | None = None,
) -> Images:
    """Image files and folders. Every header is checked, or only those of the `wanted` keys."""
    paths = list(paths)
    name = str(paths[0]) + (", ..." if len(paths) > 1 else "")
    header = Header(Kind.IMAGES)
    unnamed = header.skipped if skip_bad else None
    files = find_files(paths, IMAGE_SUFFIXES, recursive, ResultFinder(paths).is_result, unnamed)
    # A pipe can be read only once.
    piped = {key: p.read_bytes() for key, p in files.items() if p in paths and not p.is_file()}

    def opened(key: str) -> IO[bytes]:
        if key in piped:
            return io.BytesIO(piped[key])
        with reading(str(files[key])):
            if files[key].exists() and not files[key].is_file():
                raise ValueError("it is not an ordinary file")
            return files[key].open("rb")

    def content(key: str) -> bytes:
        with opened(key) as file, reading(str(files[key])):
            return file.read()

    def stamp(key: str) -> str | None:
        try:
            return bytes_digest(content(key))
        except BadImageError:
            return None

    keys, deep = select(files, only, name), set()
    for key in keys if wanted is None else [key for key in wanted if key in files]:
        try:
            with opened(key) as file:
                outline = read_outline(file, str(files[key]), bool(settings.bands))
            check_bands(outline.bands, settings.bands, str(files[key]))
        except BadImageError as error:
            if not skip_bad:
                raise
            header.skipped[key] = error.message.removeprefix(f"{files[key]}: ")
        else:
            deep.update([key] * outline.deep)
    if not (keys := [key for key in keys if key not in header.skipped]):
        raise DataError(f"{name}: none of the images can be read")
    return Images(
        name,
        header,
        keys,
        lambda key: Stored(key, str(files[key]), content(key)),
        skip_bad=skip_bad,
        files=files,
        stamp=stamp,
        deep=frozenset(deep),
    ).read_with(settings)


def as_array(image: Any) -> np.ndarray:
    try:
        return np.asarray(image)
    except ValueError as error:
        raise DataError(f"an image must be an array or a file: {error}") from error


def given_images(items: Mapping[str, PathName | np.ndarray], settings: ImageSettings) -> Images:
    """Arrays and files under the caller's own keys."""
    files = {key: Path(item) for key, item in items.items() if not isinstance(item, np.ndarray)}

    def read(key: str) -> Stored:
        if isinstance(item := items[key], np.ndarray):
            return Stored(key, f"images[{key}]" if len(items) > 1 else "the image", item)
        with reading(str(item)):
            return Stored(key, str(item), files[key].read_bytes())

    def is_deep(stored: Stored) -> bool:
        if isinstance(stored.content, bytes):
            return read_outline(io.BytesIO(stored.content), stored.name, bool(settings.bands)).deep
        return stored.pixels(settings.bands).samples.dtype != np.uint8

    deep = frozenset(key for key in items if is_deep(read(key)))
    images = Images("the images", Header(Kind.IMAGES), list(items), read, files=files, deep=deep)
    return images.read_with(settings)
