"""Gives each measurement a process of its own.

A runtime's threads and GPU memory are then gone before the next one starts, and a crash in one does not
lose the figures of the others.
"""

import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Failure:
    reason: str


def isolated(label: str, work: Callable[[], T]) -> T | Failure:
    print(f"Measuring {label}", file=sys.stderr)
    # A forked child would inherit the state of ONNX Runtime's thread pools, but not their threads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(work).result()
        except Exception as error:
            return Failure(f"{type(error).__name__}: {error}")
