"""A test of one node, and the way to write it in the ONNX test layout."""

import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from oracle import Arrays, Oracle, expected_outputs

Array = NDArray[Any]
# Values are drawn as the case is written, from a seed of its own, so a new case changes no other.
Draw = Callable[[np.random.Generator], Array]
Input = Draw | Array | None

MICROSOFT = "com.microsoft"
IR_VERSION = 11
# A sum of terms of about 1 can cancel to nothing, and then only the rounding of the terms is left.
ABSOLUTE_TOLERANCE = {np.dtype(np.float32): 1e-5, np.dtype(np.float16): 2e-3}


@dataclass(frozen=True)
class Case:
    operator: str
    variant: str
    inputs: Sequence[Input]
    attributes: dict[str, Any] = field(default_factory=dict)
    # Whether the node names each of its outputs.
    outputs: Sequence[bool] = (True,)
    domain: str = MICROSOFT
    opset: int = 21
    # The inputs that are stored in the model. All others are given at run time.
    weights: Sequence[int] = ()
    # The outputs that are declared as `f32`, since ONNX Runtime cannot infer their type.
    declared: Sequence[int] = ()
    # Gives the outputs from the inputs, for a form that ONNX Runtime's CPU provider refuses or gets wrong.
    reference: Callable[..., Sequence[Array]] | None = None

    @property
    def name(self) -> str:
        operator = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.operator).lower()
        return f"test_{'ms' if self.domain else 'onnx'}_{operator}_{self.variant}"


Cases = Iterator[Case]


def floats(*shape: int, low: float = -1, high: float = 1, dtype: DTypeLike = np.float32) -> Draw:
    return lambda random: random.uniform(low, high, shape).astype(dtype)


def halves(*shape: int) -> Draw:
    return floats(*shape, dtype=np.float16)


def scales(*shape: int, dtype: DTypeLike = np.float32) -> Draw:
    return floats(*shape, low=0.004, high=0.012, dtype=dtype)


def integers(low: int, high: int, dtype: DTypeLike, *shape: int) -> Draw:
    return lambda random: random.integers(low, high, shape).astype(dtype)


def u8s(*shape: int) -> Draw:
    return integers(0, 256, np.uint8, *shape)


def i8s(*shape: int) -> Draw:
    """Seven bits, since on some processors ONNX Runtime's products of u8 and i8 saturate with eight."""
    return integers(-64, 64, np.int8, *shape)


def i32(values: object) -> Array:
    return np.array(values, np.int32)


def stored(inputs: Sequence[Input], first: int) -> list[int]:
    """The indices of the inputs that are given, from `first` on."""
    return [index for index, x in enumerate(inputs) if index >= first and x is not None]


def by_oracle(
    operator: str, inputs: Sequence[Array | None], outputs: int = 1, **attributes: object
) -> list[Array]:
    """ONNX Runtime's outputs for one node, from which a reference can make those of a form that it lacks."""
    given = {
        f"x{index}": np.ascontiguousarray(x) if x.ndim else x
        for index, x in enumerate(inputs)
        if x is not None
    }
    model = one_node_model(Case(operator, "part", inputs, attributes, [True] * outputs), given, {})
    return list(Oracle(model.SerializeToString()).run(given).values())


def write(case: Case, parent: Path) -> None:
    random = np.random.default_rng(zlib.crc32(case.name.encode()))
    given = {f"x{index}": x for index, x in enumerate(case.inputs) if x is not None}
    inputs = {name: x(random) if callable(x) else x for name, x in given.items()}
    arguments = [inputs.get(f"x{index}") for index in range(len(case.inputs))]
    weights = {f"x{index}": inputs.pop(f"x{index}") for index in case.weights}
    model = one_node_model(case, inputs, weights)

    folder = parent / case.name
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    if case.reference is None:
        outputs = expected_outputs(folder / "model.onnx", inputs)
    else:
        names = [port.name for port in model.graph.output]
        outputs = dict(zip(names, case.reference(*arguments), strict=True))
    for kind, arrays in (("input", inputs), ("output", outputs)):
        for index, (name, array) in enumerate(arrays.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), data / f"{kind}_{index}.pb")
    absolute = max(ABSOLUTE_TOLERANCE.get(array.dtype, 0) for array in outputs.values())
    (folder / "data.json").write_text(json.dumps({"rtol": 1e-3, "atol": absolute}))


def one_node_model(case: Case, inputs: Arrays, weights: Arrays) -> onnx.ModelProto:
    input_names = ["" if x is None else f"x{index}" for index, x in enumerate(case.inputs)]
    output_names = [f"y{index}" if named else "" for index, named in enumerate(case.outputs)]
    node = helper.make_node(case.operator, input_names, output_names, domain=case.domain, **case.attributes)
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in inputs.items()
    ]
    results = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        if index in case.declared
        else helper.make_empty_tensor_value_info(name)
        for index, name in enumerate(output_names)
        if name
    ]
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid(MICROSOFT, 1)]
    graph = helper.make_graph([node], case.name, ports, results, initializers)
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
