"""A warm run from Python, beside the same run from Rust."""

import statistics

from benchmarking import timing
from benchmarking.bench import Bench
from benchmarking.isolation import processes
from benchmarking.report import Cells, number
from benchmarking.workloads import MAX_ERRORS, Workload

# Processes differ by some percent, so each side starts several, in turns.
ROUNDS = 3
# `kernscope bench` warms up and measures for as long.
SECONDS = 1.0


def run(bench: Bench) -> None:
    header = ["Model", "Type", "Batch", "Rust ms", "Python ms", "Python against Rust"]
    rows = (cells(bench, row) for row in bench.workloads if row.network == "minilm" and row.batch == 1)
    bench.report.table("python", header, rows)


def cells(bench: Bench, workload: Workload) -> Cells:
    rust_times = []
    python_times = []
    for _ in range(ROUNDS):
        figures, _ = bench.kernscope.bench(workload, SECONDS)
        rust_times.append(figures["median_ms"])
        with processes(1) as process:
            median_ms, error = process.submit(measure, workload).result()
        python_times.append(median_ms)
        bench.report.check(f"{workload.name}: the error from Python", error, MAX_ERRORS[workload.precision])
    rust_ms = statistics.median(rust_times)
    python_ms = statistics.median(python_times)
    return [
        *workload.cells,
        number(rust_ms, ".3f"),
        number(python_ms, ".3f"),
        number(python_ms / rust_ms) + "x",
    ]


def measure(workload: Workload) -> tuple[float, float]:
    """The median milliseconds from NumPy arrays to NumPy arrays, and the error of the result."""
    # Only this section needs the package.
    import kernscope

    model = kernscope.Model(workload.model, device="gpu")
    inputs = workload.feed()
    error = workload.error(model.run(inputs))
    timing.durations(lambda: model.run(inputs), SECONDS)
    return 1e3 * statistics.median(timing.durations(lambda: model.run(inputs), SECONDS)), error
