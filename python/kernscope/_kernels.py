"""Users' ops, with a reference in NumPy and kernels in WGSL."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._errors import FileError, InvalidError
from ._options import Array, as_tuple
from ._tensor import Tensor

Attribute: TypeAlias = int | float | str | Sequence[int] | Sequence[float]
_Attributes: TypeAlias = dict[str, Any]
_NativeType: TypeAlias = tuple[np.dtype[Any], list[int]]
_Grid: TypeAlias = int | Sequence[int]


class TensorType(NamedTuple):
    """The element type and the shape of a tensor."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class KernelCall:
    """One call of a kernel, which the op's shape rule has accepted."""

    inputs: list[TensorType]
    outputs: list[TensorType]
    attributes: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    """How to launch a kernel for one call. Give one of `threads`, `workgroups` and `decline`."""

    threads: _Grid | None = None
    """At least this many threads, along x, or along x, y and z."""
    workgroups: _Grid | None = None
    decline: str | None = None
    """Why the call is left to the next kernel, such as the built-in one, or to the op's reference."""
    uniform: bytes | Array | np.generic = b""
    """The contents of the uniform, such as `np.float32(0.1)`. Mind WGSL's alignment of vectors."""

    def __post_init__(self) -> None:
        if [self.threads, self.workgroups, self.decline].count(None) != 2:
            raise InvalidError("a dispatch takes exactly one of threads, workgroups and decline")


class CustomOp:
    """A new op. Once it is registered, it also serves the nodes of that name outside ONNX's own domain.

    Each function takes one argument for each of the `inputs`, and the attributes as keywords.

    - `shape` gives the `TensorType` of the output, or a list of them. By default that is the first input's.
    - `reference` computes on NumPy arrays. The CPU backend runs it, so `compare` holds a kernel to it.
    - `flops` counts the arithmetic from the inputs' types, for profiles.
    """

    def __init__(
        self,
        name: str,
        inputs: str | Sequence[str] = "x",
        *,
        shape: Callable[..., TensorType | list[TensorType]] | None = None,
        reference: Callable[..., ArrayLike | list[Array] | tuple[Array, ...]] | None = None,
        flops: Callable[..., int] | None = None,
    ) -> None:
        def count_flops(types: list[_NativeType], attributes: _Attributes) -> int:
            return 0 if flops is None else int(flops(*_tensor_types(types), **attributes))

        def infer(types: list[_NativeType], attributes: _Attributes) -> list[_NativeType]:
            # The library has no way to report a failure of the cost, so that must fail here.
            count_flops(types, attributes)
            if shape is None:
                return types[:1]
            answer = shape(*_tensor_types(types), **attributes)
            outputs = answer if isinstance(answer, list) else [answer]
            return [(np.dtype(dtype), list(sizes)) for dtype, sizes in outputs]

        def compute(arrays: list[Array], attributes: _Attributes) -> list[Any]:
            assert reference is not None
            answer = reference(*arrays, **attributes)
            return list(answer) if isinstance(answer, list | tuple) else [answer]

        self.name = name
        self._handle = _native.OpHandle(
            name,
            as_tuple(inputs),
            infer,
            None if reference is None else compute,
            None if flops is None else count_flops,
        )

    def __call__(self, *inputs: Tensor, **attributes: Attribute) -> Any:  # noqa: ANN401
        """Queues the op, and gives its output as a `Tensor`, or a tuple if it has several."""
        if not all(isinstance(tensor, Tensor) for tensor in inputs):
            raise TypeError(f"{self.name} takes tensors, which device.tensor makes of arrays")
        listed = {name: _as_list(value) for name, value in attributes.items()}
        handles = self._handle.apply([tensor._handle for tensor in inputs], listed)
        outputs = tuple(Tensor(handle, inputs[0].device) for handle in handles)
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return f"<CustomOp {self.name}>"


class WgslKernel:
    """A compute shader as the kernel of a `CustomOp`, or in place of the built-in op with a name.

    `shader` is its text, or the `Path` of its file. Group 0 binds the inputs, then the outputs, then an
    optional uniform. By default there is a thread along x for each element of the first output, and outputs
    start as zeros. `dispatch` runs once for each distinct call.
    """

    def __init__(
        self,
        op: CustomOp | str,
        shader: str | os.PathLike[str],
        *,
        dispatch: Callable[[KernelCall], Dispatch] | None = None,
        entry_point: str | None = None,
        zero_outputs: bool = True,
    ) -> None:
        def launch(
            inputs: list[_NativeType], outputs: list[_NativeType], attributes: _Attributes
        ) -> tuple[list[int] | None, list[int] | None, str | None, bytes]:
            assert dispatch is not None
            answer = dispatch(KernelCall(_tensor_types(inputs), _tensor_types(outputs), attributes))
            uniform = answer.uniform if isinstance(answer.uniform, bytes) else answer.uniform.tobytes()
            return _three_sides(answer.threads), _three_sides(answer.workgroups), answer.decline, uniform

        if isinstance(shader, str):
            file = f"{op if isinstance(op, str) else op.name}.wgsl"
            source = shader
        else:
            file = os.fspath(shader)
            source = _read_shader(Path(shader))
        target = op if isinstance(op, str) else op._handle
        rule = None if dispatch is None else launch
        self._handle = _native.KernelHandle(target, file, source, entry_point, rule, zero_outputs)


def _read_shader(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from error


def _tensor_types(types: list[_NativeType]) -> list[TensorType]:
    return [TensorType(dtype, tuple(shape)) for dtype, shape in types]


def _as_list(value: Attribute) -> str | list[int] | list[float]:
    """The library keeps one number as a list of one."""
    if isinstance(value, str):
        return value
    numbers: list[float] = np.ravel(value).tolist()
    return numbers


def _three_sides(grid: _Grid | None) -> list[int] | None:
    if grid is None:
        return None
    sides = list(grid) if isinstance(grid, Sequence) else [grid]
    return sides + [1] * (3 - len(sides))
