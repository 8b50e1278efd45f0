"""A Llama model whose attention is spelled as optimum exports it, with the weights of the fused one.

It concatenates its cache, repeats the heads of its keys and values, and adds a mask to its scores.
"""

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper

from benchmarking.language_model import Builder, LanguageModel


@dataclass(frozen=True)
class ConcatenatingModel(LanguageModel):
    @property
    def name(self) -> str:
        return f"{super().name}_concatenating"

    def builder(self, data: BinaryIO) -> Builder:
        return ConcatenatingBuilder(self, data)


class ConcatenatingBuilder(Builder):
    def inputs(self) -> list[onnx.ValueInfoProto]:
        positions = helper.make_tensor_value_info("position_ids", TensorProto.INT64, ["batch", "new"])
        return [*super().inputs(), positions]

    def shared_by_layers(self, cosines: str, sines: str) -> list[str]:
        """The mask, and the cosines and sines of the new tokens."""
        past = self.size(self.past[0], 2)
        total = self.size("attention_mask", 1)
        zero, one = (self.constant(np.array(number)) for number in (0, 1))
        queries = self.node("Unsqueeze", [self.node("Range", [past, total, one]), self.integers(1)])
        is_earlier = self.node("LessOrEqual", [self.node("Range", [zero, total, one]), queries])
        is_token = self.node("Cast", ["attention_mask"], to=TensorProto.BOOL)
        visible = self.node("And", [is_earlier, self.node("Unsqueeze", [is_token, self.integers(1, 2)])])
        biases = [self.constant(np.array(bias, np.float16)) for bias in (0, np.finfo(np.float16).min)]

        shared = [self.node("Where", [visible, *biases])]
        for table in cosines, sines:
            half = self.node("Unsqueeze", [self.node("Gather", [table, "position_ids"]), self.integers(1)])
            shared.append(self.node("Concat", [half, half], axis=-1))
        return shared

    def attend(self, packed_qkv: str, past: list[str], present: list[str], shared: list[str]) -> str:
        sizes = self.sizes
        mask, cosines, sines = shared
        by_token = self.node("Reshape", [packed_qkv, self.integers(0, 0, -1, sizes.head_size)])
        heads = self.node("Transpose", [by_token], perm=[0, 2, 1, 3])
        values_start = sizes.heads + sizes.kv_heads
        queries = self.rotate(self.slice(heads, 1, 0, sizes.heads), cosines, sines)
        keys = self.rotate(self.slice(heads, 1, sizes.heads, values_start), cosines, sines)
        values = self.slice(heads, 1, values_start, values_start + sizes.kv_heads)
        for earlier, new, name in zip(past, [keys, values], present, strict=True):
            self.node("Concat", [earlier, new], axis=2)
            self.nodes[-1].output[0] = name

        keys, values = map(self.repeat_heads, present)
        products = self.node("MatMul", [queries, self.node("Transpose", [keys], perm=[0, 1, 3, 2])])
        scores = self.node("Mul", [products, self.constant(np.array(sizes.head_size**-0.5, np.float16))])
        weights = self.node("Softmax", [self.node("Add", [scores, mask])])
        by_token = self.node("Transpose", [self.node("MatMul", [weights, values])], perm=[0, 2, 1, 3])
        return self.node("Reshape", [by_token, self.integers(0, 0, -1)])

    def rotate(self, heads: str, cosines: str, sines: str) -> str:
        half = self.sizes.head_size // 2
        negated = self.node("Neg", [self.slice(heads, -1, half, 2 * half)])
        turned = self.node("Concat", [negated, self.slice(heads, -1, 0, half)], axis=-1)
        return self.node("Add", [self.node("Mul", [heads, cosines]), self.node("Mul", [turned, sines])])

    def repeat_heads(self, cache: str) -> str:
        sizes = self.sizes
        copies = self.integers(1, 1, sizes.heads // sizes.kv_heads, 1, 1)
        repeated = self.node("Expand", [self.node("Unsqueeze", [cache, self.integers(2)]), copies])
        return self.node("Reshape", [repeated, self.integers(0, sizes.heads, -1, sizes.head_size)])

    def size(self, tensor: str, axis: int) -> str:
        return self.node("Gather", [self.node("Shape", [tensor]), self.constant(np.array(axis))])

    def slice(self, tensor: str, axis: int, start: int, end: int) -> str:
        return self.node("Slice", [tensor, self.integers(start), self.integers(end), self.integers(axis)])

    def integers(self, *numbers: int) -> str:
        return self.constant(np.array(numbers, np.int64))
