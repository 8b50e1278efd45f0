"""Networks with seeded weights, in two types, and their right outputs."""

import itertools
import math
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

import minilm
import oracle
from oracle import Arrays

NETWORKS = {
    "minilm": "MiniLM",
    "bert": "BERT-base",
    "resnet50": "ResNet-50",
    "swin": "Swin-T",
    "image_decoder": "Stable Diffusion's image decoder",
    "whisper_encoder": "Whisper-small's encoder",
    "bert4096": "BERT-base on 4,096 tokens",
}
# These are measured in each type and at each batch size. The others have one row each, in f16.
MAIN_NETWORKS = ("minilm", "bert", "resnet50")
OTHER_BATCHES = {"swin": 8, "image_decoder": 1, "whisper_encoder": 1, "bert4096": 1}
# The shape of one sample, for the networks that take floats.
SAMPLE_SHAPES = {
    "resnet50": (3, 224, 224),
    "swin": (3, 224, 224),
    "image_decoder": (4, 64, 64),
    "whisper_encoder": (80, 3000),
}
TYPES = {"f32": np.float32, "f16": np.float16}
# Past these, a result is wrong and not just rounded.
MAX_ERRORS = {"f32": 1e-4, "f16": 1e-2}
BATCHES = (1, 32)
TOKENS = 128
# Shape inference needs the values of small constants only.
MAX_SHAPE_BYTES = 256


class Task(ABC):
    """A model's file, with inputs and the right output."""

    @property
    @abstractmethod
    def model(self) -> Path: ...

    @property
    @abstractmethod
    def inputs(self) -> Path: ...

    @property
    @abstractmethod
    def expected(self) -> Path:
        """The output of the f32 file on ONNX Runtime's CPU provider. It is written last."""

    @abstractmethod
    def named_sizes(self) -> dict[str, int]:
        """The size that the inputs give to each open axis."""

    def feed(self) -> Arrays:
        return dict(np.load(self.inputs))

    def expected_output(self) -> NDArray[Any]:
        (expected,) = np.load(self.expected).values()
        return np.asarray(expected)

    def error(self, outputs: Arrays) -> float:
        ((name, expected),) = np.load(self.expected).items()
        return relative_error(outputs[name], expected)


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The norm of the difference from the f32 result, as a share of that result's norm."""
    difference = actual.astype(np.float64).reshape(expected.shape) - expected
    return math.sqrt(np.square(difference).sum() / np.square(expected, dtype=np.float64).sum())


class NamedTask(Task):
    """A task whose files lie in one folder, under its name."""

    folder: Path

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def model(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def inputs(self) -> Path:
        return self.folder / f"{self.name}_inputs.npz"

    @property
    def expected(self) -> Path:
        return self.folder / f"{self.name}_expected.npz"


@dataclass(frozen=True)
class Workload(NamedTask):
    folder: Path
    network: str
    precision: str
    batch: int

    @property
    def name(self) -> str:
        return f"{self.network}_{self.precision}_{self.batch}"

    @property
    def cells(self) -> list[str]:
        return [NETWORKS[self.network], self.precision, str(self.batch)]

    @property
    def expected(self) -> Path:
        return self.folder / f"{self.network}_{self.batch}_expected.npz"

    @property
    def sizes(self) -> Path:
        return self.folder / f"{self.name}_sizes.npz"

    def named_sizes(self) -> dict[str, int]:
        return {"batch_size": self.batch, "sequence_length": TOKENS}


def all_in(folder: Path) -> list[Workload]:
    return [Workload(folder, *row) for row in itertools.product(MAIN_NETWORKS, TYPES, BATCHES)]


def in_f16(folder: Path) -> list[Workload]:
    rows = [*itertools.product(MAIN_NETWORKS, BATCHES), *OTHER_BATCHES.items()]
    return [Workload(folder, network, "f16", batch) for network, batch in rows]


def prepare(folder: Path, network: str, batch: int, minilm_graph: Path) -> None:
    """Writes the files for both types, unless they are there."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    single = Workload(folder, network, "f32", batch)
    half = Workload(folder, network, "f16", batch)
    if single.expected.exists():
        return
    inputs = seeded_inputs(network, batch)
    model = reseed(minilm_graph) if network == "minilm" else export(single, inputs)
    save(single, model, inputs)
    with warnings.catch_warnings(action="ignore"):
        save(half, convert_float_to_float16(model, keep_io_types=False), inputs)
    oracle.save(single.expected, oracle.Oracle(single.model, threads=4).run(inputs))


def seeded_inputs(network: str, batch: int) -> Arrays:
    if network in SAMPLE_SHAPES:
        return {"x": np.random.default_rng(0).standard_normal((batch, *SAMPLE_SHAPES[network]), np.float32)}
    length = 4096 if network == "bert4096" else TOKENS
    sentences = minilm.padded_batch(minilm.Shape(batch, length))
    return sentences if network == "minilm" else {"x": sentences["input_ids"]}


def reseed(graph: Path) -> onnx.ModelProto:
    """Replaces the matrices, so a file may have left them out."""
    model = onnx.load(graph)
    random = np.random.default_rng(0)
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) == 2:
            weight.raw_data = (0.02 * random.standard_normal(tuple(weight.dims), np.float32)).tobytes()
    return model


def export(workload: Workload, inputs: Arrays) -> onnx.ModelProto:
    # Only the processes that export spend the seconds that these imports take.
    import torch

    from benchmarking import architectures

    torch.set_num_threads(4)
    # ONNX Runtime runs the export of PyTorch's own attention several times slower.
    module = architectures.build(workload.network, "eager")
    x = torch.from_numpy(inputs["x"])
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (x,), workload.model, dynamo=False, opset_version=17, input_names=["x"])
    return onnx.load(workload.model)


def save(workload: Workload, model: onnx.ModelProto, inputs: Arrays) -> None:
    dtype = TYPES[workload.precision]
    inputs = {name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in inputs.items()}
    onnx.save(model, workload.model)
    oracle.save(workload.inputs, inputs)
    if workload.network in MAIN_NETWORKS:
        weights = sum(len(weight.raw_data) for weight in model.graph.initializer)
        np.savez(workload.sizes, weights=weights, live=largest_live_set(model, inputs))


def largest_live_set(model: onnx.ModelProto, inputs: Arrays) -> int:
    """The most bytes of inputs and results that are needed at once, if the nodes run in the file's order."""
    sizes = computed_sizes(model, inputs)
    nodes = model.graph.node
    last_read = {name: position for position, node in enumerate(nodes) for name in node.input}
    live = set(inputs)
    largest = 0
    for position, node in enumerate(nodes):
        if not live.isdisjoint(node.input):
            live.update(node.output)
        largest = max(largest, sum(sizes.get(name, 0) for name in live))
        live -= {name for name in node.input if last_read[name] == position}
    return largest


def computed_sizes(model: onnx.ModelProto, inputs: Arrays) -> dict[str, int]:
    """A size that cannot be inferred counts as zero, which only makes the bound on memory stricter."""
    # ONNX's own inference loses track of shapes that the graph computes.
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    graph = model.graph
    small = [weight for weight in graph.initializer if len(weight.raw_data) <= MAX_SHAPE_BYTES]
    declared = [(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for name, x in inputs.items()]
    declared += [(x.name, x.data_type, tuple(x.dims)) for x in graph.initializer if x not in small]
    ports = [helper.make_tensor_value_info(*port) for port in declared]
    results = [helper.make_empty_tensor_value_info(output.name) for output in graph.output]
    outline = helper.make_model(
        helper.make_graph(graph.node, "outline", ports, results, small), opset_imports=model.opset_import
    )
    inferred = SymbolicShapeInference.infer_shapes(outline, auto_merge=True).graph
    sizes = {}
    for value in [*inferred.input, *inferred.value_info]:
        tensor = value.type.tensor_type
        if tensor.elem_type:
            elements = math.prod(axis.dim_value for axis in tensor.shape.dim)
            sizes[value.name] = elements * helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
    return sizes
