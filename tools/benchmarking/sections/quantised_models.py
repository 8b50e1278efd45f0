"""Whole runs of dynamically quantised models, beside the f32 files that they were made from."""

from benchmarking.bench import Bench
from benchmarking.quantised import QuantisedWorkload
from benchmarking.report import Cells, number, ratio
from benchmarking.workloads import NETWORKS, relative_error

# A rounding that falls the other way moves an activation by a whole step, and spreads. So two right runtimes
# differ by nearly as much as quantising moves either, and ours is judged by how far it lies from f32.
MAX_SHARE_OF_THEIR_ERROR = 1.25


def run(bench: Bench) -> None:
    header = ["Model", "Batch", "int8 ms", "f32 ms", "Speed of int8", "Kernels", "Our error"]
    header += ["ONNX Runtime's error"]
    bench.report.table("int8", header, (cells(bench, workload) for workload in bench.quantised))


def cells(bench: Bench, workload: QuantisedWorkload) -> Cells:
    original = workload.original
    figures, outputs = bench.kernscope.bench(workload)
    float_figures, _ = bench.kernscope.bench(original)
    error = original.error(outputs)
    their_error = relative_error(workload.expected_output(), original.expected_output())
    bench.report.check(f"{workload.name}: the error", error, MAX_SHARE_OF_THEIR_ERROR * their_error)
    return [
        NETWORKS[original.network],
        str(original.batch),
        number(figures["median_ms"]) + ("" if figures["steady"] else " (drifting)"),
        number(float_figures["median_ms"]),
        number(ratio(float_figures["median_ms"], figures["median_ms"])),
        str(figures["kernels"]),
        number(error, ".1e"),
        number(their_error, ".1e"),
    ]
