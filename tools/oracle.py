"""ONNX Runtime's CPU provider, which shares no code with Kernscope and so can judge its outputs."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# ONNX Runtime reads this as it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

Arrays = dict[str, NDArray[Any]]


class Oracle:
    """Runs a graph as it is written, without the fusions whose results it is there to check."""

    def __init__(self, model: Path | bytes, threads: int = 1) -> None:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = threads
        # A failure is raised, so it need not be logged as well.
        options.log_severity_level = 4
        self._session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def run(self, inputs: Arrays) -> Arrays:
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, inputs), strict=True))

    def run_in_place(self, inputs: Arrays, shared: dict[str, str]) -> Arrays:
        """Each output in `shared` takes the memory of a copy of the input that it names."""
        values = {name: ort.OrtValue.ortvalue_from_numpy(array.copy()) for name, array in inputs.items()}
        binding = self._session.io_binding()
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)
        names = [output.name for output in self._session.get_outputs()]
        for name in names:
            if name in shared:
                binding.bind_ortvalue_output(name, values[shared[name]])
            else:
                binding.bind_output(name)
        self._session.run_with_iobinding(binding)
        return dict(zip(names, binding.copy_outputs_to_cpu(), strict=True))


def expected_outputs(model: Path, inputs: Arrays) -> Arrays:
    return Oracle(model).run(inputs)


def save(path: Path, arrays: Arrays) -> None:
    np.savez(path, allow_pickle=False, **arrays)
