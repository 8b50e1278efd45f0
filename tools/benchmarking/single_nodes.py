"""Models of one node on large tensors, and their right outputs."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import oracle
from benchmarking.workloads import TYPES, NamedTask
from oracle import Arrays

Shape = tuple[int, ...]

TOKENS = 4096
# In either type it is far larger than a GPU's cache.
IMAGES = (2, 128, 512, 512)
CHANNELS = IMAGES[1]


@dataclass(frozen=True)
class Operation:
    name: str
    title: str
    operator: str
    inputs: list[Shape]
    attributes: dict[str, Any] = field(default_factory=dict)
    # The operands that follow the inputs. One that is named "" is left out.
    constants: Arrays = field(default_factory=dict)
    outputs: tuple[str, ...] = ("y",)


def attention(heads: int, head_size: int, causal: bool) -> Operation:
    title = f"{heads} {'causal ' if causal else ''}heads of {head_size}"
    shape = (1, heads, TOKENS, head_size)
    return Operation(f"attention_{heads}x{head_size}", title, "Attention", [shape] * 3, {"is_causal": causal})


def attention_flops(operation: Operation) -> int:
    """The two matmuls' work on the keys that each query may see."""
    _, heads, tokens, head_size = operation.inputs[0]
    pairs = tokens * (tokens + 1) // 2 if operation.attributes["is_causal"] else tokens**2
    return 4 * heads * pairs * head_size


ATTENTION = [attention(12, 64, causal=False), attention(32, 128, causal=True)]
# It moves what a copy does. `Identity` would run no kernel.
NEGATION = Operation("negation", "Negation", "Neg", [IMAGES])
STREAMING = [
    Operation(
        "group_norm",
        "Group norm, in 32 groups",
        "GroupNormalization",
        [IMAGES, (CHANNELS,), (CHANNELS,)],
        {"num_groups": 32},
    ),
    Operation(
        "resize",
        "Resize, bilinear, to twice the size",
        "Resize",
        [(2, CHANNELS, 256, 256)],
        {"mode": "linear"},
        {"": np.empty(0), "scales": np.array([1, 1, 2, 2], np.float32)},
    ),
    Operation(
        "pad",
        "Pad by 1, reflecting",
        "Pad",
        [IMAGES],
        {"mode": "reflect"},
        {"pads": np.array([0, 0, 1, 1] * 2)},
    ),
    Operation(
        "top_k", "Top 5 of a million", "TopK", [(64, 1_000_000)], {}, {"k": np.array([5])}, ("y", "indices")
    ),
]


@dataclass(frozen=True)
class SingleNode(NamedTask):
    folder: Path
    operation: Operation
    precision: str

    @property
    def name(self) -> str:
        return f"{self.operation.name}_{self.precision}"

    @property
    def input_bytes(self) -> int:
        return sum(map(math.prod, self.operation.inputs)) * np.dtype(TYPES[self.precision]).itemsize

    def named_sizes(self) -> dict[str, int]:
        return {}

    def prepare(self) -> None:
        if self.expected.exists():
            return
        random = np.random.default_rng(0)
        inputs: Arrays = {}
        for index, shape in enumerate(self.operation.inputs):
            inputs[f"x{index}"] = random.standard_normal(shape, np.float32).astype(TYPES[self.precision])
        onnx.save(self.model_for(inputs), self.model)
        oracle.save(self.inputs, inputs)
        in_f32 = {name: x.astype(np.float32) for name, x in inputs.items()}
        reference = oracle.Oracle(self.model_for(in_f32).SerializeToString(), threads=4)
        oracle.save(self.expected, reference.run(in_f32))

    def model_for(self, inputs: Arrays) -> onnx.ModelProto:
        operation = self.operation
        element = helper.np_dtype_to_tensor_dtype(inputs["x0"].dtype)
        operands = [*inputs, *operation.constants]
        graph = helper.make_graph(
            [helper.make_node(operation.operator, operands, operation.outputs, **operation.attributes)],
            self.name,
            [helper.make_tensor_value_info(name, element, x.shape) for name, x in inputs.items()],
            [helper.make_tensor_value_info("y", element, None)],
            [numpy_helper.from_array(value, name) for name, value in operation.constants.items() if name],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11)


def attention_in(folder: Path) -> list[SingleNode]:
    return [SingleNode(folder, operation, "f16") for operation in ATTENTION]


def streaming_in(folder: Path) -> list[SingleNode]:
    return [SingleNode(folder, operation, precision) for operation in STREAMING for precision in TYPES]


def negation_in(folder: Path) -> SingleNode:
    return SingleNode(folder, NEGATION, "f32")
