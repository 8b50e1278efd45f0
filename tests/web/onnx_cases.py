"""Packs cases in the layout of ONNX's tests into JSON, which run_cases.js runs in a browser.

As a script, it packs the whole suite, for a browser on another machine: onnx_cases.py FILE.json
"""

import base64
import json
import sys
from pathlib import Path

import onnx
from onnx import numpy_helper

ROOT = Path(__file__).parents[2]
SUITE = ROOT / "target/fixtures/onnx-suite/onnx/backend/test/data/node"
OWN_CASES = [ROOT / "tests/cases/field", ROOT / "tests/cases/results"]
# The cases with these grades do not give the suite's values on any backend.
FAILING_GRADES = {"disputed", "noise", "random", "refused"}
TYPES = {"bool", "bfloat16", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]
}


def own_folders():
    return [folder for cases in OWN_CASES for folder in sorted(cases.iterdir())]


def suite_folders():
    """Those that pass on the other backends."""
    failing = set()
    for line in (ROOT / "tests/cases/expected_failures.txt").read_text().splitlines():
        if not line.startswith("#"):
            name, grade, _reason = line.split(": ", 2)
            if grade in FAILING_GRADES:
                failing.add(name)
    return [folder for folder in sorted(SUITE.iterdir()) if folder.name not in failing]


def pack_all(folders):
    """Leaves out the cases with a port that JavaScript has no tensor for, such as a sequence."""
    cases = [pack(folder) for folder in folders]
    return [case for case in cases if case is not None]


def pack(folder):
    contents = (folder / "model.onnx").read_bytes()
    graph = onnx.load_from_string(contents).graph
    weights = {weight.name for weight in graph.initializer}
    inputs = [port for port in graph.input if port.name not in weights]
    if not all(port.type.HasField("tensor_type") for port in [*inputs, *graph.output]):
        return None
    settings_file = folder / "data.json"
    settings = json.loads(settings_file.read_text()) if settings_file.exists() else {}

    runs = []
    for data in sorted(folder.glob("test_data_set_*")):
        feeds = {port.name: pack_tensor(data / f"input_{at}.pb") for at, port in enumerate(inputs)}
        outputs = {port.name: pack_tensor(data / f"output_{at}.pb") for at, port in enumerate(graph.output)}
        if any(tensor["type"] not in TYPES for tensor in [*feeds.values(), *outputs.values()]):
            return None
        for name, output in outputs.items():
            output["atol"] = settings.get("atol_by_output", {}).get(name, settings.get("atol", 1e-7))
            output["rtol"] = settings.get("rtol", 1e-3)
        runs.append({"feeds": feeds, "outputs": outputs})
    return {"name": folder.name, "model": encode(contents), "runs": runs}


def pack_tensor(path):
    array = numpy_helper.to_array(onnx.load_tensor(path))
    return {"type": array.dtype.name, "dims": array.shape, "bytes": encode(array.tobytes())}


def encode(contents):
    return base64.b64encode(contents).decode()


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(pack_all(own_folders() + suite_folders())))
