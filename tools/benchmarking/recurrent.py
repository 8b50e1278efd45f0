"""Recurrent networks in f16, with seeded weights, both to export and to time in PyTorch."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx

import oracle
from benchmarking import torch_cuda
from benchmarking.timing import Timing, fastest
from benchmarking.workloads import NamedTask

if TYPE_CHECKING:
    import torch

LAYERS = 2
WIDTH = 256
STEPS = 500
CELLS_AND_BATCHES = (("LSTM", 1), ("LSTM", 16), ("GRU", 1))


@dataclass(frozen=True)
class RecurrentNetwork(NamedTask):
    folder: Path
    cell: str
    batch: int

    @property
    def name(self) -> str:
        return f"{self.cell.lower()}_f16_{self.batch}"

    def named_sizes(self) -> dict[str, int]:
        return {}

    def build(self) -> "torch.nn.Module":
        # Only the processes that export or measure spend the seconds that these imports take.
        import torch

        from zoo.pytorch import Function

        torch.manual_seed(0)
        layers = getattr(torch.nn, self.cell)(WIDTH, WIDTH, LAYERS, bidirectional=True)
        return Function(layers, lambda network, x: network(x)[0])

    def prepare(self) -> None:
        import torch
        from onnxruntime.transformers.float16 import convert_float_to_float16

        if self.expected.exists():
            return
        x = np.random.default_rng(0).standard_normal((STEPS, self.batch, WIDTH), np.float32)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            example = (torch.from_numpy(x),)
            torch.onnx.export(
                self.build(), example, self.model, dynamo=False, opset_version=17, input_names=["x"]
            )
            expected = oracle.expected_outputs(self.model, {"x": x})
            onnx.save(convert_float_to_float16(onnx.load(self.model), keep_io_types=False), self.model)
        oracle.save(self.inputs, {"x": x.astype(np.float16)})
        oracle.save(self.expected, expected)

    def measure_in_torch(self) -> Timing:
        """The faster of eager calls and a CUDA graph, from the host's input to the host's output."""
        import torch

        torch_cuda.configure()
        x = torch.from_numpy(self.feed()["x"])
        module = self.build().cuda().half()
        return fastest({"eager": lambda: module(x.cuda()).cpu(), "graph": torch_cuda.CapturedRun(module, x)})


def all_in(folder: Path) -> list[RecurrentNetwork]:
    return [RecurrentNetwork(folder, cell, batch) for cell, batch in CELLS_AND_BATCHES]
