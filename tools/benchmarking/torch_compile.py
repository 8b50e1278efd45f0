"""Measures `torch.compile` in a CUDA graph, which is the fastest that PyTorch runs a model.

Torch is imported within functions, so that only the processes that measure it spend the time.
"""

import functools

from benchmarking import torch_cuda
from benchmarking.isolation import Peer
from benchmarking.timing import Timing, fastest
from benchmarking.workloads import Workload, relative_error, seeded_inputs

CONVOLUTIONAL = {"resnet50", "image_decoder"}


class Compilation:
    """Starts at once to compile a workload, in a process for each layout, which keeps the result."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._variants = []
        for channels_last in (False, True) if workload.network in CONVOLUTIONAL else (False,):
            peer = Peer(f"torch.compile of {workload.name}", [])
            peer.prepare(compile_ahead, workload, channels_last)
            self._variants.append((peer, channels_last))

    def wait_until_idle(self) -> None:
        for peer, _ in self._variants:
            peer.wait_until_idle()

    def measure(self) -> tuple[Timing, float | None] | None:
        """The time of the faster layout, and its error."""
        results = []
        for peer, channels_last in self._variants:
            if peer.is_prepared() and (result := peer.measure(measure, self.workload, channels_last)):
                results.append(result)
        return min(results, key=lambda result: result[0], default=None)


def compile_ahead(workload: Workload, channels_last: bool) -> None:
    compiled_run(workload, channels_last)


def measure(workload: Workload, channels_last: bool) -> tuple[Timing, float | None]:
    run = compiled_run(workload, channels_last)
    timing = fastest({"channels last" if channels_last else "graph": run})
    # Our MiniLM is the published graph, whose weights are not the module's.
    if workload.network == "minilm":
        return timing, None
    return timing, relative_error(run().numpy(), workload.expected_output())


@functools.cache
def compiled_run(workload: Workload, channels_last: bool) -> torch_cuda.CapturedRun:
    import torch

    from benchmarking import architectures

    torch_cuda.configure()
    # The weights are seeded on the host, as those of the export are.
    module = architectures.build(workload.network, "sdpa").to("cuda", torch.float16)
    if channels_last:
        module = module.to(memory_format=torch.channels_last)
    x = torch.from_numpy(next(iter(seeded_inputs(workload.network, workload.batch).values())))
    if x.is_floating_point():
        x = x.half()
    return torch_cuda.CapturedRun(torch.compile(module, dynamic=False), x)
