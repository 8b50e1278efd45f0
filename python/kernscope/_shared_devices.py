"""The devices that a name, or no choice at all, stands for."""

import os
import sys
import threading
from dataclasses import asdict, dataclass

from . import _messages
from ._device import Device
from ._options import Patterns, as_tuple


@dataclass(frozen=True)
class _Settings:
    portable: bool = False
    disable: tuple[str, ...] = ()
    tune: bool = False
    strict: bool = False


_PLAIN = _Settings()

_lock = threading.RLock()
_devices: dict[tuple[_Settings, str | None], Device] = {}
# These outlive a fork, since the child can no longer ask the driver.
_has_adapter: bool | None = None
_software_driver: str | None = None
_has_told_of_software = False


def shared_device(
    name: str | None = None,
    *,
    portable: bool = False,
    disable: Patterns = (),
    tune: bool = False,
    strict: bool = False,
) -> Device:
    """The device that these arguments stand for where no `Device` is given. Its models can share tensors."""
    settings = _Settings(portable, as_tuple(disable), tune, strict)
    if name is None and settings == _PLAIN:
        return default_device()
    return _open_once(name, settings)


def default_device(*, keep_software: bool = False) -> Device:
    """The best adapter, or else the CPU backend, which is several times faster than a software driver."""
    global _has_adapter, _software_driver
    with _lock:
        if _has_adapter is None:
            best = _open_once(None, _PLAIN)
            _has_adapter = best.is_gpu
            _software_driver = best.name if best._handle.is_software else None
        if _software_driver is None:
            return shared_device("gpu" if _has_adapter else "cpu")

        # A model may need the ops that the user has registered with either.
        for name in ("gpu", "cpu"):
            device = _devices.get((_PLAIN, name))
            if device is not None and device._has_user_ops:
                return device
        if keep_software:
            return shared_device("gpu")
        _tell_once_of_software()
        return shared_device("cpu")


def _open_once(name: str | None, settings: _Settings) -> Device:
    with _lock:
        if name is None and (settings, "gpu") in _devices:
            return _devices[settings, "gpu"]
        if (settings, name) not in _devices:
            device = Device(name, **asdict(settings))
            if name is None:
                device = _devices.setdefault((settings, "gpu" if device.is_gpu else "cpu"), device)
            _devices[settings, name] = device
        return _devices[settings, name]


def _tell_once_of_software() -> None:
    global _has_told_of_software
    if not _has_told_of_software:
        _has_told_of_software = True
        _messages.notice(
            "running on the CPU, because the only adapter is a software driver; "
            f'device="gpu" uses {_software_driver}'
        )


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _devices.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
