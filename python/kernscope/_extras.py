"""Imports the packages that only some features need."""

import importlib
from types import ModuleType


def require(name: str, *, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        message = f"{purpose} needs the package {name}; install it, or Kernscope's extra [{extra}]"
        raise ModuleNotFoundError(message, name=name) from None
