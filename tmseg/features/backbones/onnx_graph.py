"""Writing an ONNX graph node by node, and opening it in ONNX Runtime."""

from functools import cache
from typing import Any

import numpy as np

from tmseg.features.backbones.cache import Entry, cached_graph


class Graph:
    """Each method adds to the graph, and returns the name of its result."""

    def __init__(self) -> None:
        from onnx import helper

        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        empty = helper.make_graph([], "tmseg", [], [])
        self.model = helper.make_model(empty, opset_imports=opsets, ir_version=9)

    def input(self, name: str, *shape: int | str) -> str:
        from onnx import TensorProto, helper

        self.model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """An array among the inputs becomes a constant."""
        from onnx import helper, numpy_helper

        graph = self.model.graph
        result = f"{operator}{len(graph.node)}"
        names = [x if isinstance(x, str) else f"{result}.{i}" for i, x in enumerate(inputs)]
        for name, value in zip(names, inputs):
            if not isinstance(value, str):
                graph.initializer.append(numpy_helper.from_array(value, name))
        graph.node.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def largest(self, values: str, count: str) -> str:
        """The places of the largest values, which are TopK's second output."""
        places = f"{self.node('TopK', values, count)}.places"
        self.model.graph.node[-1].output.append(places)
        return places

    def finish(self, *outputs: str) -> bytes:
        from onnx import helper

        self.model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return self.model.SerializeToString()


def processor_features() -> list[str]:
    """The instruction sets that this processor has, by NumPy's names."""
    from numpy._core._multiarray_umath import __cpu_features__

    return [name for name, present in __cpu_features__.items() if present]


@cache
def runtime_identity() -> str:
    """What a graph's rounding depends on. Unlike machines can share a home folder."""
    import onnxruntime

    return f"{onnxruntime.__version__} {processor_features()}"


def open_session(graph: bytes, threads: int = 1, provider: str = "CPUExecutionProvider") -> Any:
    """Several threads may run one session at once."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # A plan of memory would be kept for every shape of image.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if signed_bytes_saturate():
        # Unsigned weights give the exact products, at half the speed.
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(graph, options, [provider], enable_fallback=False)


@cache
def signed_bytes_saturate() -> bool:
    """Whether this processor clips products with signed bytes, as x86 does without VNNI.

    One product is tried, since no library names every instruction set that ONNX Runtime uses.
    """
    import onnxruntime

    def build() -> Entry:
        graph, largest = Graph(), np.full((64, 64), 127, np.int8)
        given, step = graph.input("ones", 64, 64), np.ones(64, np.float32)
        product = graph.node("DynamicQuantizeMatMul", given, largest, step, domain="com.microsoft")
        return {}, graph.finish(product)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    probe = cached_graph([], "saturation", build)[1]
    session = onnxruntime.InferenceSession(probe, options, ["CPUExecutionProvider"])
    return not np.allclose(session.run(None, {"ones": np.ones((64, 64), np.float32)}), 64 * 127)
