"""Cuts a model into stages, so that no rounding can spread.

Each node that rounds to codes passes on ONNX Runtime's result, which becomes an input of the model. What
the node was given and what it made become outputs. So every stage starts from the same values in both
runtimes.

A stage also ends where even a last bit may be magnified:
- before a sine, whose angle may be thousands of turns;
- before a recurrent layer, which feeds on its own result;
- after a Fourier transform, since a constant signal leaves only noise in most bins, and so in their phases.
"""

import copy
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from oracle import Arrays, Oracle

# A part of the name of each operator that rounds activations to codes.
QUANTISERS = ("QuantizeLinear", "DynamicQuantize", "QAttention", "QGemm", "QLinear")
SENSITIVE_TO_INPUT = ("Sin", "Cos", "RNN", "GRU", "LSTM")
FOURIER_TRANSFORMS = ("DFT", "STFT")


@dataclass
class Stages:
    model: onnx.ModelProto
    inputs: Arrays
    # The outputs that are codes. They are cast to floats, so that a bound applies to them.
    codes: list[str]
    # The inputs in which a last bit would be magnified. Both runtimes are given the same bits.
    exact_inputs: list[str]


def quantisers(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in model.graph.node if any(part in node.op_type for part in QUANTISERS)]


def sensitive_values(graph: onnx.GraphProto) -> list[str]:
    inputs = [node.input[0] for node in graph.node if node.op_type in SENSITIVE_TO_INPUT]
    spectra = [node.output[0] for node in graph.node if node.op_type in FOURIER_TRANSFORMS]
    return inputs + spectra


def values_that_follow(graph: onnx.GraphProto, inputs: Arrays) -> set[str]:
    """The names of the inputs and of all that their elements decide. A runtime may fold any other value."""
    names = set(inputs)
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and not names.isdisjoint(node.input):
            names.update(name for name in node.output if name)
    return names


def cut(whole: onnx.ModelProto, inputs: Arrays) -> Stages:
    model = copy.deepcopy(whole)
    graph = model.graph
    variables = values_that_follow(graph, inputs)
    float8 = {weight.name for weight in graph.initializer if weight.data_type == TensorProto.FLOAT8E4M3FN}

    shown: list[str] = []
    sensitive = [name for name in sensitive_values(graph) if name in variables]
    pinned = list(sensitive)
    for node in quantisers(model):
        if variables.isdisjoint(node.input):
            continue
        if node.op_type.endswith("QuantizeLinear"):
            shown.append(node.input[0])
        if float8.intersection(node.input):
            # ONNX Runtime cannot return such codes, so the floats that they stand for are passed on.
            pinned.extend(reader.output[0] for reader in graph.node if node.output[0] in reader.input)
        else:
            pinned.extend(name for name in node.output if name)
    shown = [name for name in shown if name not in inputs]
    ports = {*inputs, *(output.name for output in graph.output)}
    pinned = [name for name in dict.fromkeys(pinned) if name not in ports]

    output_count = len(graph.output)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in pinned)
    values = Oracle(model.SerializeToString()).run(inputs)
    del graph.output[output_count:]

    given = {name: f"{name}/given" for name in pinned}
    for node in graph.node:
        node.input[:] = [given.get(name, name) for name in node.input]
    codes = []
    for name in pinned:
        element_type = helper.np_dtype_to_tensor_dtype(values[name].dtype)
        graph.input.append(helper.make_tensor_value_info(given[name], element_type, values[name].shape))
        if np.issubdtype(values[name].dtype, np.integer):
            codes.append(f"{name}/as_floats")
            graph.node.append(helper.make_node("Cast", [name], codes[-1:], to=TensorProto.FLOAT))
        else:
            shown.append(name)
    new_outputs = [name for name in dict.fromkeys(shown + codes) if name not in ports]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in new_outputs)
    exact_inputs = [given[name] for name in sensitive if name in given]
    return Stages(model, inputs | {given[name]: values[name] for name in pinned}, codes, exact_inputs)
