"""Exports a module with the exporter that notes each node's module and line of source."""

import shutil
import tempfile
import weakref
from pathlib import Path

import torch

from .. import _extras
from .._errors import UnsupportedError
from .._model import Source
from .calling import Call, CallArrays, evaluating

# An ONNX file holds under 2 GiB, of which this leaves some for the graph.
_MAX_INLINE_BYTES = 3 << 29


def export(module: torch.nn.Module, call: Call) -> tuple[Source, CallArrays]:
    """The model, and its inputs for this call."""
    _extras.require("onnxscript", extra="torch", purpose="exporting a torch module")
    name = type(module).__name__
    try:
        with evaluating(module):
            program = torch.onnx.export(module, call.args, kwargs=call.kwargs, dynamo=True, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        raise UnsupportedError(f"PyTorch cannot export {name}: {error.__cause__ or error}") from error
    assert program is not None
    return _stored(program, name), call.arrays([port.name for port in program.model.graph.inputs])


def _stored(program: torch.onnx.ONNXProgram, name: str) -> Source:
    """A model that is too large for one message goes to a folder, which lasts as long as the source."""
    weights = program.model.graph.initializers.values()
    if sum(weight.const_value.nbytes for weight in weights) <= _MAX_INLINE_BYTES:
        return Source(program.model_proto, name)
    folder = Path(tempfile.mkdtemp(prefix="kernscope-"))
    try:
        program.save(folder / f"{name}.onnx", external_data=True)
        source = Source(folder / f"{name}.onnx")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(source, shutil.rmtree, folder, ignore_errors=True)
    return source
