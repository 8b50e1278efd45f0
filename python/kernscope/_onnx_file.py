"""A model's graph as the package onnx gives it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import _extras
from ._model import Model

if TYPE_CHECKING:
    import onnx


def read(model: Model, *, extra: str, purpose: str) -> "onnx.ModelProto":
    """External data is left in its files."""
    _extras.require("onnx", extra=extra, purpose=purpose)
    import onnx

    contents = model.path.read_bytes() if model.path else model.contents
    return onnx.load_model_from_string(contents or b"")


def graphs_in(graph: "onnx.GraphProto") -> Iterator["onnx.GraphProto"]:
    """The graph itself, and its branches and loops' bodies at any depth."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)
