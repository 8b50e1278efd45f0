"""The command's flags as keyword arguments."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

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
        self.dims = [(name, _size(size, name)) for name, size in options.get("dims", {}).items()]
        self.shapes = [
            (name, [_size(size, name) for size in shape]) for name, shape in options.get("shapes", {}).items()
        ]
        self.values = [(name, np.ravel(value).tolist()) for name, value in options.get("values", {}).items()]


def _size(size: int, name: str) -> int:
    if operator.index(size) < 0:
        raise InvalidError(f"the size of {name!r} is {size}, but a size cannot be negative")
    return size
