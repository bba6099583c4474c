"""Results kept on disk between runs: a network's embeddings, and finished ONNX graphs.

A file is named by a hash of all that its content depends on, so a kept result is the one that
would be computed. A cache that is missing, damaged, full or read-only costs only time.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

EMBEDDING_BYTES, GRAPH_BYTES = 2 << 30, 1 << 30
# A file counts as at least this large, which bounds the number of files.
_LEAST_BYTES = 64 << 10
# A folder is trimmed each time that a process has added this share of its limit.
_TRIM_SHARE = 1 / 32
# Facts as JSON holds them, and the data that they describe.
Entry = tuple[dict[str, Any], bytes]


def cached_embedding(
    identity: str, inputs: Iterable[np.ndarray], embed: Callable[[], np.ndarray]
) -> np.ndarray:
    """`embed()`, unless it is kept from a call with this identity and these inputs."""
    place = os.environ.get("TMSEG_CACHE") or user_cache_path("tmseg") / "embeddings"
    if str(place).lower() == "off":
        return embed()
    stamp = hashlib.sha256(identity.encode())
    for array in inputs:
        stamp.update(f"{array.shape} {array.dtype}".encode())
        stamp.update(np.ascontiguousarray(array).data)

    def build() -> Entry:
        result = embed()
        return {"shape": result.shape, "dtype": result.dtype.str}, result.tobytes()

    store = _store(Path(os.path.expanduser(place)), ".embedding", EMBEDDING_BYTES)
    facts, data = store.fetch(stamp.hexdigest(), build)
    return np.frombuffer(bytearray(data), facts["dtype"]).reshape(facts["shape"])


def cached_graph(sources: Iterable[Path], identity: str, build: Callable[[], Entry]) -> Entry:
    """`build()`, unless it was done before with this identity and these small source files."""
    stamp = hashlib.sha256(identity.encode())
    for source in (*sources, Path(__file__).with_name("onnx_graph.py")):
        stamp.update(source.read_bytes())
    return _store(user_cache_path("tmseg"), ".graph", GRAPH_BYTES).fetch(stamp.hexdigest(), build)


@dataclass
class _Store:
    """A folder of entries that any number of runs may share. The least recently used go first."""

    folder: Path
    suffix: str
    limit: int
    until_trim: float = 0

    def fetch(self, stamp: str, build: Callable[[], Entry]) -> Entry:
        """The entry that is kept under this stamp, or else `build()`, which is then kept."""
        if str(self.folder).startswith("~"):  # No such user, or no home folder.
            return build()
        path = self.folder / f"{stamp[:32]}{self.suffix}"
        entry = _recall(path)
        if entry is None:
            entry = build()
            with suppress(OSError):
                self._keep(path, *entry)
        return entry

    def _keep(self, path: Path, facts: dict[str, Any], data: bytes) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        # The last of a disk's space belongs to the user's results.
        if len(data) > self.limit or shutil.disk_usage(self.folder).free < self.limit:
            return
        line = json.dumps(facts).encode() + b"\n"
        # Renamed into place, so that another run sees all of it or nothing.
        handle, partial = tempfile.mkstemp(self.suffix, f"{path.stem}-", self.folder)
        try:
            with open(handle, "wb") as file:
                file.writelines([_checksum(line, data), line, data])
            os.replace(partial, path)
        finally:
            Path(partial).unlink(missing_ok=True)
        self.until_trim -= max(len(data), _LEAST_BYTES)
        if self.until_trim < 0:
            self.until_trim = _TRIM_SHARE * self.limit
            self._trim()

    def _trim(self) -> None:
        # The folder may be the user's own, so only names that tmseg gives are touched.
        own, files = re.compile(rf"[0-9a-f]{{24,32}}(-\w+)?\{self.suffix}"), []
        for name in filter(own.fullmatch, os.listdir(self.folder)):
            with suppress(FileNotFoundError):  # Another run has removed it.
                status = (self.folder / name).stat()
                files.append((status.st_mtime_ns, max(status.st_size, _LEAST_BYTES), name))
        room = self.limit - self.until_trim
        for _, size, name in sorted(files, reverse=True):
            if (room := room - size) < 0:
                (self.folder / name).unlink(missing_ok=True)


_store = cache(_Store)


def _recall(path: Path) -> Entry | None:
    """The file is a checksum, a line of JSON and the data. A damaged one counts as absent."""
    try:
        with path.open("rb") as file:
            checksum, line, data = file.read(4), file.readline(), file.read()
    except OSError:
        return None
    if not data or checksum != _checksum(line, data):
        return None
    with suppress(OSError):  # Marks it as in use, so that others are removed before it.
        os.utime(path)
    return json.loads(line), data


def _checksum(line: bytes, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(line)).to_bytes(4)
