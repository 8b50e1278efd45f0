"""Measures PyTorch on CUDA, which shows what the GPU can do.

Torch is imported within functions, so that only the process that measures it spends the time.
"""

import copy
import functools
from typing import TYPE_CHECKING

from benchmarking.timing import Timing, fastest
from benchmarking.workloads import Workload

if TYPE_CHECKING:
    import torch

MODULES = [__name__, "benchmarking.architectures"]
TYPES = {"f32": "float32", "f16": "float16"}
# Several kernels share one wait for the GPU, so that the wait adds little to each.
BURST = 10
COPIED_BYTES = 1 << 30


def measure(workload: Workload) -> Timing:
    """The faster of eager calls and a CUDA graph, from the host's input to the host's output."""
    import torch

    configure()
    x = torch.from_numpy(next(iter(workload.feed().values())))
    module = copy.deepcopy(on_gpu(workload.network)).to(getattr(torch, TYPES[workload.precision]))
    return fastest({"eager": lambda: module(x.cuda()).cpu(), "graph": CapturedRun(module, x)})


class CapturedRun:
    """A run of a CUDA graph, from `x` on the host to the output on the host."""

    def __init__(self, module: "torch.nn.Module", x: "torch.Tensor") -> None:
        import torch

        # The graph reads the module's weights, but does not keep them alive.
        self._module = module
        self._x = x
        self._resident = x.cuda()
        self._graph = torch.cuda.CUDAGraph()
        # The first call compiles and tunes, which cannot be captured.
        expected = module(self._resident).cpu()
        with torch.cuda.graph(self._graph):
            self._y = module(self._resident)
        torch.testing.assert_close(self(), expected, rtol=0, atol=1e-2 * expected.abs().max().item())

    def __call__(self) -> "torch.Tensor":
        self._resident.copy_(self._x)
        self._graph.replay()
        return self._y.cpu()


def load_libraries() -> None:
    """CUDA loads each library at its first use, which is best done while the models are being made."""
    import torch

    configure()
    for dtype in TYPES.values():
        x = torch.ones(8, 8, 8, 8, device="cuda", dtype=getattr(torch, dtype))
        torch.nn.functional.scaled_dot_product_attention(x, x, x @ x)
        torch.nn.functional.conv2d(x, x).cpu()


def teraflops(size: int, precision: str) -> float:
    """The rate of cuBLAS on a square matmul."""
    import torch

    configure()
    dtype = getattr(torch, TYPES[precision])
    left, right, result = (torch.randn(size, size, device="cuda", dtype=dtype) for _ in range(3))

    def burst() -> None:
        for _ in range(BURST):
            torch.mm(left, right, out=result)
        torch.cuda.synchronize()

    return BURST * 2 * size**3 / fastest({"burst": burst}).median_ms / 1e9


def copy_gigabytes_a_second() -> float:
    """It counts the bytes that are read and those that are written."""
    import torch

    source, target = (torch.randn(COPIED_BYTES // 4, device="cuda") for _ in range(2))

    def burst() -> None:
        for _ in range(BURST):
            target.copy_(source)
        torch.cuda.synchronize()

    return BURST * 2 * COPIED_BYTES / fastest({"burst": burst}).median_ms / 1e6


@functools.lru_cache(maxsize=1)
def on_gpu(network: str) -> "torch.nn.Module":
    import torch

    from benchmarking import architectures

    with torch.device("cuda"):
        return architectures.build(network, "sdpa")


def configure() -> None:
    import torch

    torch.set_grad_enabled(False)
    # TF32 keeps ten bits of each mantissa, so it is no peer of an f32 kernel.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
