"""The finished graph of a checkpoint, kept on disk so that later runs start at once."""

import hashlib
import json
import os
import tempfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_cache_path

from tmseg.errors import DataError
from tmseg.features.dinov2.hub import OFFICIAL, Files, locate

KEPT_GRAPHS = 8
# Protocol buffers, and so ONNX graphs, end at 2 GiB.
_MOST_BYTES = 2_100_000_000


@dataclass(frozen=True)
class Compiled:
    """All that it takes to run a network, without its files."""

    digest: str
    width: int
    patch_side: int
    table_side: int
    antialias: bool
    graph: bytes = field(repr=False)


def compile_weights(weights: str, eight_bit: bool) -> Compiled:
    files = locate(weights)
    try:
        path = user_cache_path("tmseg") / f"{_stamp(files, eight_bit)}.graph"
        compiled = _recall(path)
        if compiled is None:
            compiled = _build(weights, files, eight_bit)
            with suppress(OSError):  # The work can go on without a cache.
                _keep(path, compiled)
    except OSError as error:
        raise DataError(f"{error.filename or weights}: {error.strerror}") from error
    pinned = OFFICIAL.get(weights)
    if pinned and compiled.digest != pinned.digest and not Path(weights).is_dir():
        raise DataError(
            f"{files.tensors.resolve()}: damaged, as these are not the published weights of "
            f"{weights}; delete this file, and it is downloaded again"
        )
    return compiled


def _build(weights: str, files: Files, eight_bit: bool) -> Compiled:
    from tmseg.features.dinov2 import checkpoint, graph

    config, tensors = checkpoint.read(weights, files)
    if sum(tensor.size for tensor in tensors.values()) * (1 if eight_bit else 4) > _MOST_BYTES:
        raise DataError(f"{weights}: this network is too large; an ONNX graph holds 2 GB")
    return Compiled(
        digest=checkpoint.digest(tensors),
        width=config.hidden_size,
        patch_side=config.patch_size,
        table_side=config.table_side,
        antialias=config.model_type != "dinov2",
        graph=graph.build(config, tensors, eight_bit),
    )


def _stamp(files: Files, eight_bit: bool) -> str:
    """Changes with the checkpoint's files, and with the code that turns them into a graph."""
    status = files.tensors.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    hashed = hashlib.sha256(ascii((files.tensors.resolve(), status.st_size, times)).encode())
    here = Path(__file__)
    sources = here, here.with_name("checkpoint.py"), here.with_name("graph.py")
    for path in (files.config, *sources, here.parents[1] / "onnx_graph.py"):
        hashed.update(path.read_bytes())
    return f"{hashed.hexdigest()[:24]}-{'int8' if eight_bit else 'float32'}"


def _recall(path: Path) -> Compiled | None:
    """The file is a checksum, a line of JSON and the graph. A damaged one counts as absent."""
    try:
        with path.open("rb") as file:
            checksum, line, graph = file.read(4), file.readline(), file.read()
    except OSError:
        return None
    if not graph or checksum != _checksum(line, graph):
        return None
    return Compiled(**json.loads(line), graph=graph)


def _keep(path: Path, compiled: Compiled) -> None:
    facts = {name: value for name, value in vars(compiled).items() if name != "graph"}
    line = json.dumps(facts).encode() + b"\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that another run sees all of it or nothing.
    handle, partial = tempfile.mkstemp(".graph", "partial-", path.parent)
    try:
        with open(handle, "wb") as file:
            file.writelines([_checksum(line, compiled.graph), line, compiled.graph])
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    for old in sorted(path.parent.glob("*.graph"), key=os.path.getmtime)[:-KEPT_GRAPHS]:
        old.unlink()


def _checksum(line: bytes, graph: bytes) -> bytes:
    return zlib.crc32(graph, zlib.crc32(line)).to_bytes(4)
