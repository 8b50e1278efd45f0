"""Keeps each peer in a process of its own, so that a crash in one does not lose the figures of the others."""

import importlib
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def processes(count: int) -> ProcessPoolExecutor:
    # A forked child would inherit the state of thread pools and drivers, but not their threads.
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def preload(modules: list[str]) -> None:
    for module in modules:
        importlib.import_module(module)


class Peer:
    """Starts at once to import `modules`, which takes seconds, and idles between measurements."""

    def __init__(self, name: str, modules: list[str]) -> None:
        self.name = name
        self._process = processes(1)
        self.prepare(preload, modules)

    def prepare(self, work: Callable[P, None], *arguments: P.args, **options: P.kwargs) -> None:
        """Starts work that is not measured, and does not wait for it."""
        self._preparation = self._process.submit(work, *arguments, **options)

    def wait_until_idle(self) -> None:
        self._preparation.exception()

    def is_prepared(self) -> bool:
        error = self._preparation.exception()
        if error:
            self._notice(error)
        return error is None

    def measure(self, work: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T | None:
        """A peer that is not installed, or that fails, only leaves a gap in a table."""
        try:
            return self._process.submit(work, *arguments, **options).result()
        except Exception as error:
            self._notice(error)
            if isinstance(error, BrokenProcessPool):
                self._process = processes(1)
            return None

    def close(self) -> None:
        self._process.shutdown()

    def _notice(self, error: BaseException) -> None:
        print(f"notice: {self.name} was not measured: {type(error).__name__}: {error}", file=sys.stderr)
