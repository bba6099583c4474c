"""Less work on a large grid: tokens that are much like another skip the network's later blocks."""

import numpy as np

from tmseg.features.backbones.onnx_graph import Graph

_KEPT_SHARE = 0.42
# A small grid has few tokens to spare. It keeps this larger share, within these numbers.
_SMALL_SHARE, _SMALL_KEPT = 0.74, (500, 750)
_FIRST, _LAST = np.array([0], np.int64), np.array([-1], np.int64)
_INT64 = 7  # ONNX's number for the type.


def thinning_inputs(rows: int, columns: int) -> dict[str, np.ndarray]:
    """`anchored` marks the tokens that others may follow, and `kept` is how many go on."""
    anchored = np.zeros((rows, columns), np.float32)
    anchored[::2, ::2] = 1
    fewest = np.clip(_SMALL_SHARE * anchored.size, *_SMALL_KEPT)
    kept = min(round(max(_KEPT_SHARE * anchored.size, fewest)), anchored.size)
    return {"anchored": anchored.ravel(), "kept": np.array([kept], np.float32)}


class Thinning:
    """Drops the tokens that are most like an anchor. Each then changes as its anchor does."""

    def __init__(self, graph: Graph, state: str, leading: int) -> None:
        """`state` is (1, leading + N, width). The leading tokens are not patches, and all stay."""
        self.node = node = graph.node
        anchored = graph.input("anchored", "tokens")
        anchored = node("Concat", np.ones(leading, np.float32), anchored, axis=0)
        anchors = node("Squeeze", node("NonZero", anchored), _FIRST)
        tokens = node("Squeeze", state, _FIRST)
        units = node("LpNormalization", node("Sub", tokens, node("ReduceMean", tokens, _FIRST)))
        cosines = node("Gemm", units, node("Gather", units, anchors), transB=1)
        leaders = node("Gather", anchors, node("ArgMax", cosines, axis=1, keepdims=0))
        likeness = node("ReduceMax", cosines, _LAST, keepdims=0)
        # Cosines differ by 2 at most, so the anchors come first.
        needs = node("Sub", node("Mul", anchored, np.array(3, np.float32)), likeness)
        count = node("Add", graph.input("kept", 1), np.array(leading, np.float32))
        kept = graph.largest(needs, node("Cast", count, to=_INT64))
        places = node("Range", np.array(0, np.int64), node("Size", kept), np.array(1, np.int64))
        own = node("ScatterElements", node("Expand", _LAST, node("Shape", anchored)), kept, places)
        self.sources = node("Where", node("Less", own, _FIRST), node("Gather", own, leaders), own)
        self.kept = node("Gather", state, kept, axis=1)
        self.offsets = node("Sub", state, node("Gather", self.kept, self.sources, axis=1))

    def restored(self, state: str) -> str:
        """All the tokens, from a later state of the kept ones."""
        return self.node("Add", self.node("Gather", state, self.sources, axis=1), self.offsets)
