"""Reading and checking a DINOv2 checkpoint in the format of the transformers library."""

import hashlib
import json
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import safetensors

from tmseg.core.errors import DataError, some
from tmseg.features.backbones.dinov2.hub import Files

Tensors = dict[str, np.ndarray]
_MODEL_TYPES = ("dinov2", "dinov2_with_registers")
# Only training reads it, but it counts towards the digest.
_MASK_TOKEN = "embeddings.mask_token"


@dataclass(frozen=True)
class Config:
    """What config.json says. Its defaults are the format's own."""

    model_type: str
    num_register_tokens: int
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    mlp_ratio: float = 4
    image_size: int = 224
    patch_size: int = 14
    layer_norm_eps: float = 1e-6
    hidden_act: str = "gelu"
    qkv_bias: bool = True
    use_swiglu_ffn: bool = False

    @property
    def table_side(self) -> int:
        return self.image_size // self.patch_size


def read(weights: str, files: Files) -> tuple[Config, Tensors]:
    """The configuration and its float32 tensors. Any that is missing or damaged is refused."""
    try:
        config = _config(json.loads(files.config.read_bytes()))
        shapes = expected_shapes(config)
    except (ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise DataError(f"{files.config}: not a DINOv2 configuration: {error}") from error
    try:
        stored = safetensors.deserialize(files.tensors.read_bytes())
    except safetensors.SafetensorError as error:
        raise DataError(
            f"{files.tensors.resolve()}: damaged ({error}); delete it and fetch it again"
        ) from error
    tensors = {}
    while stored:
        name, entry = stored.pop()
        # A classifier's checkpoint keeps the network under its type's name.
        name = name.removeprefix(f"{config.model_type}.")
        if name in shapes or name == _MASK_TOKEN:
            tensors[name] = _floats(entry, f"{files.tensors}: {name}")
    if missing := [name for name in shapes if name not in tensors]:
        raise DataError(f"{weights}: the DINOv2 weights lack {some(missing, 2)}")
    for name, shape in shapes.items():
        if tensors[name].shape != shape:
            raise DataError(
                f"{weights}: {name} has the shape {tensors[name].shape}, "
                f"but config.json implies {shape}"
            )
    return config, tensors


def digest(tensors: Tensors) -> str:
    """A hash of the values alone, as the names change between releases of transformers."""
    parts = sorted(hashlib.sha256(tensor.data).digest() for tensor in tensors.values())
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def _config(stated: dict[str, Any]) -> Config:
    if stated.get("model_type") not in _MODEL_TYPES:
        raise ValueError(f"it is a '{stated.get('model_type')}' model")
    known = {field.name: stated[field.name] for field in fields(Config) if field.name in stated}
    registers = stated.get("num_register_tokens", 4) if stated["model_type"] != "dinov2" else 0
    known["num_register_tokens"] = registers
    config = Config(**known)
    if config.hidden_act != "gelu" and not config.use_swiglu_ffn:
        raise ValueError(f"its activation is '{config.hidden_act}'")
    if config.num_attention_heads < 1 or config.hidden_size % config.num_attention_heads:
        raise ValueError("its heads do not divide its width")
    if not (0 < config.num_hidden_layers <= 1000 and config.layer_norm_eps > 0):
        raise ValueError("its depth or its layer_norm_eps is out of range")
    return config


def _floats(entry: dict[str, Any], where: str) -> np.ndarray:
    if entry["dtype"] == "BF16":
        values = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif entry["dtype"] in ("F16", "F32", "F64"):
        values = np.frombuffer(entry["data"], f"<f{int(entry['dtype'][1:]) // 8}")
    else:
        raise DataError(f"{where} holds {entry['dtype']} values, not floats")
    if not np.isfinite(values).all():
        raise DataError(f"{where} is damaged: not all its values are finite")
    return values.astype(np.float32, copy=False).reshape(entry["shape"])


def expected_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    width, side = config.hidden_size, config.patch_size
    inner = int(width * config.mlp_ratio)
    products = {f"attention.attention.{part}": (width, width) for part in ("query", "key", "value")}
    unbiased = [] if config.qkv_bias else list(products)
    products["attention.output.dense"] = (width, width)
    if config.use_swiglu_ffn:
        inner = (int(inner * 2 / 3) + 7) // 8 * 8
        products |= {"mlp.weights_in": (2 * inner, width), "mlp.weights_out": (width, inner)}
    else:
        products |= {"mlp.fc1": (inner, width), "mlp.fc2": (width, inner)}
    block: dict[str, tuple[int, ...]] = {f"{name}.weight": s for name, s in products.items()}
    block |= {f"{name}.bias": s[:1] for name, s in products.items() if name not in unbiased}
    for vector in ("norm{}.weight", "norm{}.bias", "layer_scale{}.lambda1"):
        block |= {vector.format(half): (width,) for half in (1, 2)}
    shapes: dict[str, tuple[int, ...]] = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + config.table_side**2, width),
        "embeddings.patch_embeddings.projection.weight": (width, 3, side, side),
        "embeddings.patch_embeddings.projection.bias": (width,),
        "layernorm.weight": (width,),
        "layernorm.bias": (width,),
    }
    if config.num_register_tokens:
        shapes["embeddings.register_tokens"] = (1, config.num_register_tokens, width)
    for layer in range(config.num_hidden_layers):
        shapes |= {f"encoder.layer.{layer}.{name}": shape for name, shape in block.items()}
    return shapes
