"""What `Device.profile` and `Device.time` give to a `with` block."""

import json
from types import TracebackType
from typing import Any, Self

from . import _native
from ._errors import InvalidError
from ._report import Report


class _Recorder:
    """Records the kernels that this thread starts in a `with` block. The results come at its end."""

    def __init__(self, device: _native.DeviceHandle) -> None:
        self._device = device
        self._open: _native.ProfileHandle | None = None
        self._recorded: tuple[_native.ReportHandle, dict[str, Any]] | None = None

    def __enter__(self) -> Self:
        if self._open is not None:
            raise InvalidError("a profile records one `with` block; ask the device for another")
        self._open = self._device.start_profile()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._open is not None
        if error is not None:
            self._open.discard()
            return
        report, figures = self._open.finish()
        self._recorded = (report, json.loads(figures))

    def _results(self) -> tuple[_native.ReportHandle, dict[str, Any]]:
        if self._recorded is None:
            raise InvalidError("there are no results until the `with` block has ended without an error")
        return self._recorded

    def _figure(self, name: str) -> Any:  # noqa: ANN401
        _, figures = self._results()
        return figures[name]


class Times(_Recorder):
    """The times of a `with` block, in milliseconds."""

    @property
    def wall_ms(self) -> float:
        """The host's time from the start until the device had finished."""
        return float(self._figure("wall_ms"))

    @property
    def kernel_ms(self) -> float | None:
        """The time of all kernels, unless none ran or one could not be timed."""
        time: float | None = self._figure("kernel_ms")
        return time

    @property
    def upload_wait_ms(self) -> float:
        """The time that the host spent handing data to the device."""
        return float(self._figure("upload_wait_ms"))

    @property
    def download_wait_ms(self) -> float:
        """The time that the host spent blocked on reading results, and so on the kernels before them."""
        return float(self._figure("download_wait_ms"))

    def __repr__(self) -> str:
        return "<no times yet>" if self._recorded is None else str(self._figure("times"))


class Profile(Times, Report):
    """The report of a `with` block, with its times and what it added to the device's memory."""

    @property
    def new_bytes(self) -> int:
        """The growth in bytes in use."""
        return int(self._figure("new_bytes"))

    @property
    def new_tensors(self) -> int:
        """The growth in live tensors."""
        return int(self._figure("new_tensors"))

    @property
    def _handle(self) -> _native.ReportHandle:
        report, _ = self._results()
        return report

    def _kernel_rows(self) -> list[dict[str, Any]]:
        pairs = zip(super()._kernel_rows(), self._figure("kernels"), strict=True)
        return [row | memory for row, memory in pairs]

    def __repr__(self) -> str:
        return "<no profile yet>" if self._recorded is None else self.to_text()
