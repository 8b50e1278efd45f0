"""Whole runs of the models that no kernel was tuned on."""

from benchmarking import ort_webgpu
from benchmarking.bench import Bench
from benchmarking.report import GAP, Cells, number, ratio
from benchmarking.untuned import TITLES, Untuned

# Past this, a result is wrong and not just rounded. Piper's flows amplify rounding the most.
MAX_ERROR = 1e-3


def run(bench: Bench) -> None:
    header = ["Model", "Kernscope ms", "ONNX Runtime WebGPU ms", "Our speed", "Kernels", "Our error"]
    bench.report.table("untuned", header, (cells(bench, model) for model in bench.untuned))


def cells(bench: Bench, model: Untuned) -> Cells:
    figures, outputs = bench.kernscope.bench(model)
    error = model.error(outputs)
    ours = figures["median_ms"]
    bench.report.check(f"{model.name}: the error", error, MAX_ERROR)
    ort, _ = bench.ort.measure(ort_webgpu.measure, model) or (None, None)
    peer = [str(ort), number(ratio(ort.median_ms, ours))] if ort else [GAP, GAP]
    return [TITLES[model.name], number(ours), *peer, str(figures["kernels"]), number(error, ".1e")]
