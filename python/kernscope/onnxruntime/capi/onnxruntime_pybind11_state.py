"""ONNX Runtime's exceptions and classes, under the name of its extension module."""

from ... import _real_onnxruntime
from .._description import ModelMetadata, NodeArg
from .._exceptions import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)
from .._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from .._providers import get_all_providers, get_available_providers

__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "get_all_providers",
    "get_available_providers",
]


def __getattr__(name: str) -> object:
    """ONNX Runtime's quantisers need its own functions that pack weights, which run no model."""
    if not name.startswith("quantize_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_real_onnxruntime.load("quantising").capi._pybind_state, name)
