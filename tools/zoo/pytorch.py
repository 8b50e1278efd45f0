"""Loads models into PyTorch, and exports them with either of its exporters."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from oracle import Arrays

# For an input or an output, the name of each axis whose size is left open.
Axes = dict[str, dict[int, str]]


@dataclass(frozen=True)
class Weights:
    """A model of `transformers`. Its default configuration with `settings` is the published architecture."""

    model_class: str
    repository: str
    revision: str
    settings: dict[str, Any]

    def load(self, seeded: bool) -> torch.nn.Module:
        model_class = getattr(transformers, self.model_class)
        if not seeded:
            return model_class.from_pretrained(self.repository, revision=self.revision, dtype=torch.float32)
        torch.manual_seed(0)
        return model_class(model_class.config_class(**self.settings))


class Function(torch.nn.Module):
    """A model behind a function from tensors to tensors, which is all that a file can hold."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> object:
        return self.call(self.model, *inputs)

    def trace(self, case: Path, inputs: Arrays, outputs: list[str], axes: Axes, opset: int) -> None:
        """The older exporter, which made most files that exist. It spells shapes and norms out."""
        self._export(case, inputs, outputs, dynamo=False, dynamic_axes=axes, opset_version=opset)

    def capture(self, case: Path, inputs: Arrays, outputs: list[str], axes: Axes) -> None:
        """The exporter built on `torch.export`. It puts the weights in a file of external data."""
        shapes = (tuple(axes.get(name) for name in inputs),) if axes else None
        self._export(case, inputs, outputs, dynamo=True, dynamic_shapes=shapes, verbose=False)

    def _export(self, case: Path, inputs: Arrays, outputs: list[str], **options: object) -> None:
        example = tuple(torch.from_numpy(array) for array in inputs.values())
        with torch.no_grad():
            torch.onnx.export(
                self, example, case / "model.onnx", input_names=list(inputs), output_names=outputs, **options
            )
