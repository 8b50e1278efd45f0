"""Measures Kernscope through its command line."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import oracle
from benchmarking.measurement import Measurement, Workload


def measure(binary: Path, flags: list[str], workload: Workload) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        inputs, outputs, times = (Path(scratch, name) for name in ("in.npz", "out.npz", "bench.json"))
        oracle.save(inputs, workload.inputs)
        arguments: list[str | Path] = [workload.model, "--inputs", inputs, "--device", "gpu", *flags]
        call([binary, "run", *arguments, "--outputs", outputs])
        call([binary, "bench", *arguments, "--json", times])
        with np.load(outputs) as archive:
            return Measurement(json.loads(times.read_bytes())["median_ms"], dict(archive))


def call(command: list[str | Path]) -> None:
    """Hides the command's results, which would mix with the table, but lets its notices through."""
    status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
    if status != 0:
        raise RuntimeError(f"`kernscope {command[1]}` ended with status {status}")
