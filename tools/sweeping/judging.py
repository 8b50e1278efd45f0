"""Records ONNX Runtime's outputs for a rewritten model, with the bounds that its own rounding calls for.

A file that computes in `f32` throughout is held to the zoo's bound, however coarse its weights. A file that
rounds its activations, to codes or to `f16`, has no single right result: a last bit decides which way a value
rounds, and later layers spread that. So its sensitivity is measured. ONNX Runtime runs it again with its
floats nudged, and an output may be off by a small multiple of what that did to it.

For codes of 8 bits that is some percent. So such a file is also judged in `stages`, where nothing spreads.
If the nudges give ONNX Runtime another output altogether, as in a quantised vocoder, only the stages tell
whether its values are right. A file in `f32` is judged in both of these ways only if it is ill-conditioned,
which is to say that a nudge of the last bit takes ONNX Runtime itself past the zoo's bound.
"""

import copy
import shutil
from collections.abc import Collection
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

import cases
from oracle import Arrays, Oracle
from sweeping.stages import quantisers
from zoo.reference import ANY_FINITE, F32_SHARE

Nudges = dict[np.dtype[np.generic], float]

# The relative size of a nudge. In `f16` it is the last place. In `f32` it is some hundred times that, so
# that in a few trials more values round the other way than any order of sums can cause.
NUDGES: Nudges = {np.dtype(np.float16): 2.0**-10, np.dtype(np.float32): 2.0**-14}
LAST_BIT: Nudges = {np.dtype(np.float32): 2.0**-23}
TRIALS = range(4)
# Where one output is chaotic, the others vary so much from trial to trial that four cannot tell which are.
FURTHER_TRIALS = range(4, 16)
MARGIN = 2.0
# An output that a nudge moves by more than this share of its greatest magnitude is chaotic. No other has
# a wider bound.
MAX_SHARE = 0.25
# A smaller constant may be an exponent or a factor of a size, where a nudge would change the meaning.
MIN_NUDGED_ELEMENTS = 8


class Reference:
    """ONNX Runtime's outputs for a model, and how far nudges have moved each."""

    def __init__(self, model: onnx.ModelProto, inputs: Arrays) -> None:
        self.model = model
        self.inputs = inputs
        self._exact_model = with_exact_products(model)
        self.outputs = Oracle(self._exact_model.SerializeToString()).run(inputs)
        self.spreads = dict.fromkeys(self.outputs, 0.0)

    def measure_spreads(
        self, nudges: Nudges, exact_inputs: Collection[str] = (), trials: range = TRIALS
    ) -> None:
        for seed in trials:
            for name, moved in run_nudged(self._exact_model, self.inputs, nudges, exact_inputs, seed).items():
                distance = peak(moved.astype(np.float64) - self.outputs[name])
                self.spreads[name] = max(self.spreads[name], distance)

    def moved_past(self, share: float) -> list[str]:
        """The outputs that a nudge moved by more than this share of their greatest magnitude."""
        return [name for name, output in self.outputs.items() if self.spreads[name] > share * peak(output)]

    def record(self, case: Path, codes: Collection[str] = (), chaotic: Collection[str] = ()) -> None:
        """An output that holds codes may be off by one. A chaotic one need only be finite, in its shape."""
        bounds = {}
        for name, output in self.outputs.items():
            rounding = 1.0 if name in codes else min(MARGIN * self.spreads[name], MAX_SHARE * peak(output))
            bounds[name] = ANY_FINITE if name in chaotic else F32_SHARE * peak(output) + rounding
        shutil.rmtree(case, ignore_errors=True)
        case.mkdir()
        onnx.save(self.model, case / "model.onnx")
        cases.write_data_set(case, 0, self.inputs, self.outputs)
        cases.write_tolerances(case, 0.0, bounds)


def peak(values: NDArray[np.generic]) -> float:
    magnitudes = np.abs(values.astype(np.float64))
    return float(magnitudes.max(where=np.isfinite(magnitudes), initial=0.0))


def with_exact_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """`accuracy_level` permits ONNX Runtime to round activations, but never asks for it."""
    exact = copy.deepcopy(model)
    for node in exact.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    return exact


def in_declared_types(model: onnx.ModelProto, inputs: Arrays) -> Arrays:
    """Converters change inputs to `f16` and `i32`, and drop those that nothing reads."""
    declared = {port.name: port.type.tensor_type.elem_type for port in model.graph.input}
    return {
        name: inputs[name].astype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
        for name, element_type in declared.items()
        if name in inputs
    }


def rounds_activations(model: onnx.ModelProto) -> bool:
    has_halves = any(weight.data_type == TensorProto.FLOAT16 for weight in model.graph.initializer)
    return has_halves or bool(quantisers(model))


def is_whole(values: NDArray[np.generic]) -> bool:
    return bool(np.all(np.mod(values.astype(np.float32), 1) == 0))


def run_nudged(
    model: onnx.ModelProto, inputs: Arrays, nudges: Nudges, exact_inputs: Collection[str], seed: int
) -> Arrays:
    random = np.random.default_rng(seed)

    def nudge(values: NDArray[np.generic]) -> NDArray[np.generic]:
        if values.dtype not in nudges:
            return values
        factors = 1 + nudges[values.dtype] * random.uniform(-1, 1, values.shape)
        return np.asarray(values.astype(np.float64) * factors).astype(values.dtype)

    nudged = copy.deepcopy(model)
    for weight in nudged.graph.initializer:
        is_float = weight.data_type in (TensorProto.FLOAT, TensorProto.FLOAT16)
        if is_float and (np.prod(weight.dims) >= MIN_NUDGED_ELEMENTS or weight.name.endswith("scale")):
            weight.CopyFrom(numpy_helper.from_array(nudge(numpy_helper.to_array(weight)), weight.name))
    nudged_inputs = dict(inputs)
    for name, values in inputs.items():
        # An input of whole numbers holds counts or a mask.
        if name not in exact_inputs and values.size >= MIN_NUDGED_ELEMENTS and not is_whole(values):
            nudged_inputs[name] = nudge(values)
    return Oracle(nudged.SerializeToString()).run(nudged_inputs)
