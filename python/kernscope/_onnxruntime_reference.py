"""Gets the result of every node from ONNX Runtime, for `against="onnxruntime"`."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from . import _onnx_file, _real_onnxruntime
from ._branch_inlining import Inliner
from ._errors import UnsupportedError
from ._model import Model
from ._options import Array

if TYPE_CHECKING:
    import onnx

_PURPOSE = 'against="onnxruntime"'
_FATAL_ONLY = 4
# The types that both NumPy and Kernscope have.
_COMPARABLE_TYPE = re.compile(r"tensor\((bool|double|float|float16|u?int(8|16|32|64))\)")


def results(model: Model, inputs: Mapping[str, Array]) -> tuple[dict[str, Array], str]:
    """The tensors by their names in the model, and the name of the reference."""
    ort = _real_onnxruntime.load(_PURPOSE)
    proto = _onnx_file.read(model, extra="onnxruntime", purpose=_PURPOSE)
    _ask_for_exact_arithmetic(proto.graph)
    data_folder = _resolve_external_data(proto.graph, model.path.parent) if model.path else None
    run = partial(_run, ort, proto, data_folder, inputs)

    inliner = Inliner(proto.graph)
    while conditions := inliner.conditions():
        values = {**inputs, **run([name for name in conditions if name not in inputs])}
        inliner.inline({name: bool(values[name].item()) for name in conditions})

    names = [name for node in proto.graph.node if node.op_type != "Constant" for name in node.output if name]
    names += [output.name for output in proto.graph.output if output.name not in inputs]
    in_model = inliner.names_in_model()
    tensors = run([name for name in names if name in in_model])
    return {in_model[name]: tensor for name, tensor in tensors.items()}, f"ONNX Runtime {ort.__version__}"


def _run(
    ort: ModuleType,
    proto: "onnx.ModelProto",
    data_folder: str | None,
    inputs: Mapping[str, Array],
    names: list[str],
) -> dict[str, Array]:
    """Runs the graph as it is written, with no fusion, on the CPU's provider."""
    names = list(dict.fromkeys(names))
    declared = [output.name for output in proto.graph.output]
    for name in sorted(set(names) - set(declared)):
        proto.graph.output.add(name=name)
    contents = proto.SerializeToString()
    del proto.graph.output[len(declared) :]

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # A failure is raised, so it need not be logged as well.
    options.log_severity_level = _FATAL_ONLY
    if data_folder:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", data_folder)
    try:
        session = ort.InferenceSession(contents, options, providers=["CPUExecutionProvider"])
        comparable = {output.name for output in session.get_outputs() if _COMPARABLE_TYPE.match(output.type)}
        wanted = [name for name in names if name in comparable]
        values: list[Any] = session.run(wanted, dict(inputs)) if wanted else []
    # ONNX Runtime's exceptions have no other base in common.
    except Exception as error:
        raise UnsupportedError(
            f"ONNX Runtime cannot run the model, so it is no reference: {error}"
        ) from error
    return dict(zip(wanted, values, strict=True))


def _ask_for_exact_arithmetic(graph: "onnx.GraphProto") -> None:
    """`accuracy_level` lets a runtime round activations to int8, which a reference should not do."""
    for node in _all_nodes(graph):
        for attribute in node.attribute:
            if node.op_type == "MatMulNBits" and attribute.name == "accuracy_level":
                attribute.i = 0


def _resolve_external_data(graph: "onnx.GraphProto", model_folder: Path) -> str | None:
    """Points the tensors at their real files, and returns the folder that their locations then start from.

    Given a model as bytes, ONNX Runtime follows no link out of that folder, and the Hub's cache has only such
    links. Kernscope has already checked where they lead.
    """
    tensors = list(graph.initializer)
    for node in _all_nodes(graph):
        for attribute in node.attribute:
            tensors += [attribute.t, *attribute.g.initializer]
    locations = [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]
    if not locations:
        return None
    files = [(model_folder / location.value).resolve() for location in locations]
    folder: str = os.path.commonpath([file.parent for file in files])
    for location, file in zip(locations, files, strict=True):
        location.value = file.relative_to(folder).as_posix()
    return folder


def _all_nodes(graph: "onnx.GraphProto") -> "list[onnx.NodeProto]":
    return [node for inner in _onnx_file.graphs_in(graph) for node in inner.node]
