"""Writes cases in the layout of ONNX's tests, which the `conformance` runner reads."""

import json
from pathlib import Path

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
