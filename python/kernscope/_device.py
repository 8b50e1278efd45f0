"""Devices, and the tools that observe them."""

import atexit
import json
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native, _presentation
from ._errors import InvalidError, KernscopeError
from ._kernels import CustomOp, WgslKernel
from ._observing import Profile, Times
from ._options import Patterns, as_tuple
from ._tensor import Tensor


@dataclass(frozen=True)
class Adapter:
    """A GPU or a software driver that `Device` can open."""

    name: str
    kind: str
    """`discrete`, `integrated`, `virtual`, `software` or `unknown`."""
    driver: str
    features: list[str]
    max_tensor_bytes: int


@dataclass(frozen=True)
class Memory:
    """The live tensors of a device, and the memory that they and the models' weights take."""

    tensors: int
    buffers: int
    bytes_in_use: int
    bytes_reserved: int
    """The bytes taken from the system, with idle buffers that are kept for reuse."""
    peak_bytes: int


@dataclass(frozen=True)
class Peaks:
    """What a device was measured to do."""

    flops_per_second: float
    f16_flops_per_second: float | None
    bytes_per_second: float
    dispatch_ms: float


class Device:
    """A GPU, or the CPU reference backend. Any thread may use one.

    `name` is `"gpu"`, `"cpu"` or a part of an adapter's name. It and the options are those of the command.
    Each call opens a device of its own; `shared_device` gives the one that `device="gpu"` stands for.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        portable: bool = False,
        disable: Patterns = (),
        tune: bool = False,
        strict: bool = False,
    ) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f'a device is "gpu", "cpu" or a part of an adapter\'s name, not {name!r}')
        disabled = as_tuple(disable)
        self._handle = _native.DeviceHandle(name, portable, disabled, tune, strict)
        self._choice = name
        self._settings = (portable, disabled, tune, strict)
        self._has_user_ops = False
        self._debug_mode: tuple[Callable[[str], object] | None, bool] = (None, False)
        _OPEN.add(self)

    @property
    def name(self) -> str:
        """The adapter's name, or `cpu`."""
        return self._handle.name

    @property
    def is_gpu(self) -> bool:
        return self._handle.is_gpu

    def tensor(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """Queues a copy of an array to the device. Python's own floats become `float32`."""
        array = np.asarray(values, dtype)
        if dtype is None and array.dtype == np.float64 and not hasattr(values, "dtype"):
            array = array.astype(np.float32)
        return Tensor(self._handle.upload(array), self)

    def wait(self) -> None:
        """Blocks until all queued work is done."""
        self._handle.wait()

    def memory(self) -> Memory:
        return Memory(*self._handle.memory())

    def trim(self) -> None:
        """Returns to the system the memory that is only kept for reuse."""
        self._handle.trim()

    def peaks(self) -> Peaks:
        """The device's arithmetic and bandwidth. They are measured once, and kept in a cache on disk."""
        return _presentation.from_saved(Peaks, json.loads(self._handle.peaks()))

    def profile(self) -> Profile:
        """Records each kernel that this thread starts in a `with` block, and the line that asked for it.

        The device is waited for once before the block and once after it. Profiles nest.
        """
        return Profile(self._handle)

    def time(self) -> Times:
        """Times a `with` block. It is `profile` without the detail."""
        return Times(self._handle)

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Groups the kernels of a `with` block under a name, in profiles."""
        scope = self._handle.enter_scope(name)
        try:
            yield
        finally:
            scope.close()

    @contextmanager
    def debug(
        self, on_non_finite: Literal["warn", "raise"] = "warn", *, log: Callable[[str], object] | None = None
    ) -> Iterator[None]:
        """Logs each kernel that any thread starts in a `with` block, and looks for NaN and infinity.

        The lines go to `log`, or else to stderr. With `"raise"`, reading a result that depends on such a
        value raises `NotFiniteError`.
        """
        if on_non_finite not in ("warn", "raise"):
            raise InvalidError(f'on_non_finite is "warn" or "raise", not {on_non_finite!r}')
        earlier = self._debug_mode
        self._debug_mode = (log or _log_to_stderr, on_non_finite == "raise")
        self._handle.set_debug(*self._debug_mode)
        try:
            yield
            # Lines appear as results arrive.
            self.wait()
        finally:
            self._debug_mode = earlier
            self._handle.set_debug(*earlier)

    def register(self, kernel: WgslKernel | CustomOp) -> None:
        """Adds a kernel, ranked above all others, or an op that has only a reference.

        Models that are loaded from now on can use the op. A broken shader raises `ShaderError`.
        """
        if isinstance(kernel, CustomOp):
            self._handle.register_op(kernel._handle)
        elif isinstance(kernel, WgslKernel):
            self._handle.register_kernel(kernel._handle)
        else:
            raise TypeError(f"register takes a WgslKernel or a CustomOp, not {type(kernel).__name__}")
        self._has_user_ops = True

    def _open_again(self) -> "Device":
        """Another device on the same adapter and with the same settings, but with no memory in use."""
        portable, disabled, tune, strict = self._settings
        name = self._choice if self.is_gpu else "cpu"
        return Device(name, portable=portable, disable=disabled, tune=tune, strict=strict)

    def __repr__(self) -> str:
        return f"<Device {self.name}>"


def adapters() -> list[Adapter]:
    """The adapters of this machine, best first."""
    return [Adapter(**described) for described in json.loads(_native.adapters())]


def _log_to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


_OPEN: weakref.WeakSet[Device] = weakref.WeakSet()


def _after_fork() -> None:
    _native.after_fork()
    _OPEN.clear()


@atexit.register
def _before_exit() -> None:
    """A driver that is unloaded while it works can crash the process."""
    _native.stop_other_threads()
    for device in list(_OPEN):
        with suppress(KernscopeError):
            device.wait()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
