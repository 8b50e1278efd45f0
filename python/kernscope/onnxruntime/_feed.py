"""Checks and converts the inputs of a run by ONNX Runtime's rules, where those differ from `Model.run`'s."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._model import Model, Port
from .._options import Array
from .._tensor import Tensor
from ._exceptions import InvalidArgument
from ._types import tensor_type
from ._values import Contents, OrtValue


class FeedRules:
    def __init__(self, model: Model, named_sizes: Mapping[str, int]) -> None:
        self._device = model.device
        self._ports = {port.name: port for port in model.inputs + model.overridable_inputs}
        self._absent = dict.fromkeys(port.name for port in model.inputs if port.is_optional)
        self._named_sizes = dict(named_sizes)

    def apply(self, feed: Mapping[str, Any]) -> dict[str, Contents]:
        if not hasattr(feed, "items"):
            raise TypeError(f"input_feed is a dict by name, not {type(feed).__name__}")
        inputs: dict[str, Contents] = dict(self._absent)
        for name, given in feed.items():
            if name not in self._ports:
                raise InvalidArgument(
                    f"the model has no input {name!r}; it takes {', '.join(map(repr, self._ports))}"
                )
            port = self._ports[name]
            value: Any = given._contents if isinstance(given, OrtValue) else given
            if value is None:
                inputs[name] = None
            elif port.is_sequence:
                items: list[Any] = [self._typed(port, item) for item in value]
                inputs[name] = items
            else:
                inputs[name] = self._shaped(port, self._typed(port, value))
        return inputs

    def _typed(self, port: Port, value: object) -> Array | Tensor:
        """Python's own numbers take the input's type. An array must have it already."""
        tensor: Array | Tensor
        if isinstance(value, Tensor) and value.device is self._device:
            tensor = value
        elif hasattr(value, "dtype"):
            tensor = np.asarray(value)
        else:
            try:
                tensor = np.asarray(value, port.dtype)
            except (TypeError, ValueError, OverflowError) as error:
                raise InvalidArgument(f"input {port.name!r}: {error}") from None
        if port.dtype is not None and tensor.dtype.newbyteorder("=") != port.dtype:
            raise InvalidArgument(
                f"input {port.name!r} is {tensor.dtype}, but the model takes {tensor_type(port.dtype)}"
            )
        return tensor

    def _shaped(self, port: Port, tensor: Array | Tensor) -> Array | Tensor:
        # ONNX Runtime does not check the shape of a scalar, and programs pass one as `[16000]`.
        if port.shape == () and tensor.shape == (1,):
            return tensor.reshape(())
        for axis, size in zip(port.shape or (), tensor.shape, strict=False):
            if isinstance(axis, str) and self._named_sizes.get(axis, size) != size:
                fixed = self._named_sizes[axis]
                raise InvalidArgument(
                    f"input {port.name!r} has {axis}={size}, but the options fix it at {fixed}"
                )
        return tensor
