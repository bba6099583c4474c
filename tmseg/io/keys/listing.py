"""Which files a command reads, and the key of each."""

import os
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from tmseg.core.errors import DataError


def normal(name: str) -> str:
    """The name in Unicode's composed form, since macOS and Linux spell accents differently."""
    return unicodedata.normalize("NFC", name)


def check_key(key: str, source: object) -> str:
    """The key, if it is safe as a file name that stays under an output folder."""
    parts = key.replace("\\", "/").split("/")
    unwritable = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in key)
    if unwritable or Path(key).drive or any(part in ("", ".", "..") for part in parts):
        raise DataError(f"{source}: {key!a} cannot be an image's key; rename the file")
    return key


def key_of(relative: Path) -> str:
    """The key of a file at this path under its folder: the path without its extension."""
    return normal(relative.with_suffix("").as_posix())


def walk(folder: Path, suffixes: Collection[str], recursive: bool) -> Iterator[Path]:
    """Files with one of the suffixes, in any case. Hidden files and folders are passed over."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            if recursive:
                yield from walk(path, suffixes, recursive)
        elif path.suffix.lower() in suffixes:
            yield path


def find_files(
    paths: Iterable[Path],
    suffixes: Collection[str],
    recursive: bool = False,
    passed_over: Callable[[Path], bool] = lambda path: False,
    unnamed: dict[str, str] | None = None,
) -> dict[str, Path]:
    """Files and the contents of folders, by key, in the keys' order.

    A name that cannot be a key is an error, unless `unnamed` is given to collect the reasons.
    """
    found: dict[str, Path] = {}
    for given in paths:
        if not given.exists():
            raise DataError(f"{given}: no such file or folder")
        root, files = given.parent, [given]
        if given.is_dir():
            root = given
            files = [path for path in walk(given, suffixes, recursive) if not passed_over(path)]
        if not files:
            hint = "" if recursive else "; subfolders are read only with --recursive"
            raise DataError(f"{given}: the folder holds no file that this command reads{hint}")
        for path in files:
            key = key_of(path.relative_to(root))
            try:
                check_key(key, given)
            except DataError:
                if unnamed is None:
                    raise
                unnamed[ascii(key)] = "its name cannot be a key; rename the file"
                continue
            if found.setdefault(key, path) is not path and found[key].resolve() != path.resolve():
                hint = "rename one"
                if found[key].parent != path.parent:  # Then their folders can tell them apart.
                    hint = "name a folder that holds both, with --recursive"
                raise DataError(f"{found[key]} and {path} have the same key, '{key}'; {hint}")
    return dict(sorted(found.items()))


def read_text(path: Path) -> str:
    """A UTF-8 text file's content, without any byte order mark."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from error
    return text


def _suffixes(text: str) -> frozenset[str]:
    return frozenset("." + name for name in text.split())


READABLE_SUFFIXES = _suffixes(
    "png jpg jpeg jpe jfif bmp tif tiff webp gif ppm pgm pbm pnm avif jp2"
)
# Pictures that are listed so that they fail loudly, instead of being passed over.
_OTHER_PICTURES = _suffixes("heic heif jxl svg psd tga exr hdr dng cr2 cr3 nef arw raf orf rw2 dcm")
IMAGE_SUFFIXES = READABLE_SUFFIXES | _OTHER_PICTURES
