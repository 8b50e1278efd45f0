"""Tensors on a device."""

import math
import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._errors import InvalidError
from ._options import Array

if TYPE_CHECKING:
    from ._device import Device

_Operand: TypeAlias = "Tensor | Array | np.generic | float"
_Axes: TypeAlias = int | Sequence[int] | None
_Index: TypeAlias = SupportsIndex | slice | EllipsisType


class Tensor:
    """An immutable array on a device, from `Device.tensor` or `Model.run_on_device`.

    Its methods queue a kernel and return at once; only `numpy` waits. Shapes broadcast as in NumPy, but types
    are never promoted: two tensors must have one type, and a number takes the tensor's.
    """

    __slots__ = ("_handle", "device")
    # With this, `array + tensor` comes to `__radd__`, and does not download the tensor.
    __array_priority__ = 100

    def __init__(self, handle: _native.TensorHandle, device: "Device") -> None:
        self._handle = handle
        self.device = device

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._handle.shape)

    @property
    def ndim(self) -> int:
        return len(self._handle.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._handle.dtype

    def numpy(self) -> Array:
        """Waits for the tensor, and gives its values in a new array."""
        return self._handle.numpy()

    def item(self) -> float | int | bool:
        """Waits for a tensor of one element, and gives that."""
        value: float | int | bool = self.numpy().item()
        return value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor on a device cannot become an array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __eq__(self, other: object) -> bool:
        """Python's own answer, by identity, would make `tensor == 0` false whatever the elements are."""
        if isinstance(other, Tensor | np.ndarray | np.generic | int | float):
            raise TypeError("tensors on a device cannot be compared; compare their numpy()")
        return NotImplemented

    __hash__ = object.__hash__

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Tensor {self._handle.describe()} on {self.device.name}>"

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self._beside(self._handle.cast(np.dtype(dtype)))

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        """The same elements in another shape. One size may be -1, for whatever is left."""
        sizes = _flatten(shape)
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = math.prod(self.shape) // abs(math.prod(sizes))
        if any(size < 0 for size in sizes):
            raise InvalidError(f"cannot reshape {self._handle.describe()} to {_flatten(shape)}")
        return self._beside(self._handle.reshape(sizes))

    def transpose(self, *axes: int | Sequence[int]) -> "Tensor":
        """A view with the axes in this order, or else reversed."""
        order = _flatten(axes) or list(reversed(range(self.ndim)))
        return self._beside(self._handle.permute([self._axis(axis) for axis in order]))

    def __getitem__(self, key: _Index | tuple[_Index, ...]) -> "Tensor":
        """A view by integers, slices and `...`."""
        indices = list(key) if isinstance(key, tuple) else [key]
        for position, index in enumerate(indices):
            if index is Ellipsis:
                indices[position : position + 1] = [slice(None)] * (self.ndim - len(indices) + 1)
                break
        if len(indices) > self.ndim:
            raise IndexError(f"{len(indices)} indices are too many for {self._handle.describe()}")
        handle = self._handle
        # Going from the last axis keeps the earlier ones in place when an integer removes one.
        for axis, index in reversed(list(enumerate(indices))):
            handle = _take(handle, axis, index)
        return self._beside(handle)

    def sum(self, axis: _Axes = None, *, keepdims: bool = False) -> "Tensor":
        return self._reduce("sum", axis, keepdims)

    def mean(self, axis: _Axes = None, *, keepdims: bool = False) -> "Tensor":
        return self._reduce("mean", axis, keepdims)

    def max(self, axis: _Axes = None, *, keepdims: bool = False) -> "Tensor":
        return self._reduce("max", axis, keepdims)

    def min(self, axis: _Axes = None, *, keepdims: bool = False) -> "Tensor":
        return self._reduce("min", axis, keepdims)

    def argmax(self, axis: int | None = None) -> "Tensor":
        if axis is None:
            return self.reshape(-1).argmax(0)
        return self._beside(self._handle.argmax(axis))

    def softmax(self, axis: int = -1) -> "Tensor":
        return self._beside(self._handle.softmax(axis))

    def exp(self) -> "Tensor":
        return self._unary("exp")

    def log(self) -> "Tensor":
        return self._unary("log")

    def sqrt(self) -> "Tensor":
        return self._unary("sqrt")

    def tanh(self) -> "Tensor":
        return self._unary("tanh")

    def sigmoid(self) -> "Tensor":
        return self._unary("sigmoid")

    def relu(self) -> "Tensor":
        return self._unary("relu")

    def gelu(self) -> "Tensor":
        return self._unary("gelu")

    def __abs__(self) -> "Tensor":
        return self._unary("abs")

    def __neg__(self) -> "Tensor":
        return self._unary("neg")

    def __add__(self, other: _Operand) -> "Tensor":
        return self._binary("add", other)

    def __radd__(self, other: _Operand) -> "Tensor":
        return self._binary("add", other, is_reflected=True)

    def __sub__(self, other: _Operand) -> "Tensor":
        return self._binary("sub", other)

    def __rsub__(self, other: _Operand) -> "Tensor":
        return self._binary("sub", other, is_reflected=True)

    def __mul__(self, other: _Operand) -> "Tensor":
        return self._binary("mul", other)

    def __rmul__(self, other: _Operand) -> "Tensor":
        return self._binary("mul", other, is_reflected=True)

    def __truediv__(self, other: _Operand) -> "Tensor":
        return self._binary("div", other)

    def __rtruediv__(self, other: _Operand) -> "Tensor":
        return self._binary("div", other, is_reflected=True)

    def __pow__(self, other: _Operand) -> "Tensor":
        return self._binary("pow", other)

    def __matmul__(self, other: "Tensor | Array") -> "Tensor":
        return self._binary("matmul", other)

    def __rmatmul__(self, other: Array) -> "Tensor":
        return self._binary("matmul", other, is_reflected=True)

    def _beside(self, handle: _native.TensorHandle) -> "Tensor":
        return Tensor(handle, self.device)

    def _axis(self, axis: int) -> int:
        if not -self.ndim <= axis < self.ndim:
            raise InvalidError(f"{self._handle.describe()} has no axis {axis}")
        return axis % self.ndim

    def _unary(self, name: str) -> "Tensor":
        return self._beside(self._handle.unary(name))

    def _binary(self, name: str, other: _Operand, *, is_reflected: bool = False) -> "Tensor":
        if name == "div" and self.dtype.kind in "biu":
            raise InvalidError(f"`/` would truncate {self._handle.describe()}; convert it with astype first")
        if isinstance(other, np.ndarray):
            other = self.device.tensor(other)
        elif not isinstance(other, Tensor | np.generic | int | float):
            raise TypeError(f"an operand is a tensor, an array or a number, not {type(other).__name__}")
        operand = other._handle if isinstance(other, Tensor) else other
        return self._beside(self._handle.binary(name, operand, is_reflected))

    def _reduce(self, name: str, axis: _Axes, keepdims: bool) -> "Tensor":
        axes = list(range(self.ndim)) if axis is None else _flatten([axis])
        return self._beside(self._handle.reduce(name, axes, keepdims))


def _flatten(numbers: Sequence[int | Sequence[int]]) -> list[int]:
    """NumPy takes both `f(2, 3)` and `f((2, 3))`."""
    flat: list[int] = []
    for item in numbers:
        flat.extend(np.ravel(item).tolist())
    return flat


def _take(handle: _native.TensorHandle, axis: int, index: _Index) -> _native.TensorHandle:
    positions = range(handle.shape[axis])
    if isinstance(index, slice):
        taken = positions[index]
        if not taken:
            return handle.slice(axis, 0, 0, 1)
        lowest, highest = sorted([taken[0], taken[-1]])
        return handle.slice(axis, lowest, highest + 1, taken.step)
    if isinstance(index, bool | EllipsisType):
        raise IndexError("a tensor takes integers, slices and one `...` as indices")
    if not -len(positions) <= operator.index(index) < len(positions):
        raise IndexError(f"index {index} is outside axis {axis} of {handle.describe()}")
    return handle.slice(axis, positions[index], positions[index] + 1, 1).squeeze(axis)
