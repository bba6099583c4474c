"""Patch tokens of a frozen DINOv2 network, run on ONNX Runtime."""

from tmseg.features.backbones.dinov2.hub import (
    DEFAULT_REVISION,
    DEFAULT_WEIGHTS,
    UnreachableWeightsError,
)
from tmseg.features.backbones.dinov2.network import Network

__all__ = ["DEFAULT_REVISION", "DEFAULT_WEIGHTS", "Network", "UnreachableWeightsError"]
