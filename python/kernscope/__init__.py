"""Runs ONNX models on any GPU, and shows what happened inside. `docs/python.md` is the guide.

model = kernscope.Model("model.onnx")
outputs = model.run({"x": x})
print(kernscope.profile(model))
"""

from . import _native
from ._device import Adapter, Device, Memory, Peaks, adapters
from ._diagnosis import Diagnosis, Finding, Reproducer
from ._diff import Change, Diff
from ._errors import (
    DeviceError,
    FileError,
    InvalidError,
    KernscopeError,
    NoDeviceError,
    NotFiniteError,
    OutOfMemoryError,
    ShaderError,
    UnsupportedError,
)
from ._generation import Generation, GenerationSpeed, LanguageModel, Token
from ._kernels import CustomOp, Dispatch, KernelCall, TensorType, WgslKernel
from ._model import Metadata, Model, Port
from ._observing import Profile, Times
from ._options import Options
from ._prompts import GenerationOptions
from ._repair import Repair, RepairFigures
from ._report import Advice, Kernel, Report, WhatIfTrial
from ._shared_devices import shared_device
from ._summaries import Benchmark, Inspection
from ._tasks import bench, check, compare, diff, generate, inspect, profile, reduce, repair
from ._tensor import Tensor

__version__: str = _native.VERSION

__all__ = [
    "Adapter",
    "Advice",
    "Benchmark",
    "Change",
    "CustomOp",
    "Device",
    "DeviceError",
    "Diagnosis",
    "Diff",
    "Dispatch",
    "FileError",
    "Finding",
    "Generation",
    "GenerationOptions",
    "GenerationSpeed",
    "Inspection",
    "InvalidError",
    "Kernel",
    "KernelCall",
    "KernscopeError",
    "LanguageModel",
    "Memory",
    "Metadata",
    "Model",
    "NoDeviceError",
    "NotFiniteError",
    "Options",
    "OutOfMemoryError",
    "Peaks",
    "Port",
    "Profile",
    "Repair",
    "RepairFigures",
    "Report",
    "Reproducer",
    "ShaderError",
    "Tensor",
    "TensorType",
    "Times",
    "Token",
    "UnsupportedError",
    "WgslKernel",
    "WhatIfTrial",
    "adapters",
    "bench",
    "check",
    "compare",
    "diff",
    "generate",
    "inspect",
    "profile",
    "reduce",
    "repair",
    "shared_device",
]
