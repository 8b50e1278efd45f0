"""Times Kernscope beside its peers on one GPU, from host inputs to host outputs, and prints Markdown.

Every output is compared with that of ONNX Runtime's CPU provider. The exit status is 1 if Kernscope's
f32 error is above 1e-4, or if anything could not be measured.

The peers need the packages onnxruntime-ep-webgpu and torch (with CUDA), besides those of requirements.txt.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import minilm
from benchmarking import cublas, kernscope, ort_webgpu
from benchmarking.isolation import Failure, isolated
from benchmarking.measurement import Runtime, Workload
from benchmarking.report import Report

TOLERANCE = 1e-4


def workloads(arguments: argparse.Namespace) -> list[Workload]:
    """Lists what is measured. Another model needs only its rows here."""
    return [
        Workload.with_reference(f"MiniLM {shape}", arguments.model, minilm.padded_batch(shape))
        for shape in arguments.shapes
    ]


def runtimes(binary: Path) -> list[Runtime]:
    return [
        Runtime("Kernscope, f32", partial(kernscope.measure, binary, []), TOLERANCE),
        Runtime("Kernscope, f16", partial(kernscope.measure, binary, ["--precision", "f16"])),
        Runtime("ONNX Runtime WebGPU, f32", ort_webgpu.measure_plain),
        Runtime("ONNX Runtime WebGPU, f32, graph capture", ort_webgpu.measure_captured),
    ]


def measure_model(workload: Workload, runtime: Runtime, report: Report) -> None:
    label = f"{workload.name} on {runtime.name}"
    result = isolated(label, partial(runtime.score, workload))
    if isinstance(result, Failure):
        report.models.append([workload.name, runtime.name, "failed", ""])
        report.problems.append(f"{label}: {result.reason}")
        return
    report.models.append([workload.name, runtime.name, f"{result.median_ms:.2f}", f"{result.error:.1e}"])
    if not runtime.accepts(result.error):
        report.problems.append(f"{label}: the error is {result.error:.1e}, not within {runtime.tolerance}")


def measure_product(precision: str, report: Report) -> None:
    label = f"cuBLAS, {precision}"
    result = isolated(label, partial(cublas.teraflops, precision))
    if isinstance(result, Failure):
        report.problems.append(f"{label}: {result.reason}")
    cell = "failed" if isinstance(result, Failure) else f"{result:.1f}"
    report.products.append([f"{cublas.SIZE}³", label, cell])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kernscope", type=Path, required=True, metavar="BINARY", help="a release build")
    parser.add_argument("--model", type=Path, required=True, metavar="FILE", help="MiniLM's model.onnx")
    parser.add_argument("--shapes", type=minilm.parse_shapes, default="1x128,32x128", help="(%(default)s)")
    arguments = parser.parse_args()
    for path in (arguments.kernscope, arguments.model):
        if not path.is_file():
            parser.error(f"there is no file {path}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    report = Report()
    for workload in workloads(arguments):
        for runtime in runtimes(arguments.kernscope.resolve()):
            measure_model(workload, runtime, report)
    for precision in cublas.TORCH_TYPES:
        measure_product(precision, report)

    print(report.markdown(), flush=True)
    for problem in report.problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if report.problems else 0


if __name__ == "__main__":
    sys.exit(main())
