"""`IOBinding`: the inputs and outputs of a session's runs, given ahead of them."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from .._errors import UnsupportedError
from .._options import Array
from . import _types
from ._description import NodeArg
from ._exceptions import InvalidArgument
from ._values import HOST, Contents, OrtValue, on_host


class _Session(Protocol):
    def get_inputs(self) -> list[NodeArg]: ...
    def get_outputs(self) -> list[NodeArg]: ...
    def get_overridable_initializers(self) -> list[NodeArg]: ...


@dataclass(frozen=True)
class _Destination:
    device_type: str
    buffer: OrtValue | None = None
    """What each run overwrites. Without one, each run makes a new value."""


class IOBinding:
    """A run reads what its inputs hold at that time. Only memory on the host can be bound by its address."""

    def __init__(self, session: _Session) -> None:
        self._input_names = {
            arg.name for arg in session.get_inputs() + session.get_overridable_initializers()
        }
        self._output_names = {arg.name for arg in session.get_outputs()}
        self._inputs: dict[str, OrtValue] = {}
        self._destinations: dict[str, _Destination] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """As in ONNX Runtime, the caller must keep that memory alive."""
        self.bind_ortvalue_input(name, _value_at(buffer_ptr, device_type, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._input_names:
            raise RuntimeError(f"the model has no input {name!r}")
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = HOST,
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._bind_destination(name, _Destination(device_type))
        elif element_type is None or shape is None:
            raise InvalidArgument(
                "an output that is bound to an address needs its element_type and its shape"
            )
        else:
            self.bind_ortvalue_output(name, _value_at(buffer_ptr, device_type, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_destination(name, _Destination(ortvalue.device_name(), ortvalue))

    def get_outputs(self) -> list[OrtValue]:
        """The outputs, in the order in which they were first bound."""
        values = []
        for name, destination in self._destinations.items():
            values.append(destination.buffer or self._results.get(name, OrtValue(None)))
        return values

    def copy_outputs_to_cpu(self) -> list[Array | list[Array] | None]:
        copies = []
        for value in self.get_outputs():
            is_shared = isinstance(value._contents, np.ndarray)
            copies.append(value.numpy().copy() if is_shared else on_host(value._contents))
        return copies

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Does nothing, since a run is queued after the uploads that it reads."""

    def synchronize_outputs(self) -> None:
        """Does nothing, since reading a value waits for it."""

    def _bind_destination(self, name: str, destination: _Destination) -> None:
        if name not in self._output_names:
            raise RuntimeError(f"the model has no output {name!r}")
        self._destinations[name] = destination
        self._results.pop(name, None)

    def _is_all_on_host(self) -> bool:
        return all(destination.device_type == HOST for destination in self._destinations.values())

    def _receive(self, outputs: Mapping[str, Contents]) -> None:
        for name, destination in self._destinations.items():
            contents = on_host(outputs[name]) if destination.device_type == HOST else outputs[name]
            result = OrtValue(contents, destination.device_type)
            if destination.buffer is None:
                self._results[name] = result
                continue
            try:
                destination.buffer.update_inplace(result)
            except InvalidArgument as error:
                raise InvalidArgument(f"output {name!r}: {error}") from None


def _value_at(
    address: int, device_type: str, element_type: DTypeLike | int, shape: Sequence[int]
) -> OrtValue:
    if device_type != HOST:
        raise UnsupportedError(
            f"Kernscope cannot reach an address on {device_type!r}; bind memory on the host, or an OrtValue"
        )
    dtype = _types.numpy_type(element_type)
    sizes = [int(size) for size in shape]
    if 0 in sizes:
        return OrtValue(np.empty(sizes, dtype))
    if address == 0 or min(sizes, default=1) < 0:
        raise InvalidArgument(f"there is no tensor of the shape {sizes} at the address {address}")
    memory = (ctypes.c_byte * (math.prod(sizes) * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(sizes))
