"""Whole runs of recurrent networks, beside PyTorch."""

from benchmarking.bench import Bench
from benchmarking.recurrent import RecurrentNetwork
from benchmarking.report import GAP, Cells, number, ratio
from benchmarking.workloads import MAX_ERRORS


def run(bench: Bench) -> None:
    header = ["Cell", "Batch", "Kernscope ms", "PyTorch CUDA ms", "Our speed", "Kernels", "Our error"]
    bench.report.table("recurrent", header, (cells(bench, network) for network in bench.recurrent))


def cells(bench: Bench, network: RecurrentNetwork) -> Cells:
    figures, outputs = bench.kernscope.bench(network)
    error = network.error(outputs)
    bench.report.check(f"{network.name}: the error", error, MAX_ERRORS["f16"])
    theirs = bench.torch.measure(network.measure_in_torch)
    return [
        network.cell,
        str(network.batch),
        number(figures["median_ms"]) + ("" if figures["steady"] else " (drifting)"),
        str(theirs) if theirs else GAP,
        number(ratio(theirs.median_ms if theirs else None, figures["median_ms"])),
        str(figures["kernels"]),
        number(error, ".1e"),
    ]
