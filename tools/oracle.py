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


def expected_outputs(model: Path, inputs: Arrays) -> Arrays:
    return Oracle(model).run(inputs)


def save(path: Path, arrays: Arrays) -> None:
    np.savez(path, allow_pickle=False, **arrays)
