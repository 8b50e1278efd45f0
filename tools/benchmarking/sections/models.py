"""Whole runs from host inputs to host outputs, with their errors and their memory."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarking import ort_webgpu, torch_cuda
from benchmarking.bench import Bench
from benchmarking.report import GAP, Cells, geometric_mean, number, ratio
from benchmarking.timing import Timing
from benchmarking.workloads import BATCHES, MAX_ERRORS, Workload

ROW = ["Model", "Type", "Batch"]


@dataclass(frozen=True)
class Result:
    workload: Workload
    figures: dict[str, Any]
    error: float
    ort: Timing | None
    ort_error: float | None
    torch: Timing | None

    def speed_against(self, peer: Timing | None) -> float | None:
        return ratio(peer.median_ms if peer else None, self.figures["median_ms"])

    @property
    def activation_bytes(self) -> int:
        return int(self.figures["peak_bytes"] - self.figures["resident_bytes"])


def run(bench: Bench) -> None:
    results: list[Result] = []
    header = [*ROW, "Kernscope ms", "ONNX Runtime WebGPU ms", "Our speed", "PyTorch CUDA ms", "Our speed"]
    header += ["Kernels", "Our error", "ONNX Runtime's error"]
    bench.report.table("models", header, speed_rows(bench, results))
    header = [
        *ROW,
        "Weights MB",
        "Largest live set MB",
        "Peak in use MB",
        "Reserved MB",
        "Share of the bound",
    ]
    bench.report.table("memory", header, map(memory_cells, results))
    header = ["Model", "Type", f"Time at batch {BATCHES[1]}, against {BATCHES[0]}", "Activation memory"]
    bench.report.table("scaling", header, scaling_rows(results))


def speed_rows(bench: Bench, results: list[Result]) -> Iterator[Cells]:
    for workload in bench.workloads:
        results.append(measure(bench, workload))
        yield speed_cells(results[-1])
    ort = geometric_mean([result.speed_against(result.ort) for result in results])
    torch = geometric_mean([result.speed_against(result.torch) for result in results])
    yield ["Geometric mean", "", "", "", "", number(ort), "", number(torch), "", "", ""]


def measure(bench: Bench, workload: Workload) -> Result:
    figures, outputs = bench.kernscope.bench(workload)
    error = workload.error(outputs)
    bench.report.check(f"{workload.name}: the error", error, MAX_ERRORS[workload.precision])
    ort, ort_error = bench.ort.measure(ort_webgpu.measure, workload) or (None, None)
    torch = bench.torch.measure(torch_cuda.measure, workload)
    return Result(workload, figures, error, ort, ort_error, torch)


def speed_cells(result: Result) -> Cells:
    figures = result.figures
    cells = [
        *result.workload.cells,
        number(figures["median_ms"]) + ("" if figures["steady"] else " (drifting)"),
    ]
    for peer in result.ort, result.torch:
        cells += [str(peer) if peer else GAP, number(result.speed_against(peer))]
    return [*cells, str(figures["kernels"]), number(result.error, ".1e"), number(result.ort_error, ".1e")]


def memory_cells(result: Result) -> Cells:
    """The bound on what is reserved is 1.1 times the weights and 1.5 times the live set."""
    sizes = np.load(result.workload.sizes)
    weights = int(sizes["weights"])
    live_set = int(sizes["live"])
    reserved = result.figures["reserved_bytes"]
    columns = [weights, live_set, result.figures["peak_bytes"], reserved]
    megabytes = [number(size / 1e6, ".1f") for size in columns]
    share_of_bound = reserved / (1.1 * weights + 1.5 * live_set)
    return [*result.workload.cells, *megabytes, number(share_of_bound)]


def scaling_rows(results: list[Result]) -> Iterator[Cells]:
    """Compares the two batch sizes of each model and type."""
    for small, large in itertools.combinations(results, 2):
        model_and_type = small.workload.cells[:2]
        if large.workload.cells[:2] == model_and_type:
            time = ratio(large.figures["median_ms"], small.figures["median_ms"])
            memory = ratio(large.activation_bytes, small.activation_bytes)
            yield [*model_and_type, number(time, ".1f"), number(memory, ".1f")]
