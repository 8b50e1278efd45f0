"""Workloads in int8, as ONNX Runtime's `quantize_dynamic` writes them with its defaults."""

import logging
from dataclasses import dataclass
from pathlib import Path

import oracle
from benchmarking import workloads
from benchmarking.workloads import Task, Workload

NETWORKS_AND_BATCHES = (("minilm", 1), ("minilm", 32), ("bert", 1), ("bert", 32))


@dataclass(frozen=True)
class QuantisedWorkload(Task):
    """Its expected output is that of the int8 file."""

    original: Workload

    @property
    def name(self) -> str:
        return f"{self.original.network}_int8_{self.original.batch}"

    @property
    def model(self) -> Path:
        return self.original.folder / f"{self.name}.onnx"

    @property
    def inputs(self) -> Path:
        return self.original.inputs

    @property
    def expected(self) -> Path:
        return self.original.folder / f"{self.name}_expected.npz"

    def named_sizes(self) -> dict[str, int]:
        return self.original.named_sizes()

    def prepare(self, minilm_graph: Path) -> None:
        """Writes the original's files too, unless they are there."""
        from onnxruntime.quantization import quantize_dynamic

        original = self.original
        workloads.prepare(original.folder, original.network, original.batch, minilm_graph)
        if self.expected.exists():
            return
        # The quantiser advises running its own optimiser first, which would change the graph that f32 runs.
        logging.disable(logging.WARNING)
        quantize_dynamic(original.model, self.model)
        oracle.save(self.expected, oracle.Oracle(self.model, threads=4).run(self.feed()))


def all_in(folder: Path) -> list[QuantisedWorkload]:
    originals = [Workload(folder, network, "f32", batch) for network, batch in NETWORKS_AND_BATCHES]
    return [QuantisedWorkload(original) for original in originals]
