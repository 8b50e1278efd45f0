"""Element types, as ONNX numbers and names them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._errors import UnsupportedError

# By NumPy's name.
_ONNX_TYPES = {
    "float32": (1, "float"),
    "uint8": (2, "uint8"),
    "int8": (3, "int8"),
    "uint16": (4, "uint16"),
    "int16": (5, "int16"),
    "int32": (6, "int32"),
    "int64": (7, "int64"),
    "bool": (9, "bool"),
    "float16": (10, "float16"),
    "float64": (11, "double"),
    "uint32": (12, "uint32"),
    "uint64": (13, "uint64"),
    "bfloat16": (16, "bfloat16"),
    "float8_e4m3fn": (17, "float8e4m3fn"),
    "float8_e4m3fnuz": (18, "float8e4m3fnuz"),
    "float8_e5m2": (19, "float8e5m2"),
    "float8_e5m2fnuz": (20, "float8e5m2fnuz"),
    "uint4": (21, "uint4"),
    "int4": (22, "int4"),
    "float4_e2m1fn": (23, "float4e2m1"),
    "float8_e8m0fnu": (24, "float8e8m0"),
    "uint2": (25, "uint2"),
    "int2": (26, "int2"),
    "float6_e2m3fn": (27, "float6e2m3"),
    "float6_e3m2fn": (28, "float6e3m2"),
}


def numpy_type(element_type: DTypeLike | int) -> np.dtype[Any]:
    """ONNX Runtime takes a type either as NumPy's or as ONNX's number."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    for numpy_name, (number, _) in _ONNX_TYPES.items():
        if number == element_type:
            return np.dtype(numpy_name)
    raise UnsupportedError(f"a tensor cannot hold elements of ONNX's type {element_type}")


def onnx_number(dtype: np.dtype[Any]) -> int:
    number, _ = _onnx_type(dtype)
    return number


def tensor_type(dtype: np.dtype[Any] | None) -> str:
    """Such as `tensor(float)`."""
    if dtype is None:
        return "tensor(undefined)"
    _, name = _onnx_type(dtype)
    return f"tensor({name})"


def _onnx_type(dtype: np.dtype[Any]) -> tuple[int, str]:
    if dtype.name not in _ONNX_TYPES:
        raise UnsupportedError(f"a tensor cannot hold elements of the type {dtype}")
    return _ONNX_TYPES[dtype.name]
