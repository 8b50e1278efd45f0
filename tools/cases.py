"""Reads and writes cases in the layout of ONNX's tests, which the `conformance` runner reads."""

import json
from pathlib import Path

import onnx
from onnx import numpy_helper

from oracle import Arrays


def write_data_set(case: Path, index: int, inputs: Arrays, outputs: Arrays) -> None:
    """The files go by position, so the arrays must come in the model's order."""
    folder = case / f"test_data_set_{index}"
    folder.mkdir()
    for role, arrays in ("input", inputs), ("output", outputs):
        for position, (name, array) in enumerate(arrays.items()):
            tensor = numpy_helper.from_array(array, name)
            (folder / f"{role}_{position}.pb").write_bytes(tensor.SerializeToString())


def write_tolerances(case: Path, relative: float, absolute: dict[str, float]) -> None:
    text = json.dumps({"rtol": relative, "atol_by_output": absolute}, indent=2)
    (case / "data.json").write_text(text + "\n", encoding="utf-8")


def read_arrays(case: Path, index: int, role: str) -> Arrays:
    """The inputs or the outputs of a data set, by name."""
    tensors = map(onnx.load_tensor, sorted(case.glob(f"test_data_set_{index}/{role}_*.pb")))
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
