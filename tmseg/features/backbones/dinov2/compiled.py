"""From the name of some weights to a graph that is ready to run."""

from dataclasses import dataclass, field
from pathlib import Path

from tmseg.core.errors import DataError
from tmseg.core.header import bytes_digest
from tmseg.features.backbones.cache import Entry, cached_graph
from tmseg.features.backbones.dinov2.hub import OFFICIAL, Files, locate

# Protocol buffers, and so ONNX graphs, end at 2 GiB.
_MOST_BYTES = 2_100_000_000
_MODULES = "compiled", "checkpoint", "graph", "thinning"
_SOURCES = [Path(__file__).with_stem(name) for name in _MODULES]


@dataclass(frozen=True)
class Compiled:
    """All that it takes to run a network, without its files."""

    digest: str
    width: int
    patch_side: int
    table_side: int
    antialias: bool
    thinned: bool
    graph_digest: str
    graph: bytes = field(repr=False, compare=False)


def compile_weights(weights: str, eight_bit: bool, thinned: bool = False) -> Compiled:
    files = locate(weights)
    try:
        # The tensors are too large to read on every run, so their file's status stands for them.
        path, status = files.tensors.resolve(), files.tensors.stat()
        stamp = path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        identity = ascii((stamp, eight_bit, thinned))
        facts, graph = cached_graph(
            [files.config, *_SOURCES], identity, lambda: _build(weights, files, eight_bit, thinned)
        )
    except OSError as error:
        raise DataError(f"{error.filename or weights}: {error.strerror}") from error
    pinned = OFFICIAL.get(weights)
    if pinned and facts["digest"] != pinned.digest and not Path(weights).is_dir():
        raise DataError(
            f"{path}: damaged, as these are not the published weights of {weights}; "
            "delete this file, and it is downloaded again"
        )
    return Compiled(**facts, graph=graph)


def _build(weights: str, files: Files, eight_bit: bool, thinned: bool) -> Entry:
    from tmseg.features.backbones.dinov2 import checkpoint, graph

    config, tensors = checkpoint.read(weights, files)
    if sum(tensor.size for tensor in tensors.values()) * (1 if eight_bit else 4) > _MOST_BYTES:
        raise DataError(f"{weights}: this network is too large; an ONNX graph holds 2 GB")
    built = graph.build(config, tensors, eight_bit, thinned)
    facts = {
        "digest": checkpoint.digest(tensors),
        "width": config.hidden_size,
        "patch_side": config.patch_size,
        "table_side": config.table_side,
        "antialias": config.model_type != "dinov2",
        "thinned": thinned,
        "graph_digest": bytes_digest(built),
    }
    return facts, built
