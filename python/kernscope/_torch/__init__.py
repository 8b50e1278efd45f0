"""PyTorch's modules, as models and as references.

The other modules here import torch, so they are imported only once the user has passed one of its objects.
"""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from typing_extensions import TypeIs


class TorchModule(Protocol):
    """A `torch.nn.Module`, in a form that type checkers know without torch."""

    def modules(self) -> Iterator[Any]: ...


def is_module(value: object) -> "TypeIs[TorchModule]":
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)
