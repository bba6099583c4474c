"""DINOv2's forward pass as an ONNX graph."""

import numpy as np

from tmseg.features.backbones.dinov2.checkpoint import Config, Tensors
from tmseg.features.backbones.dinov2.thinning import Thinning
from tmseg.features.backbones.onnx_graph import Graph

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
_CONTRIB = "com.microsoft"
# GELU never falls below minus this.
_GELU_DIP = 0.17
# Thinning starts after this share of the blocks. Any earlier, it changes the tokens too much.
_BEFORE_THINNING = 5 / 12


def build(config: Config, tensors: Tensors, eight_bit: bool, thinned: bool) -> bytes:
    """The graph's inputs are `patches` (N, side * side * 3), and `down` and `across`, the matrices
    that resize the table of positions. Its outputs are the four layers, each (1, N, width).

    If `thinned`, it has the inputs of `Thinning` too.
    """
    builder = _Builder(config, tensors, eight_bit)
    blocks, state, thinning = config.num_hidden_layers, builder.embedding(), None
    states = [state]
    for layer in range(blocks):
        if thinned and layer == round(_BEFORE_THINNING * blocks):
            thinning = Thinning(builder, state, 1 + config.num_register_tokens)
            state = thinning.kept
        state = builder.block(state, f"encoder.layer.{layer}")
        states.append(thinning.restored(state) if thinning else state)
    depths = [blocks * quarter // 4 for quarter in (1, 2, 3, 4)]
    return builder.finish(*(builder.read_out(states[depth]) for depth in depths))


class _Builder(Graph):
    def __init__(self, config: Config, tensors: Tensors, eight_bit: bool) -> None:
        super().__init__()
        self.config, self.tensors, self.eight_bit = config, tensors, eight_bit

    def embedding(self) -> str:
        width, side = self.config.hidden_size, self.config.table_side
        weight, bias = self._affine("embeddings.patch_embeddings.projection")
        weight = weight.transpose(2, 3, 1, 0) / _IMAGENET_STD[:, None]
        bias = bias - np.einsum("yxcw,c->w", weight, _IMAGENET_MEAN)
        weight = weight.reshape(-1, width)
        patches = self.node("MatMul", self.input("patches", "tokens", len(weight)), weight)

        table = self.tensors["embeddings.position_embeddings"][0]
        grid = (table[1:] + bias).reshape(side, -1)
        positions = self.node("MatMul", self.input("down", "rows", side), grid)
        positions = self.node("Reshape", positions, np.array([-1, side, width], np.int64))
        positions = self.node("MatMul", self.input("across", "columns", side), positions)
        positions = self.node("Reshape", positions, np.array([1, -1, width], np.int64))

        leading = [self.tensors["embeddings.cls_token"] + table[0]]
        if self.config.num_register_tokens:
            leading.append(self.tensors["embeddings.register_tokens"])
        return self.node("Concat", *leading, self.node("Add", positions, patches), axis=1)

    def block(self, state: str, name: str) -> str:
        state = self.node("Add", state, self._attention(self._norm(state, f"{name}.norm1"), name))
        return self.node("Add", state, self._mlp(self._norm(state, f"{name}.norm2"), name))

    def read_out(self, state: str) -> str:
        """The patches' tokens, without the class token and the registers."""
        span = (1 + self.config.num_register_tokens, np.iinfo(np.int64).max, 1)
        patches = self.node("Slice", state, *(np.array([value], np.int64) for value in span))
        return self._norm(patches, "layernorm")

    def _attention(self, state: str, name: str) -> str:
        parts = [
            self._product(state, *self._affine(f"{name}.attention.attention.{part}"))
            for part in ("query", "key", "value")
        ]
        heads = self.config.num_attention_heads
        mixed = self.node("MultiHeadAttention", *parts, domain=_CONTRIB, num_heads=heads)
        last = self._scaled(f"{name}.attention.output.dense", f"{name}.layer_scale1")
        return self._product(mixed, *last)

    def _mlp(self, state: str, name: str) -> str:
        if self.config.use_swiglu_ffn:
            halves = zip(*(np.split(a, 2) for a in self._affine(f"{name}.mlp.weights_in")))
            gate, value = (self._product(state, *half) for half in halves)
            inner = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), value)
            weight, bias = self._scaled(f"{name}.mlp.weights_out", f"{name}.layer_scale2")
        else:
            inner = self._product(state, *self._affine(f"{name}.mlp.fc1"))
            inner = self.node("Gelu", inner, domain=_CONTRIB)
            weight, bias = self._scaled(f"{name}.mlp.fc2", f"{name}.layer_scale2")
        if not self.eight_bit:
            return self._product(inner, weight, bias)
        # A few tokens have huge values here. On one 8-bit scale they would round the other
        # tokens to zero, so each token is divided by its own peak first.
        sizes = self.node("Abs", inner) if self.config.use_swiglu_ffn else inner
        peak = self.node("ReduceMax", sizes, np.array([-1], np.int64))
        peak = self.node("Max", peak, np.array(_GELU_DIP, np.float32))
        product = self._product(self.node("Div", inner, peak), weight, np.zeros_like(bias))
        return self.node("Add", self.node("Mul", product, peak), bias)

    def _affine(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        weight = self.tensors[f"{name}.weight"]
        return weight, self.tensors.get(f"{name}.bias", np.zeros(len(weight), np.float32))

    def _norm(self, state: str, name: str) -> str:
        epsilon = float(self.config.layer_norm_eps)
        return self.node("LayerNormalization", state, *self._affine(name), epsilon=epsilon)

    def _scaled(self, product: str, layer_scale: str) -> tuple[np.ndarray, np.ndarray]:
        weight, bias = self._affine(product)
        scale = self.tensors[f"{layer_scale}.lambda1"]
        return weight * scale[:, None], bias * scale

    def _product(self, state: str, weight: np.ndarray, bias: np.ndarray) -> str:
        if not self.eight_bit:
            return self.node("Add", self.node("MatMul", state, weight.T), bias)
        step = np.maximum(np.abs(weight).max(axis=1), np.float32(1e-20)) / np.float32(127)
        levels, zero = np.rint(weight.T / step).astype(np.int8), np.array(0, np.int8)
        return self.node("DynamicQuantizeMatMul", state, levels, step, zero, bias, domain=_CONTRIB)
