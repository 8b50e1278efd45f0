"""ONNX models on a device."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias, Unpack

import numpy as np

from . import _native
from ._device import Device
from ._errors import InvalidError
from ._options import (
    Array,
    FilePath,
    InputOptions,
    InputRequest,
    Loading,
    Patterns,
    Precision,
    TaskInputs,
    as_tuple,
    check_names,
)
from ._shared_devices import shared_device
from ._tensor import Tensor


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelLike: TypeAlias = FilePath | bytes | bytearray | memoryview | _ModelProto


@dataclass(frozen=True)
class Port:
    """An input or an output of a model."""

    name: str
    dtype: np.dtype[Any] | None
    """The element type, unless the model leaves it open."""
    shape: tuple[int | str | None, ...] | None
    """Each axis as its size, its name, or `None`, unless the model leaves even their number open."""
    is_sequence: bool
    is_optional: bool


@dataclass(frozen=True)
class Metadata:
    """What a model's file says about itself."""

    producer_name: str
    producer_version: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    properties: dict[str, str]


class Source:
    """A model's file, wherever it is. It is found once, so that all loads see one commit on the Hub."""

    def __init__(self, model: ModelLike, name: str = "model") -> None:
        self.contents: bytes | None = None
        if isinstance(model, str | os.PathLike):
            self.handle = _native.SourceHandle.find(model)
            return
        if isinstance(model, bytes | bytearray | memoryview):
            self.contents = bytes(model)
        elif hasattr(model, "SerializeToString"):
            self.contents = model.SerializeToString()
        else:
            raise TypeError(
                f"a model is a path, an address on the Hub, bytes or a ModelProto, not {type(model).__name__}"
            )
        self.handle = _native.SourceHandle.from_bytes(name, self.contents)


class Model:
    """An ONNX model on a device. Any number of threads can run it.

    `source` is a file, a folder that holds one, `"hf:OWNER/REPO[@REVISION][/PATH]"`, bytes or an
    `onnx.ModelProto`. `keep` adds tensors to the outputs, by their names or by patterns for nodes. The other
    options are those of the command. The first run with inputs of new shapes makes a plan for them, and later
    runs replay that plan.
    """

    def __init__(
        self,
        source: ModelLike,
        *,
        device: Device | str | None = None,
        precision: Precision | None = None,
        keep_f32: Patterns = (),
        keep: Patterns = (),
        follow_links: bool = False,
    ) -> None:
        found = Source(source)
        loading = Loading(precision, as_tuple(keep_f32), as_tuple(keep), follow_links)
        self._load(found, device if isinstance(device, Device) else shared_device(device), loading)
        self._is_device_chosen = device is not None

    @classmethod
    def _of(cls, source: Source, device: Device, loading: Loading) -> Self:
        model = cls.__new__(cls)
        model._load(source, device, loading)
        model._is_device_chosen = True
        return model

    def _load(self, source: Source, device: Device, loading: Loading) -> None:
        self._source = source
        self._device = device
        self._loading = loading
        self._handle = _native.ModelHandle(device._handle, source.handle, loading)
        self._output_names = self._handle.output_names()
        self._output_positions = {name: position for position, name in enumerate(self._output_names)}

    @property
    def device(self) -> Device:
        return self._device

    @property
    def name(self) -> str:
        """What reports call the model."""
        return self._source.handle.name

    @property
    def path(self) -> Path | None:
        """The ONNX file, unless the model came as bytes."""
        return self._source.handle.path

    @property
    def contents(self) -> bytes | None:
        """The bytes that the model came as, unless it is a file."""
        return self._source.contents

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        """The inputs that a run must be given."""
        return tuple(Port(*fields) for fields in self._handle.inputs())

    @cached_property
    def overridable_inputs(self) -> tuple[Port, ...]:
        """The inputs for which the file has a default, and which a run may therefore be given or not."""
        return tuple(Port(*fields) for fields in self._handle.overridable_inputs())

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(Port(*fields) for fields in self._handle.outputs())

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata(**self._handle.metadata())

    def run(self, inputs: Mapping[str, Any], outputs: Iterable[str] | None = None) -> dict[str, Any]:
        """Runs the model, and gives its outputs by name as NumPy arrays. `outputs` names those to download.

        An input is a `Tensor` or anything that NumPy can make an array of. A sequence is a list, and an
        absent optional is `None`, in both directions. Types that NumPy chose, such as `float64`, are
        converted to the model's.
        """
        positions = self._output_positions
        if outputs is not None:
            positions = {name: self._output_position(name) for name in as_tuple(outputs)}
        results = self._handle.run(_with_handles(inputs), list(positions.values()))
        return dict(zip(positions, results, strict=True))

    def run_on_device(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Queues a run, and gives its outputs by name as `Tensor`s, which can feed another run.

        It waits only for values that decide a shape or a branch.
        """
        results = self._handle.run_on_device(_with_handles(inputs))
        outputs: dict[str, Any] = {}
        for name, result in zip(self._output_names, results, strict=True):
            if isinstance(result, list):
                outputs[name] = [Tensor(handle, self._device) for handle in result]
            else:
                outputs[name] = None if result is None else Tensor(result, self._device)
        return outputs

    def make_inputs(self, inputs: TaskInputs = None, **options: Unpack[InputOptions]) -> dict[str, Array]:
        """The inputs that a task would use: those given, and the rest made up, the same each time."""
        check_names(options, InputOptions.__optional_keys__)
        return dict(_native.make_inputs(self._handle, InputRequest(inputs, options)))

    def _output_position(self, name: str) -> int:
        if name not in self._output_positions:
            known = ", ".join(map(repr, self._output_positions))
            raise InvalidError(f"the model has no output {name!r}; it gives {known}")
        return self._output_positions[name]

    def __repr__(self) -> str:
        return f"<Model {self.name} on {self._device.name}>"


def _with_handles(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs, with each `Tensor` as the extension knows it."""
    if not hasattr(inputs, "items"):
        raise TypeError(f"inputs are a dict by name, not {type(inputs).__name__}")
    given: dict[str, Any] = {}
    for name, value in inputs.items():
        if isinstance(value, Tensor):
            given[name] = value._handle
        elif isinstance(value, list | tuple):
            given[name] = [item._handle if isinstance(item, Tensor) else item for item in value]
        else:
            given[name] = value
    return given
