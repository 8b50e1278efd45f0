"""Random tensors, and how far two correct runtimes may disagree about a computed one."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

F16 = np.dtype("f2")
F32 = np.dtype("f4")
F64 = np.dtype("f8")
BOOL = np.dtype("?")
I8 = np.dtype("i1")
U8 = np.dtype("u1")
I32 = np.dtype("i4")
I64 = np.dtype("i8")
INTEGERS: list[DType] = [I32, I32, I64, I64, I64, I8, U8, *map(np.dtype, ["i2", "u2", "u4", "u8"])]

EXTREME_FLOATS = [0.0, 1.0, 0.5, 2.5, 1e-30, 1e-20, 1e-6, 17.0, 45.0, 89.0, 200.0, 6e4, 2.0**24, 1e20, 3e38]
EXTREME_FLOATS += [np.inf, np.nan]

# What one node may be off by: half a unit in the last place for f16, and some units for the wider types,
# whose sums and transcendental functions differ between runtimes.
ROUNDING = {F16: 5e-4, F32: 5e-7, F64: 5e-7}


class Error(Enum):
    """How a node's result may differ between two runtimes that are given the same inputs."""

    NONE = auto()
    # By a share of each element, as a product does.
    RELATIVE = auto()
    # Also by a share of 1, as a function does that is computed as a difference, such as tanh near 0.
    ABSOLUTE = auto()
    # Also by a share of the greatest element, as a sum does whose terms cancel.
    SUM = auto()


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor as ONNX Runtime computes it. Its shadows are the same after opposite rounding errors."""

    name: str
    array: Array
    shadows: tuple[Array, Array]

    @property
    def shape(self) -> list[int]:
        return list(self.array.shape)

    @property
    def rank(self) -> int:
        return self.array.ndim

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def is_tame(self) -> bool:
        """ONNX leaves open what overflow and NaN do to most operators, so those take only such values."""
        return bool(np.all(np.abs(self.array.astype(F64)) < 1000))

    def is_stable(self, tolerance: float) -> bool:
        """Whether rounding leaves it well within the tolerance, so that a mismatch would be a fault."""
        if any(shadow.shape != self.array.shape for shadow in self.shadows):
            return False
        if self.dtype.kind != "f":
            return all(np.array_equal(shadow, self.array) for shadow in self.shadows)
        margin = tolerance / 5
        wide = self.array.astype(F64)
        return all(np.allclose(shadow, wide, margin, margin, equal_nan=True) for shadow in self.shadows)


def random_array(random: np.random.Generator, dtype: DType, shape: list[int], extreme: bool) -> Array:
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    usual: Array
    if dtype.kind == "f":
        # Halves make ties, and exact arguments for rounding.
        usual = random.integers(-6, 7, shape) / 2 if random.random() < 0.2 else random.normal(0, 1.5, shape)
        rare = random.choice(EXTREME_FLOATS, shape) * random.choice([-1, 1], shape)
    else:
        limits = np.iinfo(dtype)
        usual = random.integers(max(limits.min, -9), 10, shape, dtype)
        rare = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.where(random.random(shape) < (0.4 if extreme else 0), rare, usual).astype(dtype)


def disturb(random: np.random.Generator, shadows: list[Array], error: Error) -> tuple[Array, Array]:
    """Adds a node's own rounding errors to its results on the shadows of its inputs."""
    first, second = shadows
    if first.dtype.kind != "f" or error is Error.NONE or first.shape != second.shape:
        return first, second
    magnitude = np.abs(np.nan_to_num(first.astype(F64), posinf=0, neginf=0))
    floor = {Error.RELATIVE: 0, Error.ABSOLUTE: 1, Error.SUM: magnitude.max(initial=1)}[error]
    # Even for f16, a runtime works in f32 inside a node.
    noise = (magnitude * 2 * ROUNDING[first.dtype] + floor * ROUNDING[F32]) * random.choice(
        [-1, 1], first.shape
    )
    # A GPU may flush subnormal numbers to zero.
    second = np.where(magnitude < np.finfo(F32).tiny, 0, second)
    return np.asarray(first + noise, first.dtype), np.asarray(second - noise, first.dtype)
