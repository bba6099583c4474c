"""The .npz artifact: one zip of plain arrays with a JSON manifest, written last."""

import io
import json
import math
import os
import shutil
import stat
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO, Any, NamedTuple, cast

import numpy as np

from tmseg.core.errors import DataError, SettingError
from tmseg.core.geometry import Geometry
from tmseg.core.header import FORMAT_VERSION, Kind, json_digest
from tmseg.core.records import Record, Source, unchanged
from tmseg.io.artifacts import schema
from tmseg.io.keys.listing import check_key

MAX_MEMBER_BYTES = 1 << 30
MAX_TOTAL_BYTES = 256 << 30
_END_RECORD = b"PK\x05\x06"
_END_RECORD_BYTES = 22
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError),
    *(ValueError, TypeError, AttributeError, OverflowError, SyntaxError, TokenError),
)


class PackedRecord(NamedTuple):
    """A record as an artifact stores it."""

    key: str
    entry: dict[str, Any]  # In the manifest.
    content: bytes  # Its arrays as members of a zip, with no directory after them.
    members: list[zipfile.ZipInfo]  # That directory. Its offsets count from the start of `content`.


def pack(record: Record) -> PackedRecord:
    """Compress the record's arrays. A worker does this, so that the writer only has to append."""
    entry = record.geometry.to_json() | {"notes": dict(sorted(record.notes.items()))}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in record.arrays.items():
            _write_member(archive, f"images/{record.key}/{name}", array)
    buffer.truncate(archive.start_dir)
    return PackedRecord(record.key, entry, buffer.getvalue(), archive.infolist())


@contextmanager
def artifact_writer(source: Source, file: IO[bytes]) -> Iterator[Callable[[PackedRecord], None]]:
    """Write the source's header and shared arrays to a seekable file. Yields what adds a record."""
    images: dict[str, Any] = {}

    def add(record: PackedRecord) -> None:
        # zipfile has no call that adds a member which is already compressed.
        for member in record.members:
            member.header_offset += archive.start_dir
            archive.filelist.append(member)
        archive.start_dir += file.write(record.content)
        images[record.key] = record.entry

    with zipfile.ZipFile(file, "w") as archive:
        for name, array in source.shared.items():
            _write_member(archive, name, array)
        yield add
        manifest = source.header.to_json() | {"keys": list(images), "images": images}
        _write_member(archive, "manifest", np.array(json.dumps(manifest).encode()))


def write_artifact(source: Source, records: Iterable[PackedRecord], file: IO[bytes]) -> None:
    with artifact_writer(source, file) as add:
        for record in records:
            add(record)


def artifact_bytes(source: Source) -> bytes:
    buffer = io.BytesIO()
    write_artifact(source, map(pack, source), buffer)
    return buffer.getvalue()


def _write_member(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    if array.nbytes >= MAX_MEMBER_BYTES:
        raise DataError(f"{name}: over the limit of 1 GiB for one array; lower --max-side")
    buffer = io.BytesIO()
    np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
    # Floats barely compress. ZipInfo's default date is fixed, which keeps the clock out.
    method = zipfile.ZIP_STORED if array.dtype.kind == "f" else zipfile.ZIP_DEFLATED
    archive.writestr(zipfile.ZipInfo(name + ".npy"), buffer.getvalue(), method, 1)


def spool(source: Source, records: Iterable[PackedRecord]) -> Source:
    """Hold computed records in a temporary file, for a fit that reads them twice."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the archive
    write_artifact(source, records, file)
    return _open_archive(file, source.name)


def open_artifact(path: str | os.PathLike[str]) -> Source:
    """An artifact file, or standard input for `-`."""
    if str(path) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise SettingError("no input: name an artifact, or pipe one from the stage before")
        name, stream = "standard input", sys.stdin.buffer
    else:
        name, stream = str(path), open(path, "rb")  # noqa: SIM115 - closed with the archive
    file: IO[bytes] = stream
    # On Windows a pipe claims to be seekable.
    if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
        file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the archive
        shutil.copyfileobj(stream, file)
    if file.seek(0, os.SEEK_END) == 0:
        raise DataError(f"{name} is empty; the stage before probably failed")
    return _open_archive(file, name)


def expect(source: Source, *kinds: Kind) -> Source:
    """The source, if it is of one of the kinds. Topics count as labels."""
    kind = source.header.kind
    if kind not in kinds and not (kind.has_labels and Kind.LABELS in kinds):
        raise DataError(
            f"{source.name} holds {kind}, but this needs {' or '.join(kinds)}, "
            f"as made by tmseg {schema.MADE_BY[kinds[0]]}"
        )
    return source


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a failed check of an artifact's content into an error that names the file."""
    try:
        yield
    except DataError:
        raise
    except KeyError as error:
        raise DataError(f"{name}: damaged artifact: {error.args[0]} is missing") from error
    except _DAMAGE as error:
        raise DataError(f"{name}: damaged artifact: {error}") from error


class _OwnPosition(io.RawIOBase):
    """A file that forked workers can read at once. The system would give them one position."""

    def __init__(self, file: IO[bytes]) -> None:
        self._number, self._position = file.fileno(), 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position}[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = os.pread(self._number, size, self._position)
        self._position += len(data)
        return data


def _open_archive(file: IO[bytes], name: str) -> Source:
    if not zipfile.is_zipfile(file):
        file.close()
        raise DataError(f"{name}: not a tmseg .npz artifact, or one that was cut short")
    with reading(name):
        archive = zipfile.ZipFile(file)
        weakref.finalize(archive, file.close)
        manifest = _read_manifest(archive, file, name)
        header = schema.parse_header(manifest)
        keys = [check_key(key, name) for key in manifest["keys"]]
        schema.require(len(set(keys)) == len(keys), "a key is listed twice")
        schema.check_count(header, len(keys))
        geometries = {key: Geometry.from_json(manifest["images"][key]) for key in keys}
        notes = {key: dict(manifest["images"][key]["notes"]) for key in keys}
        for key in keys:
            schema.check_notes(key, notes[key])
        shared = {}
        members: dict[str, list[str]] = {key: [] for key in keys}
        for member in archive.namelist():
            folder, _, array = member.removesuffix(".npy").rpartition("/")
            if folder:
                members[folder.removeprefix("images/")].append(array)
            elif array != "manifest":
                shared[array] = _read_member(archive, array)
        if header.kind == Kind.CLASSES and manifest["version"] < 4:
            header = schema.with_named_parts(header, shared)
        schema.check_shared(header, shared)
    if hasattr(os, "fork"):
        archive.fp = cast(IO[bytes], _OwnPosition(file))

    def read(key: str) -> Record:
        if key not in members:
            raise DataError(f"{name} holds no image {key!r}")
        with reading(f"{name}, image {key}"):
            arrays = {each: _read_member(archive, f"images/{key}/{each}") for each in members[key]}
            record = Record(key, header.kind, geometries[key], arrays, notes[key])
            schema.check_record(header, shared, record)
        return record

    def stamp(key: str) -> str:
        checksums = [archive.getinfo(f"images/{key}/{each}.npy").CRC for each in members[key]]
        return json_digest([checksums, geometries[key].to_json()])

    return Source(name, header, keys, read, shared, decode=unchanged, stamp=stamp).with_notes(notes)


def _read_manifest(archive: zipfile.ZipFile, file: IO[bytes], name: str) -> dict[str, Any]:
    entries = archive.infolist()
    if "manifest.npy" not in archive.namelist():
        raise DataError(f"{name}: no manifest, so it is incomplete or was not made by tmseg")
    file.seek(-_END_RECORD_BYTES, os.SEEK_END)
    if min(entry.header_offset for entry in entries) or file.read(4) != _END_RECORD:
        raise DataError(f"{name}: other data is joined to the artifact; a stream carries only one")
    sizes = [entry.file_size for entry in entries]
    if max(sizes) > MAX_MEMBER_BYTES or sum(sizes) > MAX_TOTAL_BYTES:
        raise DataError(f"{name}: unpacks past the limit of 1 GiB an array and 256 GiB in all")
    manifest = json.loads(_read_member(archive, "manifest").item())
    schema.require(manifest["format"] == "tmseg", "its manifest is another program's")
    if manifest["version"] not in range(1, FORMAT_VERSION + 1):
        raise DataError(
            f"{name}: format version {manifest['version']}, but this tmseg reads up to "
            f"{FORMAT_VERSION}; upgrade tmseg"
        )
    return manifest


def _read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    if name + ".npy" not in archive.NameToInfo:
        raise KeyError(name)
    with archive.open(name + ".npy") as member:
        schema.require(np.lib.format.read_magic(member) == (1, 0), f"'{name}' is not an array")
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
        schema.require(not dtype.hasobject, f"'{name}' is pickled, which tmseg never loads")
        # The size comes from the zip, which is within the limit, and not from the array's claim.
        data = bytearray(member.read())
    schema.require(len(data) == math.prod(shape) * dtype.itemsize, f"'{name}' has the wrong size")
    array = np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
    return np.asarray(array, order="C")
