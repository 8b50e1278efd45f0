"""The exceptions that programs catch by ONNX Runtime's names. Each is also one of Kernscope's."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import DeviceError, FileError, InvalidError, KernscopeError, UnsupportedError


class Fail(KernscopeError):
    """A failure of no more particular kind."""


class InvalidArgument(InvalidError):
    """The model cannot run on these inputs, or has no such output."""


class InvalidGraph(InvalidError):
    """The model is not valid ONNX."""


class InvalidProtobuf(InvalidGraph, Fail):
    """The model cannot be read.

    ONNX Runtime raises this or either of its bases for such a file, so a handler for any of them gets it.
    """


class NoSuchFile(FileError):
    """The model's file, or one of its external data, cannot be opened."""


class NotImplemented(UnsupportedError):
    """The model is valid, but has an operator or a type that Kernscope lacks."""


class EPFail(DeviceError, Fail):
    """The device failed."""


class EngineError(KernscopeError):
    """Programs list it among those that they catch. It is never raised."""


class RuntimeException(KernscopeError):
    """Programs list it among those that they catch. It is never raised."""


@contextmanager
def translated(invalid: type[InvalidError]) -> Iterator[None]:
    """Raises the errors of a block by ONNX Runtime's names. `invalid` is for a request that is wrong."""
    try:
        yield
    except InvalidError as error:
        raise invalid(*error.args) from None
    except FileError as error:
        raise NoSuchFile(*error.args) from None
    except UnsupportedError as error:
        raise NotImplemented(*error.args) from None  # noqa: F901
    except DeviceError as error:
        raise EPFail(*error.args) from None
