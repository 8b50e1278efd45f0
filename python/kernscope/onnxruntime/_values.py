"""`OrtValue`: an array on the host, or a tensor on Kernscope's device."""

from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .._errors import UnsupportedError
from .._options import Array
from .._tensor import Tensor
from . import _providers, _types
from ._exceptions import InvalidArgument

HOST = "cpu"

# A sequence is a list, and an absent optional is `None`.
Contents: TypeAlias = Array | Tensor | list[Array] | list[Tensor] | None


class OrtValue:
    """A value for a run. Every device but `cpu`, such as `cuda` or `webgpu`, stands for Kernscope's."""

    def __init__(self, contents: Contents, device_type: str = HOST) -> None:
        self._contents = contents
        self._device_type = device_type

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = HOST, device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """On the host it shares the array's memory."""
        if device_type == HOST:
            return cls(np.asarray(numpy_obj))
        return cls(_providers.default_device().tensor(numpy_obj), device_type)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Reads the array's bytes as another type of the same size."""
        return cls(data.view(_types.numpy_type(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = HOST,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        return cls.ortvalue_from_numpy(np.zeros(shape, _types.numpy_type(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:  # noqa: ANN401
        """Shares the memory of another library's array on the host."""
        return cls(np.from_dlpack(data))

    def device_name(self) -> str:
        return self._device_type

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        if isinstance(self._contents, list):
            return f"seq({_types.tensor_type(self._contents[0].dtype if self._contents else None)})"
        return _types.tensor_type(self._tensor().dtype)

    def element_type(self) -> int:
        return _types.onnx_number(self._tensor().dtype)

    def tensor_size_in_bytes(self) -> int:
        return int(np.prod(self.shape())) * self._tensor().dtype.itemsize

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray | Tensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def numpy(self) -> Array:
        """The array itself on the host, and a copy from the device."""
        return np.asarray(self._tensor())

    def data_ptr(self) -> int:
        """The address of an array on the host."""
        array = self._host_array()
        if not array.flags.c_contiguous:
            raise InvalidArgument("the array's elements are not in order; use np.ascontiguousarray")
        return array.ctypes.data

    def update_inplace(self, data: "Array | OrtValue") -> None:
        self._overwrite(data._tensor() if isinstance(data, OrtValue) else np.asarray(data))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = np.asarray(self.numpy(), dtype)
        return array.copy() if copy else array

    def __dlpack__(self, **options: Any) -> object:  # noqa: ANN401
        return self._host_array().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._host_array().__dlpack_device__()

    def _overwrite(self, new: Array | Tensor) -> None:
        """A tensor on the device cannot change, so this value takes another one."""
        old = self._tensor()
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            raise InvalidArgument(
                f"{new.dtype}{list(new.shape)} does not fit a buffer of {old.dtype}{list(old.shape)}"
            )
        if isinstance(old, np.ndarray):
            np.copyto(old, np.asarray(new))
        else:
            self._contents = new if isinstance(new, Tensor) else old.device.tensor(new)

    def _tensor(self) -> Array | Tensor:
        if isinstance(self._contents, np.ndarray | Tensor):
            return self._contents
        raise InvalidArgument("the value is a sequence or absent, not a tensor")

    def _host_array(self) -> Array:
        tensor = self._tensor()
        if isinstance(tensor, Tensor):
            raise UnsupportedError(
                "a tensor on Kernscope's device has no address; pass the OrtValue, or call numpy()"
            )
        return tensor


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)


def on_host(contents: Contents) -> Array | list[Array] | None:
    if isinstance(contents, list):
        return [np.asarray(item) for item in contents]
    return None if contents is None else np.asarray(contents)
