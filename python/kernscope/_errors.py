"""The exceptions. Each is also the built-in exception that fits it, where there is one."""


class KernscopeError(Exception):
    """A failure, with a message that says where it happened and why."""

    __module__ = "kernscope"


class InvalidError(KernscopeError, ValueError):
    """The request or the file is wrong: no runtime could honour it."""

    __module__ = "kernscope"


class UnsupportedError(KernscopeError, NotImplementedError):
    """The request is valid, but Kernscope or this device cannot carry it out."""

    __module__ = "kernscope"


class FileError(KernscopeError, OSError):
    """A file could not be read, written or downloaded."""

    __module__ = "kernscope"


class NoDeviceError(KernscopeError, RuntimeError):
    """There is no adapter that matches the request."""

    __module__ = "kernscope"


class OutOfMemoryError(KernscopeError, MemoryError):
    """An allocation failed. The device remains usable."""

    __module__ = "kernscope"


class ShaderError(KernscopeError, ValueError):
    """A shader did not compile. The device remains usable."""

    __module__ = "kernscope"


class DeviceError(KernscopeError, RuntimeError):
    """The device failed, was lost, or was left behind by a fork."""

    __module__ = "kernscope"


class NotFiniteError(KernscopeError, FloatingPointError):
    """Debug mode found a NaN or an infinity."""

    __module__ = "kernscope"
