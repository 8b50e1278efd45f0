"""The arguments of a module's call, and their relation to the inputs of its export."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch.utils import _pytree

from .._errors import InvalidError
from .._options import Array


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_example(cls, module: torch.nn.Module, example: object) -> Self:
        """A tuple has the positional arguments, and a dict those by keyword. Arrays become tensors."""
        if isinstance(example, torch.Tensor | np.ndarray):
            example = (example,)
        if not isinstance(example, tuple | Mapping):
            raise InvalidError(
                "a torch module needs an example of its arguments, as a tuple or as a dict by keyword, "
                f"not {type(example).__name__}"
            )
        call = cls(args=example) if isinstance(example, tuple) else cls(kwargs=dict(example))
        args, kwargs = _pytree.tree_map_only(
            np.ndarray, lambda array: _tensor_for(module, array), (call.args, call.kwargs)
        )
        return cls(args, kwargs)

    @classmethod
    def of_inputs(cls, module: torch.nn.Module, inputs: Mapping[str, Array]) -> Self:
        """An export's inputs go by keyword if `forward` has all their names, and otherwise in order."""
        parameters = inspect.signature(module.forward).parameters
        has_all_names = all(name in parameters for name in inputs)
        return cls.of_example(module, inputs if has_all_names else tuple(inputs.values()))

    def arrays(self, input_names: Sequence[str]) -> "CallArrays":
        """An export takes the tensors among the arguments in order."""
        tensors = tensors_in((self.args, self.kwargs))
        if len(tensors) != len(input_names):
            raise InvalidError(
                f"the example has {len(tensors)} tensors, but the model takes {list(input_names)}"
            )
        arrays = CallArrays(zip(input_names, map(to_array, tensors), strict=True))
        arrays.call = self
        return arrays


class CallArrays(dict[str, Array]):
    """The inputs of an export, and the call that they came from."""

    call: Call


def call_given_as(module: torch.nn.Module, inputs: object) -> Call | None:
    """The call, if a task's inputs are the module's own arguments and not the model's arrays."""
    if isinstance(inputs, CallArrays):
        return inputs.call
    if isinstance(inputs, tuple | torch.Tensor) and tensors_in(inputs):
        return Call.of_example(module, inputs)
    return None


def tensors_in(value: object) -> list[torch.Tensor]:
    """The dense tensors in any nest of tuples, lists and dicts."""
    leaves = _pytree.tree_leaves(value)
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    return [tensor for tensor in tensors if tensor.layout == torch.strided and not tensor.is_nested]


def to_array(tensor: torch.Tensor) -> Array:
    """A copy, since a later layer may change the tensor in place."""
    copy = tensor.detach().to("cpu", copy=True)
    if copy.dtype != torch.bfloat16:
        return np.asarray(copy.numpy(force=True))
    import ml_dtypes

    bits = copy.view(torch.int16).numpy()
    return np.asarray(bits.view(ml_dtypes.bfloat16))


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Turns off dropout and the like for a block, and leaves each layer in the mode that it had."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, was_training in modes:
            layer.training = was_training


def _tensor_for(module: torch.nn.Module, array: Array) -> torch.Tensor:
    """A tensor on the device of the module's weights. Floats take their type too."""
    tensor = torch.from_numpy(array.astype(np.float32) if array.dtype.name == "bfloat16" else array.copy())
    for weight in module.parameters():
        if weight.is_floating_point():
            return tensor.to(weight.device, weight.dtype if tensor.is_floating_point() else None)
    return tensor
