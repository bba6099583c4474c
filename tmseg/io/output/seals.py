"""How tmseg knows later that it wrote a file, as what kind of result, and that no one edited it.

A format with room for a comment gets a seal, which travels with the file. A table must stay plain
for the programs that read it, so for every other format the seal is kept in the user's own folder.
"""

import hashlib
import io
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from platformdirs import user_state_path

from tmseg.core.header import bytes_digest

_SEAL = re.compile(rb"tmseg wrote ([a-z -]+), digest ([0-9a-f]{16})")
_BLANK = b"0" * 16
_TAIL_BYTES = 1024


class Origin(NamedTuple):
    """What is known of a file that tmseg wrote. `kind` is None where the file does not tell."""

    kind: str | None
    edited: bool = False


def _as_comment(tail: bytes, seal: bytes) -> bytes:
    return tail + b"<!-- " + seal + b" -->\n"


def _in_pdf(tail: bytes, seal: bytes) -> bytes:
    before, found, after = tail.rpartition(b"startxref")
    return before + b"% " + seal + b"\n" + found + after


def _as_last_member(tail: bytes, seal: bytes) -> bytes:
    before, found, after = tail.rpartition(b"}")
    return before + b', "tmseg_seal": "' + seal + b'"' + found + after


def _as_zip_comment(tail: bytes, seal: bytes) -> bytes:
    # A zip with no comment ends with that comment's length.
    return tail[:-2] + len(seal).to_bytes(2, "little") + seal


def _after_the_data(tail: bytes, seal: bytes) -> bytes:
    # A TIFF's reader follows offsets, and never comes to bytes that none points at.
    return tail + seal


_PLACES: dict[str, Callable[[bytes, bytes], bytes]] = {
    ".html": _as_comment,
    ".htm": _as_comment,
    ".svg": _as_comment,
    ".pdf": _in_pdf,
    ".geojson": _as_last_member,
    ".zip": _as_zip_comment,
    ".tif": _after_the_data,
    ".tiff": _after_the_data,
}
# These say who made them in their own way: see `png_mark` and the artifact's manifest.
_SELF_MARKED = ".png", ".npz"


def seal(content: IO[bytes], path: Path, kind: str) -> None:
    """Put a seal into what is about to become `path`, if its format has room for one."""
    place = _PLACES.get(path.suffix.lower())
    if place is None or not content.seek(0, os.SEEK_END):
        return
    start, tail = _tail(content)
    content.seek(start)
    content.write(place(tail, _text(kind, _BLANK)))
    digest, (_, tail) = _digest(content), _tail(content)
    content.seek(-len(tail) + tail.rindex(_text(kind, _BLANK)), os.SEEK_END)
    content.write(_text(kind, digest))


def remember(content: IO[bytes], path: Path, kind: str) -> None:
    """Keep the seal of a file that has no room for one."""
    if path.suffix.lower() not in (*_PLACES, *_SELF_MARKED):
        # Without a home folder to write in, the file is still known by its layout.
        with suppress(OSError):
            _kept_seal(path).parent.mkdir(parents=True, exist_ok=True)
            _kept_seal(path).write_bytes(_text(kind, _digest(content)))


def sealed_origin(path: Path) -> Origin | None:
    """What a file's seal says, or None if it has none."""
    with path.open("rb") as content:
        start, tail = _tail(content)
        if path.suffix.lower() in _PLACES and (found := [*_SEAL.finditer(tail)]):
            match = found[-1]
            blanked = tail[: match.start(2)] + _BLANK + tail[match.end(2) :]
            return Origin(match[1].decode(), _digest(content, start, blanked) != match[2])
        with suppress(OSError):
            if kept := _SEAL.fullmatch(_kept_seal(path).read_bytes()):
                return Origin(kept[1].decode(), _digest(content) != kept[2])
    return None


def _text(kind: str, digest: bytes) -> bytes:
    return b"tmseg wrote %s, digest %s" % (kind.encode(), digest)


def _kept_seal(path: Path) -> Path:
    return user_state_path("tmseg") / "seals" / bytes_digest(os.fsencode(path.resolve()))


def _tail(content: IO[bytes]) -> tuple[int, bytes]:
    start = content.seek(max(0, content.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return start, content.read()


def _digest(content: IO[bytes], length: int | None = None, ending: bytes = b"") -> bytes:
    """Of the first `length` bytes, or of all, with `ending` after them."""
    left = content.seek(0, os.SEEK_END) if length is None else length
    content.seek(0)
    digest = hashlib.sha256()
    while block := content.read(min(left, 128 * io.DEFAULT_BUFFER_SIZE)):
        digest.update(block)
        left -= len(block)
    digest.update(ending)
    return digest.hexdigest()[:16].encode()
