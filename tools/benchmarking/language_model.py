"""SmolLM2-135M with seeded weights, as ONNX Runtime's own model builder spells it for WebGPU.

That form has one matmul for Q, K and V, fused norms, and GroupQueryAttention with a cache of fixed size. It
is the one on which ONNX Runtime is fastest, and the only one whose decoding it can capture.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from oracle import Oracle

LAYERS = 30
WIDTH = 576
FEED_FORWARD_WIDTH = 1536
VOCABULARY = 49152
HEADS = 9
KV_HEADS = 3
HEAD_SIZE = 64
MAX_TOKENS = 8192
# The weights that share a scale, in the 4-bit model.
BLOCK = 32
WEIGHT_STD = 0.05
PAST = [f"past_key_values.{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
PRESENT = [name.replace("past_key_values", "present") for name in PAST]
CONTRIB = {"GroupQueryAttention", "MatMulNBits", "SkipSimplifiedLayerNormalization"}


@dataclass(frozen=True)
class LanguageModel:
    folder: Path
    four_bit: bool

    @property
    def name(self) -> str:
        return "smollm2_q4" if self.four_bit else "smollm2_f16"

    @property
    def model(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def reference(self) -> Path:
        """The same weights with f32 arithmetic."""
        return self.folder / f"{self.name}_reference.onnx"

    def prepare(self) -> None:
        if not self.reference.exists():
            onnx.save(Builder(np.float16, self.four_bit).model(), self.model)
            onnx.save(Builder(np.float32, self.four_bit).model(), self.reference)

    def shortfalls(self, prompt: list[int], continuations: list[list[int]]) -> list[float]:
        """How far the worst token of each falls short of the best that the reference finds in its place.

        Rounding decides near ties, after which two texts differ. So each is judged by its own earlier tokens,
        in standard deviations of the logits. A random token falls short by about four.
        """
        reference = Oracle(self.reference, threads=8)
        found = []
        empty = dict.fromkeys(PAST, np.zeros((1, KV_HEADS, 0, HEAD_SIZE), np.float32))
        for tokens in continuations:
            ids = np.array([prompt + tokens[:-1]], np.int64)
            outputs = reference.run({"input_ids": ids, "attention_mask": np.ones_like(ids), **empty})
            logits = outputs["logits"][0, -len(tokens) :]
            picked = logits[np.arange(len(tokens)), tokens]
            found.append(float(((logits.max(-1) - picked) / logits.std(-1)).max()))
        return found


class Builder:
    def __init__(self, dtype: type[np.floating[Any]], four_bit: bool) -> None:
        self.dtype = dtype
        self.four_bit = four_bit
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def model(self) -> onnx.ModelProto:
        angles = np.outer(np.arange(MAX_TOKENS), 1e5 ** (-np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE))
        shared = [*self.lengths(), self.floats(np.cos(angles)), self.floats(np.sin(angles))]
        residual = self.node("Gather", [self.normal(VOCABULARY, WIDTH), "input_ids"])
        x = self.node("SimplifiedLayerNormalization", [residual, self.gain()], axis=-1, epsilon=1e-5)
        for layer in range(LAYERS):
            x, residual = self.add_and_norm(residual, self.attention(x, layer, shared))
            x, residual = self.add_and_norm(residual, self.feed_forward(x))
        self.matmul(x, WIDTH, VOCABULARY)
        self.nodes[-1].output[0] = "logits"

        element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        port = helper.make_tensor_value_info
        inputs = [port("input_ids", onnx.TensorProto.INT64, [1, "new"])]
        inputs += [port("attention_mask", onnx.TensorProto.INT64, [1, "total"])]
        inputs += [port(name, element, [1, KV_HEADS, "past", HEAD_SIZE]) for name in PAST]
        outputs = [port("logits", element, [1, "new", VOCABULARY])]
        outputs += [port(name, element, [1, KV_HEADS, "total", HEAD_SIZE]) for name in PRESENT]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "smollm2", inputs, outputs, self.weights)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def lengths(self) -> list[str]:
        """The position of the last token, and the number of tokens."""
        mask = self.node("Cast", ["attention_mask"], to=onnx.TensorProto.INT32)
        total = self.node("ReduceSum", [mask, self.constant(np.array([1], np.int64))], keepdims=0)
        last = self.node("Sub", [total, self.constant(np.array([1], np.int32))])
        return [last, self.node("ReduceMax", [total], keepdims=0)]

    def attention(self, x: str, layer: int, shared: list[str]) -> str:
        packed_qkv = self.matmul(x, WIDTH, (HEADS + 2 * KV_HEADS) * HEAD_SIZE)
        key_and_value = slice(2 * layer, 2 * layer + 2)
        inputs = [packed_qkv, "", "", *PAST[key_and_value], *shared]
        heads = self.node("GroupQueryAttention", inputs, num_heads=HEADS, kv_num_heads=KV_HEADS, do_rotary=1)
        self.nodes[-1].output.extend(PRESENT[key_and_value])
        return self.matmul(heads, WIDTH, WIDTH)

    def feed_forward(self, x: str) -> str:
        gate = self.matmul(x, WIDTH, FEED_FORWARD_WIDTH)
        up = self.matmul(x, WIDTH, FEED_FORWARD_WIDTH)
        silu = self.node("Mul", [gate, self.node("Sigmoid", [gate])])
        return self.matmul(self.node("Mul", [silu, up]), FEED_FORWARD_WIDTH, WIDTH)

    def add_and_norm(self, residual: str, x: str) -> tuple[str, str]:
        normalised = self.node("SkipSimplifiedLayerNormalization", [residual, x, self.gain()], epsilon=1e-5)
        self.nodes[-1].output.extend(["", "", f"{normalised}_sum"])
        return normalised, f"{normalised}_sum"

    def matmul(self, x: str, k: int, n: int) -> str:
        if not self.four_bit:
            return self.node("MatMul", [x, self.normal(k, n)])
        levels = self.constant(self.random.integers(0, 256, (n, k // BLOCK, BLOCK // 2), np.uint8))
        # The levels lie half a step below their zero on average, which scales of both signs cancel.
        scales = self.floats(self.random.standard_normal((n, k // BLOCK)) * WEIGHT_STD / 4.6)
        return self.node("MatMulNBits", [x, levels, scales], K=k, N=n, bits=4, block_size=BLOCK)

    def node(self, operator: str, inputs: list[str], **attributes: float) -> str:
        name = f"{operator}_{len(self.nodes)}"
        domain = "com.microsoft" if operator in CONTRIB else ""
        self.nodes.append(helper.make_node(operator, inputs, [name], name, None, domain, None, **attributes))
        return name

    def gain(self) -> str:
        return self.floats(self.random.uniform(0.5, 1.5, WIDTH))

    def normal(self, *shape: int) -> str:
        return self.floats(WEIGHT_STD * self.random.standard_normal(shape, np.float32))

    def floats(self, values: NDArray[Any]) -> str:
        return self.constant(values.astype(np.float16).astype(self.dtype))

    def constant(self, values: NDArray[Any]) -> str:
        self.weights.append(numpy_helper.from_array(values, f"weight_{len(self.weights)}"))
        return self.weights[-1].name
