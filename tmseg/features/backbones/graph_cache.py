"""Finished ONNX graphs on disk, and what is measured from them. Building takes a second."""

import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

KEPT = 12
# Facts about a graph, as JSON holds them, and the graph.
Entry = tuple[dict[str, Any], bytes]


def cached(sources: Iterable[Path], identity: str, build: Callable[[], Entry]) -> Entry:
    """`build()`, unless it was done before with this identity and these small source files."""
    stamp = hashlib.sha256(identity.encode())
    for source in (*sources, Path(__file__), Path(__file__).with_name("onnx_graph.py")):
        stamp.update(source.read_bytes())
    path = user_cache_path("tmseg") / f"{stamp.hexdigest()[:24]}.graph"
    entry = _recall(path)
    if entry is None:
        entry = build()
        with suppress(OSError):  # The work can go on without a cache.
            _keep(path, *entry)
    return entry


def _recall(path: Path) -> Entry | None:
    """The file is a checksum, a line of JSON and the graph. A damaged one counts as absent."""
    try:
        with path.open("rb") as file:
            checksum, line, graph = file.read(4), file.readline(), file.read()
    except OSError:
        return None
    if not graph or checksum != _checksum(line, graph):
        return None
    with suppress(OSError):  # Marks it as in use, so that others are removed before it.
        os.utime(path)
    return json.loads(line), graph


def _keep(path: Path, facts: dict[str, Any], graph: bytes) -> None:
    line = json.dumps(facts).encode() + b"\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that another run sees all of it or nothing.
    handle, partial = tempfile.mkstemp(".graph", "partial-", path.parent)
    try:
        with open(handle, "wb") as file:
            file.writelines([_checksum(line, graph), line, graph])
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    for old in sorted(path.parent.glob("*.graph"), key=os.path.getmtime)[:-KEPT]:
        old.unlink()


def _checksum(line: bytes, graph: bytes) -> bytes:
    return zlib.crc32(graph, zlib.crc32(line)).to_bytes(4)
