"""Reaches ONNX Runtime itself, even after `kernscope.onnxruntime.install` has taken its name."""

import sys
import threading
from types import ModuleType

from . import _extras

_NAME = "onnxruntime"

_lock = threading.Lock()
_is_replaced = False
# ONNX Runtime's modules, while others have their names.
_hidden: dict[str, ModuleType] = {}


def load(purpose: str) -> ModuleType:
    with _lock:
        if not _is_replaced:
            return _import(purpose)
        if _NAME not in _hidden:
            # Its modules import one another by their full names, so they need those for as long as they load.
            stand_ins = _remove_modules()
            try:
                _import(purpose)
            finally:
                _hidden.update(_remove_modules())
                sys.modules.update(stand_ins)
        return _hidden[_NAME]


def replace_with(stand_ins: dict[str, ModuleType]) -> None:
    global _is_replaced
    with _lock:
        _hidden.update(_remove_modules())
        sys.modules.update(stand_ins)
        _is_replaced = True


def _import(purpose: str) -> ModuleType:
    return _extras.require(_NAME, extra="onnxruntime", purpose=purpose)


def _remove_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == _NAME]
    return {name: sys.modules.pop(name) for name in names}
