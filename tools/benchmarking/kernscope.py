"""Measures Kernscope through its command and its examples."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarking.workloads import Task
from oracle import Arrays


@dataclass(frozen=True)
class Kernscope:
    """A folder with a release build. The examples lie in it too, or in its folder `examples`."""

    binaries: Path

    def call(self, name: str, *arguments: str | Path, environment: dict[str, str] | None = None) -> str:
        """Gives the program's results, and lets its notices through."""
        places = os.pathsep.join(map(str, [self.binaries, self.binaries / "examples"]))
        program = shutil.which(name, path=places)
        if program is None:
            raise FileNotFoundError(f"there is no program `{name}` in {self.binaries}")
        variables = os.environ | (environment or {})
        command = [program, *map(str, arguments)]
        return subprocess.run(
            command, stdout=subprocess.PIPE, env=variables, encoding="utf-8", check=True
        ).stdout

    def bench(
        self, task: Task, seconds: float = 1.0, environment: dict[str, str] | None = None
    ) -> tuple[dict[str, Any], Arrays]:
        """The figures of `kernscope bench --json`, and the outputs of its last run."""
        with tempfile.TemporaryDirectory() as scratch:
            figures, outputs = Path(scratch, "bench.json"), Path(scratch, "out.npz")
            self.call(
                *("kernscope", "bench", task.model, "--inputs", task.inputs, "--device", "gpu"),
                *("--seconds", str(seconds), "--json", figures, "--outputs", outputs),
                environment=environment,
            )
            return json.loads(figures.read_bytes()), dict(np.load(outputs))
