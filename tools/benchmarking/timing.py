"""The rule by which the peers are timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

# An idle GPU drops its clock and needs some hundreds of milliseconds of work to recover, so the warm-up
# is a length of time and not a number of runs.
WARM_UP_SECONDS = 1.0
TIMED_SECONDS = 0.5
MIN_RUNS = 3

Run = Callable[[], object]


@dataclass(frozen=True, order=True)
class Timing:
    median_ms: float
    mode: str

    def __str__(self) -> str:
        return f"{self.median_ms:.2f} ({self.mode})"


def fastest(modes: dict[str, Run]) -> Timing:
    """Times several ways to do the same work. Each returns only when the work is done."""
    # A first run compiles shaders while the GPU idles, so it must not count towards the warm-up.
    for run in modes.values():
        run()
    for run in modes.values():
        durations(run, WARM_UP_SECONDS / len(modes))
    timings = []
    for mode, run in modes.items():
        median_seconds = statistics.median(durations(run, TIMED_SECONDS))
        timings.append(Timing(1e3 * median_seconds, mode))
    return min(timings)


def durations(run: Run, seconds: float) -> list[float]:
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(samples) < MIN_RUNS:
        run()
        samples.append(time.perf_counter() - start)
    return samples
