"""Single kernels beside the limits of the GPU, and the cost of starting one. Examples measure them."""

import re

from benchmarking import torch_cuda
from benchmarking.bench import Bench
from benchmarking.report import Cells, number, ratio

ALIGNED = 4096
ODD = [4095, 4097]
RATE = re.compile(r"^(\d+)x\S+ (f\d\d): ([\d.]+) TFLOP/s", re.MULTILINE)


def matmuls(bench: Bench) -> None:
    printed = bench.kernscope.call("matmul_speed", *(f"{size}x{size}x{size}" for size in [ALIGNED, *ODD]))
    rates = {(precision, int(size)): float(rate) for size, precision, rate in RATE.findall(printed)}
    if not rates:
        raise ValueError(f"`matmul_speed` printed no rate: {printed}")

    def cells(precision: str, size: int) -> Cells:
        ours = rates[precision, size]
        cublas = bench.torch.measure(torch_cuda.teraflops, size, precision)
        shares = [ratio(ours, cublas), ratio(ours, rates[precision, ALIGNED])]
        return [f"{size}³", precision, number(ours, ".1f"), number(cublas, ".1f"), *map(number, shares)]

    header = ["Matmul", "Type", "Kernscope TFLOP/s", "cuBLAS", "Share of cuBLAS", f"Share of our {ALIGNED}³"]
    bench.report.table("matmuls", header, (cells(*row) for row in rates))


def bandwidth(bench: Bench) -> None:
    printed = bench.kernscope.call("bandwidth_speed")
    copy = number(bench.torch.measure(torch_cuda.copy_gigabytes_a_second), ".0f")
    bench.report.text("bandwidth", f"{printed}\nA copy in CUDA moves {copy} GB/s.")


def overhead(bench: Bench) -> None:
    bench.report.text("overhead", f"```text\n{bench.kernscope.call('overhead_speed')}```")
