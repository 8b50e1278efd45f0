"""Turns a folder with a model into a case, by recording what ONNX Runtime makes of some inputs."""

from pathlib import Path

import numpy as np

import cases
from oracle import Arrays, Oracle

# An output may be off by this share of its greatest magnitude. In f32, only the order of sums differs.
F32_SHARE = 1e-4
# The bound of an output that need only have the right shape and be finite.
ANY_FINITE = float(np.finfo(np.float32).max)


def record(
    case: Path, data_sets: list[Arrays], share: float = F32_SHARE, absolute: dict[str, float] | None = None
) -> None:
    """Saves each set of inputs with its outputs. `absolute` names the outputs with a bound of their own."""
    oracle = Oracle(case / "model.onnx")
    peaks: dict[str, float] = {}
    for index, inputs in enumerate(data_sets):
        outputs = oracle.run(inputs)
        cases.write_data_set(case, index, inputs, outputs)
        for name, output in outputs.items():
            peaks[name] = max(peaks.get(name, 0.0), float(np.abs(output).max()))
    cases.write_tolerances(case, 0.0, {name: share * peak for name, peak in peaks.items()} | (absolute or {}))
