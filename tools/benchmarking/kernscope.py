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
        """Runs the command or an example, and returns its stdout. Its stderr passes through."""
        places = os.pathsep.join(map(str, [self.binaries, self.binaries / "examples"]))
        program = shutil.which(name, path=places)
        if program is None:
            raise FileNotFoundError(f"there is no program `{name}` in {self.binaries}")
        variables = os.environ | (environment or {})
        command = [program, *map(str, arguments)]
        ended = subprocess.run(command, stdout=subprocess.PIPE, env=variables, encoding="utf-8", check=True)
        return ended.stdout

    def bench(
        self, task: Task, seconds: float = 1.0, environment: dict[str, str] | None = None
    ) -> tuple[dict[str, Any], Arrays]:
        """The figures of `kernscope bench --json`, and the outputs of its last run."""
        with tempfile.TemporaryDirectory() as scratch:
            figures = Path(scratch, "bench.json")
            outputs = Path(scratch, "out.npz")
            options = [f"--inputs={task.inputs}", "--device=gpu", f"--seconds={seconds}"]
            options += [f"--json={figures}", f"--outputs={outputs}"]
            self.call("kernscope", "bench", task.model, *options, environment=environment)
            return json.loads(figures.read_bytes()), dict(np.load(outputs))

    def run_resident(self, task: Task) -> tuple[float, Arrays]:
        """The milliseconds of a run whose tensors stay on the GPU, and its outputs."""
        with tempfile.TemporaryDirectory() as scratch:
            outputs = Path(scratch, "out.npz")
            run_ms = float(self.call("resident_speed", task.model, task.inputs, outputs))
            return run_ms, dict(np.load(outputs))

    def decode(self, model: Path, prompts: list[list[int]], new_tokens: int) -> dict[str, Any]:
        """The figures of the example `decode_speed`."""
        lists = [",".join(map(str, prompt)) for prompt in prompts]
        return dict(json.loads(self.call("decode_speed", model, str(new_tokens), *lists)))

    def generate(
        self, model: Path, cases: list[tuple[float | None, list[list[int]]]], new_tokens: int
    ) -> list[dict[str, Any]]:
        """The figures of the example `generation_speed`. A case is any top-p, and prompts."""
        arguments = []
        for top_p, prompts in cases:
            lists = "/".join(",".join(map(str, prompt)) for prompt in prompts)
            arguments.append(f"{top_p or 'greedy'}:{lists}")
        return list(json.loads(self.call("generation_speed", model, str(new_tokens), *arguments)))
