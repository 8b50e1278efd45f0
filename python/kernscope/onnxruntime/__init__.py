"""ONNX Runtime's Python API, on Kernscope. `docs/python.md` says where the two differ.

import kernscope.onnxruntime as ort

session = ort.InferenceSession("model.onnx")
outputs = session.run(None, {"x": x})
"""

from .. import _native
from .._errors import UnsupportedError
from . import capi
from ._binding import IOBinding
from ._description import ModelMetadata, NodeArg
from ._installation import install
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._providers import get_all_providers, get_available_providers
from ._session import InferenceSession
from ._values import OrtValue, copy_tensors

# Programs choose their code by this, so it is the release of ONNX Runtime whose API is followed.
__version__ = "1.32.0"

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "copy_tensors",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]


def get_device() -> str:
    """Always `CPU`. Programs take `GPU` to mean that they can pass CUDA's pointers."""
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Kernscope {_native.VERSION}, with the API of ONNX Runtime {__version__}"


def set_seed(seed: int) -> None:
    raise UnsupportedError("set_seed would change the results; give each random node a 'seed' attribute")


def set_default_logger_severity(severity: int) -> None:
    """Does nothing. Kernscope's messages go to Python's logger `kernscope`."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Does nothing. Kernscope's messages go to Python's logger `kernscope`."""


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Does nothing, as it only tunes ONNX Runtime."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Does nothing. Kernscope needs no libraries but the GPU's driver."""


def enable_telemetry_events() -> None:
    """Does nothing. Kernscope has no telemetry."""


def disable_telemetry_events() -> None:
    """Does nothing. Kernscope has no telemetry."""
