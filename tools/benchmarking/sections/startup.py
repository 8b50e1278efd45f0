"""The first result of a process, and the first run at a new sequence length."""

import json
import statistics
import tempfile

from benchmarking import ort_webgpu
from benchmarking.bench import Bench
from benchmarking.isolation import Peer
from benchmarking.machine import SHADER_CACHE_VARIABLES
from benchmarking.report import Cells, number
from benchmarking.workloads import TOKENS, Workload

NEW_LENGTHS = [100, 37, 64, 7, 2, 129, 200, 256, 333, 512]


def first_results(bench: Bench) -> None:
    header = [
        "Model",
        "Type",
        "Kernscope ms, empty caches",
        "Warm caches",
        "ONNX Runtime WebGPU ms, empty",
        "Warm",
    ]
    rows = (first_result_cells(bench, workload) for workload in at_batch_one(bench))
    bench.report.table("first-results", header, rows)


def first_result_cells(bench: Bench, workload: Workload) -> Cells:
    """Each runtime starts twice on caches of its own, which the first process fills."""

    def ours(environment: dict[str, str]) -> float | None:
        figures, _ = bench.kernscope.bench(workload, 0, environment)
        return float(figures["first_result_ms"])

    def theirs(environment: dict[str, str]) -> float | None:
        peer = Peer(bench.ort.name, [])
        took = peer.measure(ort_webgpu.first_result_ms, workload, environment)
        peer.close()
        return took

    cells = workload.cells[:2]
    for start in ours, theirs:
        with tempfile.TemporaryDirectory() as caches:
            environment = dict.fromkeys(SHADER_CACHE_VARIABLES, caches)
            cold_ms = start(environment)
            warm_ms = start(environment)
        cells += [number(cold_ms, ".0f"), number(warm_ms, ".0f")]
    return cells


def new_lengths(bench: Bench) -> None:
    for workload in at_batch_one(bench):
        if (workload.network, workload.precision) == ("minilm", "f32"):
            with tempfile.TemporaryDirectory() as caches:
                environment = dict.fromkeys(SHADER_CACHE_VARIABLES, caches)
                rows = [[name, *length_cells(bench, workload, environment)] for name in ("Empty", "Warm")]
            header = ["Caches", "Median extra ms", "Worst", *(f"{length} tokens" for length in NEW_LENGTHS)]
            bench.report.table("new-lengths", header, rows)


def length_cells(bench: Bench, workload: Workload, environment: dict[str, str]) -> Cells:
    lengths = map(str, [TOKENS, *NEW_LENGTHS])
    printed = bench.kernscope.call("new_length_speed", workload.model, *lengths, environment=environment)
    _usual_length, *new_runs = map(json.loads, printed.splitlines())
    extras = [run["first_ms"] - run["warm_ms"] for run in new_runs]
    return [number(extra, ".1f") for extra in [statistics.median(extras), max(extras), *extras]]


def at_batch_one(bench: Bench) -> list[Workload]:
    return [workload for workload in bench.workloads if workload.batch == 1]
