"""Runs a module as it is, and keeps what each of its layers returns."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from .._errors import InvalidError
from .._options import Array
from .calling import Call, evaluating, tensors_in, to_array
from .layer_paths import LayerPath, step_for


@dataclass
class LayerCall:
    path: LayerPath
    outputs: list[Array]
    normalised_by: "LayerCall | None" = None
    """The batch norm that ran next on its output, which an exporter may have folded into it."""


@dataclass(frozen=True)
class Recording:
    layers: list[LayerCall]
    """The calls of the module's layers, in the order in which they ended."""
    outputs: list[Array]
    named_outputs: dict[str, Array]
    """The outputs that have a key, if the module returns a dict."""


def record(module: torch.nn.Module, call: Call) -> Recording:
    hooks = _Hooks()
    with ExitStack() as stack:
        stack.enter_context(evaluating(module))
        for name, layer in module.named_modules():
            # Scripted modules take no hooks.
            if layer is not module and not isinstance(layer, torch.jit.ScriptModule):
                stack.enter_context(layer.register_forward_pre_hook(partial(hooks.before, name)))
                stack.enter_context(layer.register_forward_hook(hooks.after))
        try:
            returned = module(*call.args, **call.kwargs)
        except TypeError as error:
            raise InvalidError(
                f"{type(module).__name__} cannot be called on the model's inputs: {error}; "
                "wrap it in a module that takes them as the export does"
            ) from error

    named = returned.items() if isinstance(returned, Mapping) else ()
    return Recording(
        layers=hooks.calls,
        outputs=[to_array(tensor) for tensor in tensors_in(returned)],
        named_outputs={key: to_array(value) for key, value in named if isinstance(value, torch.Tensor)},
    )


class _Hooks:
    def __init__(self) -> None:
        self.calls: list[LayerCall] = []
        self._steps: list[str] = []
        self._last_returned: object = None
        # The layer that made that value, and those that only passed it on.
        self._last_returners: list[LayerCall] = []

    def before(self, name: str, layer: torch.nn.Module, args: tuple[Any, ...]) -> None:
        self._steps.append(step_for(name))

    def after(self, layer: torch.nn.Module, args: tuple[Any, ...], returned: object) -> None:
        tensors = [tensor for tensor in tensors_in(returned) if not tensor.is_quantized]
        call = LayerCall(tuple(self._steps), [to_array(tensor) for tensor in tensors])
        if isinstance(layer, _BatchNorm) and args and args[0] is self._last_returned:
            for earlier in self._last_returners:
                earlier.normalised_by = call
        if returned is not self._last_returned:
            self._last_returners = []
        self._last_returners.append(call)
        self.calls.append(call)
        self._steps.pop()
        self._last_returned = returned
