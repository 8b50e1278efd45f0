"""Makes `import onnxruntime` give this package."""

import importlib.util
import sys
import warnings

from .. import _real_onnxruntime
from .._device import Device
from .._options import Patterns, Precision, as_tuple
from . import _providers

_PACKAGE = "kernscope.onnxruntime"
# The modules of ONNX Runtime that programs import by name, and those of this package that stand for them.
_STAND_INS = {
    "onnxruntime": _PACKAGE,
    "onnxruntime.capi": f"{_PACKAGE}.capi",
    "onnxruntime.capi._pybind_state": f"{_PACKAGE}.capi.onnxruntime_pybind11_state",
    "onnxruntime.capi.onnxruntime_pybind11_state": f"{_PACKAGE}.capi.onnxruntime_pybind11_state",
    "onnxruntime.capi.onnxruntime_inference_collection": _PACKAGE,
}


def install(
    device: Device | str | None = None,
    *,
    precision: Precision | None = None,
    keep_f32: Patterns = (),
    follow_links: bool = False,
) -> None:
    """Makes `import onnxruntime` give this module. Call it before importing what should use it.

    The arguments are those of `Model`, and hold for every session that is made from now on.
    """
    _providers.set_defaults(_providers.Settings(device, precision, as_tuple(keep_f32), follow_links))
    package = sys.modules[_PACKAGE]
    imported = sys.modules.get("onnxruntime")
    if imported is package:
        return
    if imported is not None:
        warnings.warn(
            "onnxruntime was imported before install(); modules that did so keep using it", stacklevel=2
        )

    # ONNX Runtime's tools, such as `onnxruntime.quantization`, are plain Python that works on any session.
    real = importlib.util.find_spec("onnxruntime")
    if real is not None:
        package.__path__.extend(real.submodule_search_locations or [])
    _real_onnxruntime.replace_with({name: sys.modules[ours] for name, ours in _STAND_INS.items()})
