"""Whole runs in f16, beside `torch.compile`."""

from collections.abc import Iterator

from benchmarking.bench import Bench
from benchmarking.report import GAP, Cells, geometric_mean, least, number, ratio
from benchmarking.workloads import MAX_ERRORS, NETWORKS


def run(bench: Bench) -> None:
    header = ["Model", "Batch", "Kernscope ms", "`torch.compile` ms", "Our speed", "Kernels", "Our error"]
    bench.report.table("compiled", [*header, "PyTorch's error"], rows(bench))


def rows(bench: Bench) -> Iterator[Cells]:
    speeds = []
    for compilation in bench.compilations:
        workload = compilation.workload
        figures, outputs = bench.kernscope.bench(workload)
        error = workload.error(outputs)
        bench.report.check(f"{workload.name}: the error", error, MAX_ERRORS["f16"])
        theirs, their_error = compilation.measure() or (None, None)
        speeds.append(ratio(theirs.median_ms if theirs else None, figures["median_ms"]))
        yield [
            NETWORKS[workload.network],
            str(workload.batch),
            number(figures["median_ms"]) + ("" if figures["steady"] else " (drifting)"),
            str(theirs) if theirs else GAP,
            number(speeds[-1]),
            str(figures["kernels"]),
            number(error, ".1e"),
            number(their_error, ".1e"),
        ]
    yield ["Geometric mean", "", "", "", number(geometric_mean(speeds)), "", "", ""]
    yield ["Least", "", "", "", number(least(speeds)), "", "", ""]
