"""Llama models with seeded weights, as ONNX Runtime's own model builder spells them for WebGPU.

That form has one matmul for Q, K and V, fused norms, and GroupQueryAttention with a cache of fixed size. It
is the one on which ONNX Runtime is fastest, and the only one whose decoding it can capture.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from benchmarking import language_weights as weights
from benchmarking.language_weights import BLOCK, NORM_EPSILON, Sizes

CONTRIB = {"GroupQueryAttention", "MatMulNBits", "SkipSimplifiedLayerNormalization"}
# Each tensor of the external data starts a page, so that it can be mapped.
ALIGNMENT = 4096


@dataclass(frozen=True)
class LanguageModel:
    folder: Path
    sizes: Sizes
    four_bit: bool
    # Whether the file computes the logits of the last token alone, as llama.cpp does.
    last_logits_only: bool

    @property
    def name(self) -> str:
        return f"{self.sizes.name}_{'q4' if self.four_bit else 'f16'}"

    @property
    def weight_type(self) -> str:
        return "4 bits" if self.four_bit else "f16"

    @property
    def model(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def external_data(self) -> Path:
        return self.folder / f"{self.name}.onnx.data"

    def cache(self, prefix: str) -> list[str]:
        """The names of the cache's tensors, among the inputs or the outputs."""
        layers = range(self.sizes.layers)
        return [f"{prefix}.{layer}.{part}" for layer in layers for part in ("key", "value")]

    def prepare(self) -> None:
        if self.model.exists():
            return
        with self.external_data.open("wb") as data:
            model = self.builder(data).model()
        onnx.save(model, self.model)

    def builder(self, data: BinaryIO) -> "Builder":
        return Builder(self, data)


def smollm2_in(folder: Path) -> list[LanguageModel]:
    return [
        LanguageModel(folder, weights.SMOLLM2, four_bit, last_logits_only=False) for four_bit in (False, True)
    ]


def llamas_in(folder: Path) -> list[LanguageModel]:
    rows = [(weights.LLAMA_1B, False), (weights.LLAMA_1B, True), (weights.LLAMA_8B, True)]
    return [LanguageModel(folder, sizes, four_bit, last_logits_only=True) for sizes, four_bit in rows]


class Builder:
    """Writes each weight to `data` as it is made, so that only one is in memory."""

    def __init__(self, spec: LanguageModel, data: BinaryIO) -> None:
        self.spec = spec
        self.sizes = spec.sizes
        self.data = data
        self.past = spec.cache("past_key_values")
        self.present = spec.cache("present")
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def model(self) -> onnx.ModelProto:
        sizes = self.sizes
        angles = sizes.rotary_angles()
        cosines = self.weight("cosines", np.cos(angles).astype(np.float16))
        sines = self.weight("sines", np.sin(angles).astype(np.float16))
        shared = self.shared_by_layers(cosines, sines)
        residual = self.node("Gather", [self.weight("embeddings", weights.embeddings(sizes)), "input_ids"])
        first_gain = self.gain("first_norm")
        x = self.node("SimplifiedLayerNormalization", [residual, first_gain], axis=-1, epsilon=NORM_EPSILON)
        for layer in range(sizes.layers):
            x, residual = self.add_and_norm(
                f"{layer}.middle_norm", residual, self.attention(x, layer, shared)
            )
            x, residual = self.add_and_norm(f"{layer}.last_norm", residual, self.feed_forward(x, layer))
        if self.spec.last_logits_only:
            start, end, axis = (self.constant(np.array([value])) for value in (-1, weights.MAX_TOKENS, 1))
            x = self.node("Slice", [x, start, end, axis])
        self.matmul("head", x, sizes.width, sizes.vocabulary)
        self.nodes[-1].output[0] = "logits"

        graph = helper.make_graph(
            self.nodes, self.spec.name, self.inputs(), self.outputs(), self.initializers
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def inputs(self) -> list[onnx.ValueInfoProto]:
        ids = helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, ["batch", "new"])
        mask = helper.make_tensor_value_info("attention_mask", onnx.TensorProto.INT64, ["batch", "total"])
        return [ids, mask, *(self.cache_port(name, "past") for name in self.past)]

    def outputs(self) -> list[onnx.ValueInfoProto]:
        rows = 1 if self.spec.last_logits_only else "new"
        logits = helper.make_tensor_value_info(
            "logits", onnx.TensorProto.FLOAT16, ["batch", rows, self.sizes.vocabulary]
        )
        return [logits, *(self.cache_port(name, "total") for name in self.present)]

    def cache_port(self, name: str, length: str) -> onnx.ValueInfoProto:
        shape: list[int | str] = ["batch", self.sizes.kv_heads, length, self.sizes.head_size]
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, shape)

    def shared_by_layers(self, cosines: str, sines: str) -> list[str]:
        """The position of each last token, the greatest number of tokens, and the tables."""
        mask = self.node("Cast", ["attention_mask"], to=onnx.TensorProto.INT32)
        total = self.node("ReduceSum", [mask, self.constant(np.array([1], np.int64))], keepdims=0)
        last = self.node("Sub", [total, self.constant(np.array([1], np.int32))])
        return [last, self.node("ReduceMax", [total], keepdims=0), cosines, sines]

    def attention(self, x: str, layer: int, shared: list[str]) -> str:
        sizes = self.sizes
        packed_qkv = self.matmul(f"{layer}.qkv", x, sizes.width, sizes.width + 2 * sizes.kv_width)
        key_and_value = slice(2 * layer, 2 * layer + 2)
        heads = self.attend(packed_qkv, self.past[key_and_value], self.present[key_and_value], shared)
        return self.matmul(f"{layer}.output", heads, sizes.width, sizes.width)

    def attend(self, packed_qkv: str, past: list[str], present: list[str], shared: list[str]) -> str:
        sizes = self.sizes
        inputs = [packed_qkv, "", "", *past, *shared]
        heads = self.node(
            "GroupQueryAttention", inputs, num_heads=sizes.heads, kv_num_heads=sizes.kv_heads, do_rotary=1
        )
        self.nodes[-1].output.extend(present)
        return heads

    def feed_forward(self, x: str, layer: int) -> str:
        width = self.sizes.width
        inner_width = self.sizes.feed_forward_width
        gate = self.matmul(f"{layer}.gate", x, width, inner_width)
        up = self.matmul(f"{layer}.up", x, width, inner_width)
        silu = self.node("Mul", [gate, self.node("Sigmoid", [gate])])
        return self.matmul(f"{layer}.down", self.node("Mul", [silu, up]), inner_width, width)

    def add_and_norm(self, name: str, residual: str, x: str) -> tuple[str, str]:
        inputs = [residual, x, self.gain(name)]
        normalised = self.node("SkipSimplifiedLayerNormalization", inputs, epsilon=NORM_EPSILON)
        self.nodes[-1].output.extend(["", "", f"{normalised}_sum"])
        return normalised, f"{normalised}_sum"

    def matmul(self, name: str, x: str, k: int, n: int) -> str:
        if not self.spec.four_bit:
            return self.node("MatMul", [x, self.weight(name, weights.matrix(name, k, n))])
        blocks = (n, k // BLOCK)
        levels = self.weight(name, weights.levels(name, blocks))
        scales = self.weight(f"{name}.scales", weights.scales(name, k, blocks))
        return self.node("MatMulNBits", [x, levels, scales], K=k, N=n, bits=4, block_size=BLOCK)

    def node(self, operator: str, inputs: list[str], **attributes: float | list[int]) -> str:
        name = f"{operator}_{len(self.nodes)}"
        domain = "com.microsoft" if operator in CONTRIB else ""
        self.nodes.append(helper.make_node(operator, inputs, [name], name, None, domain, None, **attributes))
        return name

    def gain(self, name: str) -> str:
        return self.weight(name, weights.gain(name, self.sizes.width))

    def weight(self, name: str, values: NDArray[Any]) -> str:
        self.data.write(bytes(-self.data.tell() % ALIGNMENT))
        place = {
            "location": self.spec.external_data.name,
            "offset": self.data.tell(),
            "length": values.nbytes,
        }
        self.data.write(values.data)
        tensor = onnx.TensorProto(
            name=name,
            dims=values.shape,
            data_type=helper.np_dtype_to_tensor_dtype(values.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.initializers.append(tensor)
        return name

    def constant(self, values: NDArray[Any]) -> str:
        self.initializers.append(numpy_helper.from_array(values, f"constant_{len(self.initializers)}"))
        return self.initializers[-1].name
