"""Single ONNX operators on tensors that stay on the GPU."""

from typing import NamedTuple

from benchmarking import single_nodes
from benchmarking.bench import Bench
from benchmarking.report import Cells, number
from benchmarking.single_nodes import SingleNode
from benchmarking.workloads import MAX_ERRORS


class Measurement(NamedTuple):
    run_ms: float
    # Each input counts as read once, and the output as written once.
    gigabytes_a_second: float
    error: float


def attention(bench: Bench) -> None:
    def cells(node: SingleNode) -> Cells:
        run_ms, _, error = measure(bench, node)
        teraflops = single_nodes.attention_flops(node.operation) / run_ms / 1e9
        return [node.operation.title, number(run_ms, ".3f"), number(teraflops, ".0f"), number(error, ".1e")]

    bench.report.table("attention", ["Attention", "ms", "TFLOP/s", "Error"], map(cells, bench.attention))


def streaming(bench: Bench) -> None:
    """The first of the nodes is a negation, which gives the bandwidth."""
    measurements = [measure(bench, node) for node in bench.streaming]
    rows = []
    for node, (_, rate, error) in zip(bench.streaming, measurements, strict=True):
        share = rate / measurements[0].gigabytes_a_second
        rows.append(
            [node.operation.title, node.precision, number(rate, ".0f"), number(share), number(error, ".1e")]
        )
    bench.report.table("operators", ["Operator", "Type", "GB/s", "Share", "Error"], rows)


def measure(bench: Bench, node: SingleNode) -> Measurement:
    run_ms, outputs = bench.kernscope.run_resident(node)
    error = node.error(outputs)
    bench.report.check(f"{node.name}: the error", error, MAX_ERRORS[node.precision])
    moved_bytes = node.input_bytes + outputs["y"].nbytes
    return Measurement(run_ms, moved_bytes / run_ms / 1e6, error)
