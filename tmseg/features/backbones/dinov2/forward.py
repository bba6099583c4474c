"""One pass of the network over one tile."""

import threading
from functools import cache
from typing import Any

import cv2
import numpy as np

from tmseg.core.errors import TmsegError
from tmseg.features.backbones.cache import cached_embedding
from tmseg.features.backbones.dinov2.compiled import Compiled
from tmseg.features.backbones.dinov2.thinning import thinning_inputs
from tmseg.features.backbones.onnx_graph import open_session, runtime_identity
from tmseg.features.backbones.protocol import LAYERS

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "mps": "CoreMLExecutionProvider",
}
_opening = threading.Lock()


def check_device(device: str) -> None:
    import onnxruntime

    if PROVIDERS[device] not in onnxruntime.get_available_providers():
        advice = "install onnxruntime-gpu in place of onnxruntime, or " if device == "cuda" else ""
        raise TmsegError(
            f"--device {device}: this ONNX Runtime has no {PROVIDERS[device]}; "
            f"{advice}use --device cpu"
        )


@cache
def _session(compiled: Compiled, device: str, threads: int) -> Any:
    check_device(device)
    failure = f"--device {device}: ONNX Runtime cannot start its {PROVIDERS[device]}"
    try:
        session = open_session(compiled.graph, threads, PROVIDERS[device])
    except Exception as error:  # Its errors share no other base class.
        raise TmsegError(f"{failure}: {' '.join(str(error).split())[:200]}") from error
    # It takes the CPU instead when a provider's libraries are missing.
    if PROVIDERS[device] not in session.get_providers():
        raise TmsegError(f"{failure}; check its drivers, or use --device cpu")
    return session


def forward(
    compiled: Compiled, device: str, threads: int, pixels: np.ndarray, rows: int, columns: int
) -> np.ndarray:
    """The (rows, columns, 4, width) float16 tokens of a grid laid over the pixels."""
    side = compiled.patch_side
    scaled = cv2.resize(pixels, (columns * side, rows * side), interpolation=cv2.INTER_CUBIC)
    patches = scaled.reshape(rows, side, columns, side * 3).swapaxes(1, 2)
    inputs = {
        "patches": patches.reshape(rows * columns, -1),
        "down": _bicubic(compiled.table_side, rows, compiled.antialias),
        "across": _bicubic(compiled.table_side, columns, compiled.antialias),
    }
    if compiled.thinned:
        inputs |= thinning_inputs(rows, columns)

    def run() -> np.ndarray:
        with _opening:
            session = _session(compiled, device, threads)
        layers = np.stack(session.run(None, inputs), axis=2)
        return layers.astype(np.float16).reshape(rows, columns, LAYERS, -1)

    identity = f"{compiled.graph_digest} {device} {runtime_identity()}"
    return cached_embedding(identity, inputs.values(), run)


def _bicubic(old: int, new: int, antialias: bool) -> np.ndarray:
    """The (new, old) matrix that resizes the table of positions as in the network's training."""
    if not antialias:
        return cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=cv2.INTER_CUBIC)
    centres = (np.arange(new) + 0.5) * old / new
    x = np.abs(np.arange(old) + 0.5 - centres[:, None]) / max(old / new, 1)
    # Keys' cubic with a = -0.5, widened when shrinking.
    near, far = (1.5 * x - 2.5) * x**2 + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2
    weights = np.select([x < 1, x < 2], [near, far])
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
