"""A session's profile, as the list of Chrome trace events that ONNX Runtime writes."""

import datetime
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._device import Device


class Trace:
    def __init__(self, file_prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._file = Path(f"{file_prefix}_{datetime.datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json")
        self._events: list[dict[str, object]] = []

    @contextmanager
    def record_run(self, device: Device) -> Iterator[None]:
        """The run's kernels are laid end to end from its start."""
        start_us = (time.time_ns() - self.start_ns) / 1e3
        with device.profile() as profile:
            yield
        self._add("Session", "model_run", start_us, 1e3 * profile.wall_ms, {})
        for kernel in profile.kernels:
            duration_us = 1e3 * (kernel.time_ms or 0)
            node = kernel.nodes[0] if kernel.nodes else kernel.name
            details = {"op_name": kernel.op, "kernel": kernel.name, "nodes": kernel.nodes}
            self._add("Node", f"{node}_kernel_time", start_us, duration_us, details)
            start_us += duration_us

    def save(self) -> str:
        self._file.write_text(json.dumps(self._events), encoding="utf-8")
        return str(self._file)

    def _add(self, category: str, name: str, start_us: float, duration_us: float, details: object) -> None:
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        times = {"ph": "X", "ts": round(start_us), "dur": round(duration_us)}
        self._events.append({"cat": category, "name": name, **place, **times, "args": details})
