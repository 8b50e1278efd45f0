"""Shows the notices, warnings and progress of the extension's tasks."""

import logging
import sys
import time

_LOGGER = logging.getLogger("kernscope")
_SECONDS_BETWEEN_UPDATES = 0.2


def notice(text: str) -> None:
    # A program that has not set up logging shows only warnings, and the user should see a notice.
    _LINE.clear()
    _LOGGER.warning("note: %s", text)


def warning(text: str) -> None:
    _LINE.clear()
    _LOGGER.warning("warning: %s", text)


def show_progress(label: str, done: int, total: int, counts_bytes: bool) -> None:
    if counts_bytes:
        _LINE.show(f"{done / 2**20:.1f} of {total / 2**20:.1f} MiB")
    else:
        _LINE.show(f"{label} {done} of {total}")


def end_progress() -> None:
    _LINE.clear()


class _ProgressLine:
    """A line of stderr that is written over, in a terminal or a notebook."""

    def __init__(self) -> None:
        self._width = 0
        self._next_update = 0.0

    def show(self, text: str) -> None:
        if time.monotonic() < self._next_update or not _LOGGER.isEnabledFor(logging.WARNING):
            return
        self._next_update = time.monotonic() + _SECONDS_BETWEEN_UPDATES
        if sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            print("\r" + text.ljust(self._width), end="", file=sys.stderr, flush=True)
            self._width = len(text)

    def clear(self) -> None:
        if self._width:
            print("\r" + " " * self._width + "\r", end="", file=sys.stderr, flush=True)
        self._width = 0


_LINE = _ProgressLine()
