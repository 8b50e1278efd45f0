"""What is measured, on what, and how it is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from oracle import Arrays, expected_outputs, greatest_error

# An idle GPU drops its clock and needs some hundreds of milliseconds of work to recover, so the warm-up
# is a length of time and not a number of runs.
WARM_UP_SECONDS = 1.0
TIMED_SECONDS = 1.0
FEWEST_RUNS = 5


@dataclass(frozen=True)
class Workload:
    name: str
    model: Path
    inputs: Arrays
    expected: Arrays

    @classmethod
    def with_reference(cls, name: str, model: Path, inputs: Arrays) -> Self:
        return cls(name, model, inputs, expected_outputs(model, inputs))


@dataclass(frozen=True)
class Measurement:
    median_ms: float
    outputs: Arrays


@dataclass(frozen=True)
class Score:
    median_ms: float
    error: float


@dataclass(frozen=True)
class Runtime:
    name: str
    measure: Callable[[Workload], Measurement]
    # Without a tolerance, the error is only reported.
    tolerance: float | None = None

    def score(self, workload: Workload) -> Score:
        measurement = self.measure(workload)
        return Score(measurement.median_ms, greatest_error(measurement.outputs, workload.expected))

    def accepts(self, error: float) -> bool:
        return self.tolerance is None or error <= self.tolerance


def median_ms(run: Callable[[], object]) -> float:
    """Times a function that returns only when its work is done."""
    # The first run compiles shaders while the GPU idles, so it must not count towards the warm-up.
    run()
    durations(run, WARM_UP_SECONDS)
    return statistics.median(durations(run, TIMED_SECONDS)) * 1e3


def durations(run: Callable[[], object], seconds: float) -> list[float]:
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(samples) < FEWEST_RUNS:
        run()
        samples.append(time.perf_counter() - start)
    return samples
