"""The command's flags as keyword arguments."""

import operator
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InvalidError

if TYPE_CHECKING:
    from ._device import Device

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | os.PathLike[str]
Precision: TypeAlias = Literal["f16", "f32"]
Patterns: TypeAlias = str | Iterable[str]
TaskInputs: TypeAlias = Mapping[str, Any] | tuple[Any, ...] | FilePath | None


class InputOptions(TypedDict, total=False):
    """How to make up the inputs that are not given."""

    dims: Mapping[str, int]
    """The sizes of named dimensions."""
    shapes: Mapping[str, Sequence[int]]
    """The whole shapes of inputs, whether or not their axes have names."""
    values: Mapping[str, float | Sequence[float]]
    """A number that fills an input, or a list that fills its last axis."""


class Options(InputOptions, total=False):
    """What every task takes. Each is the command's flag of the same name."""

    device: "Device | str | None"
    """`"gpu"`, `"cpu"`, a part of an adapter's name, or an open device."""
    portable: bool
    """Keeps to WebGPU's default limits, and uses no optional feature."""
    disable: Patterns
    """GPU kernels or features to turn off, such as `"cooperative"`."""
    tune: bool
    """Times the ways to run each matmul and convolution, and keeps the fastest in a cache on disk."""
    strict: bool
    """Refuses any step that would compute on the host from data on the device."""
    precision: Precision | None
    """Computes in this type, and not in the one that the model declares."""
    keep_f32: Patterns
    """Nodes, operators or layers that run in `f32` in any case."""
    follow_links: bool
    """Lets the model's external data be links to files outside its folder."""


def check_names(options: Mapping[str, object], allowed: frozenset[str]) -> None:
    """Python itself lets `**options` take any keyword."""
    for name in options:
        if name not in allowed:
            raise TypeError(
                f"unexpected keyword argument {name!r}; the options are {', '.join(sorted(allowed))}"
            )


def as_tuple(patterns: Patterns) -> tuple[str, ...]:
    """One pattern or several."""
    return (patterns,) if isinstance(patterns, str) else tuple(patterns)


@dataclass(frozen=True)
class Loading:
    """How a model is loaded. The extension reads these attributes."""

    precision: Precision | None = None
    keep_f32: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    follow_links: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.precision, str | None):
            raise TypeError(f'precision is "f16" or "f32", not {self.precision!r}')


class InputRequest:
    """The inputs that a task is given, and how to make up the rest. The extension reads these attributes."""

    def __init__(self, inputs: TaskInputs, options: InputOptions) -> None:
        self.arrays: list[tuple[str, Any]] = []
        self.in_order: list[Any] = []
        self.archive: FilePath | None = None
        if isinstance(inputs, Mapping):
            self.arrays = [(name, value) for name, value in inputs.items() if value is not None]
        elif isinstance(inputs, tuple):
            self.in_order = list(inputs)
        elif isinstance(inputs, str | os.PathLike):
            self.archive = inputs
        elif inputs is not None:
            hint = "; one array is written (x,)" if isinstance(inputs, np.ndarray) else ""
            raise TypeError(
                f"inputs are a dict by name, a tuple in order, or a file, not {type(inputs).__name__}{hint}"
            )
        self.dims = [(name, _size(size, name)) for name, size in _entries(options, "dims")]
        self.shapes = [(name, _shape(shape, name)) for name, shape in _entries(options, "shapes")]
        self.values = [(name, _numbers(value, name)) for name, value in _entries(options, "values")]


def _entries(options: Mapping[str, object], keyword: str) -> list[tuple[str, Any]]:
    by_name = options.get(keyword)
    if by_name is None:
        return []
    if not isinstance(by_name, Mapping):
        raise TypeError(f"{keyword} is a dict by name, not {type(by_name).__name__}")
    return list(by_name.items())


def _size(size: object, name: str) -> int:
    if not isinstance(size, SupportsIndex):
        raise TypeError(f"the size of {name!r} is {size!r}, but a size is an integer")
    whole = operator.index(size)
    if not 0 <= whole <= sys.maxsize:
        raise InvalidError(f"the size of {name!r} is {whole}, which is negative or too large")
    return whole


def _shape(shape: object, name: str) -> list[int]:
    if not isinstance(shape, Iterable):
        raise TypeError(f"the shape of {name!r} is {shape!r}, but a shape is a list of sizes")
    return [_size(size, name) for size in shape]


def _numbers(value: ArrayLike, name: str) -> list[float]:
    numbers: list[float] = np.ravel(value).tolist()
    if not all(isinstance(number, int | float) for number in numbers):
        raise TypeError(f"the value of {name!r} is {value!r}, but a value is a number or a list of numbers")
    return numbers
