"""Profiles and results whose contents the tests know. Their times are made up."""

import json
import random
from pathlib import Path

ROOT = Path(__file__).parents[2]
MINILM = ROOT / "target/fixtures/minilm/model.onnx"

HOSTILE = "</script><img src=x onerror=alert(1)><!--\"'&amp;{{data}}${alert(2)}\\"


def small_profile():
    """`MatMul+Add` from 0.25 ms to 0.65 ms, and `Exp` until 0.75 ms, in a run of 1 ms."""
    return json.loads((ROOT / "crates/kernscope-profiler/src/report/sample_v1.json").read_text("utf-8"))


def long_profile(count, slowest):
    """Layers of ten kernels, of which the one at the index `slowest` takes 1 ms and each other far less."""
    profile = small_profile()
    chance = random.Random(0)
    kernels = []
    layers = [{"name": "model"}]
    now = 0.01
    for index in range(count):
        if index % 10 == 0:
            layers.append({"name": f"layer.{index // 10}", "parent": 0})
        ms = 1 if index == slowest else round(chance.uniform(0.005, 0.05), 6)
        own = {
            "name": f"Op{index % 9}",
            "op": f"Op{index % 9}",
            "nodes": [f"/model/layer.{index // 10}/node_{index}"],
            "layer": len(layers) - 1,
            "flops": int(10 ** chance.uniform(3, 6)),
            "bytes": int(10 ** chance.uniform(3, 6)),
            "bytes_in_use": chance.randrange(2_000_000, 2_600_000),
            "time_ms": ms,
            "host": {"start_ms": index * 0.004, "duration_ms": 0.003},
            "gpu": {"start_ms": now, "duration_ms": ms},
            "depth": 0,
        }
        kernels.append(profile["kernels"][index % 2] | own)
        now += ms
    return profile | {"kernels": kernels, "layers": layers, "spans": [], "profiled_wall_ms": now}


def check():
    def step(name, low, high, nans=0, infinities=0):
        values = {"min": low, "max": high, "nans": nans, "infinities": infinities}
        return {"name": name, "nodes": [f"/head/{name}"], "output": "f32[2, 8]", **values}

    finding = {"node": "/head/Exp", "op": "Exp", "layer": "head", "kind": "inf", "message": "It overflows."}
    return {
        "version": 1,
        "command": "check",
        "device": "Example GPU",
        "reference": None,
        "findings": [finding],
        "steps": [
            step("MatMul", -3.5, 120),
            step("Exp", 0.03, 1e30, infinities=2),
            step("Div", None, None, 16),
        ],
        "notes": ["The inputs were made up."],
        "repair": None,
    }


def comparison():
    result = check()
    errors = [(2e-7, 0), (0.25, 2e-7), (1e-7, 0.25)]
    for step, (error, inherited) in zip(result["steps"], errors, strict=True):
        step |= {"min": -1, "max": 1, "nans": 0, "infinities": 0}
        step |= {"error": error, "inherited": inherited, "tolerance": 1e-4}
    result["findings"][0] |= {"kind": "precision", "message": "It loses digits in f16."}
    return result | {"command": "compare", "reference": "f32", "repair": "--keep-f32 /head/Exp"}


def with_names(data, name, field=None):
    """Puts `name` in place of every string, but for those of the few fields that take fixed words."""
    if isinstance(data, dict):
        return {key: with_names(value, name, key) for key, value in data.items()}
    if isinstance(data, list):
        return [with_names(value, name, field) for value in data]
    is_free = isinstance(data, str) and field not in {"activity", "bound", "clock", "command", "fate"}
    return name if is_free else data
