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


def node(name, op, inputs, fate="view", **fields):
    """A source node, whose one output has its name."""
    layer = name.strip("/").rpartition("/")[0]
    return {
        "name": name,
        "op": op,
        "fate": fate,
        "layer": layer,
        "inputs": inputs,
        "outputs": [name],
        **fields,
    }


def profile_of(nodes, kernels):
    """A profile of source nodes that read `x`, and of kernels as (name, names of nodes, milliseconds)."""
    profile = small_profile()
    saved = []
    now = 0.01
    for name, sources, ms in kernels:
        own = {"name": name, "op": name.split("+")[0], "nodes": sources, "time_ms": ms, "layer": None}
        times = {"spread": None, "gpu": {"start_ms": now, "duration_ms": ms}, "depth": 0}
        saved.append(profile["kernels"][0] | own | times | {"winnable_ms": ms / 2})
        now += ms
    own = {"kernels": saved, "source_nodes": nodes, "outputs": [{"name": nodes[-1]["name"]}]}
    return profile | own | {"layers": [], "spans": [], "profiled_wall_ms": now, "wall_ms": now}


def transformer(slow_ms=4):
    """Six blocks of 2 ms, but for the `Softmax` of the fourth, which takes `slow_ms` in place of 1."""
    nodes = [node("/Shape", "Shape", ["x"], "folded"), node("/embed", "Gather", ["table", "x"])]
    kernels = [("Gather", ["/embed"], 0.1)]
    previous = "/embed"
    for block in range(6):
        matmul, add, view, softmax, residual = (
            f"/blocks.{block}/{name}" for name in ["dense/MatMul", "dense/Add", "Reshape", "Softmax", "Add"]
        )
        origin = {
            "module": f"blocks.{block}.dense",
            "location": "/src/net.py:42",
            "code": "y = self.dense(x)",
        }
        nodes += [
            node(matmul, "MatMul", [previous, "weight"], **origin),
            node(add, "Add", [matmul, "bias"], **origin),
            node(view, "Reshape", [add, "/Shape"]),
            node(softmax, "Softmax", [view]),
            node(residual, "Add", [softmax, previous]),
        ]
        kernels += [
            ("MatMul+Add", [matmul, add], 0.75),
            ("Softmax", [softmax], slow_ms if block == 3 else 1),
            ("Add", [residual], 0.25),
        ]
        previous = residual
    nodes.append(node("logits", "Tanh", [previous]))
    profile = profile_of(nodes, [*kernels, ("Tanh", ["logits"], 0.1)])
    for block, kernel in enumerate(profile["kernels"][1:-1:3]):
        kernel |= {"module": f"blocks.{block}.dense", "location": "/src/net.py:42"}
    return profile


def transformer_check():
    """The `Softmax` of the fourth block makes a NaN, which all later steps carry."""
    profile = transformer()
    culprit = "/blocks.3/Softmax"

    def steps(groups):
        first = next(at for at, (_, nodes) in enumerate(groups) if culprit in nodes)
        figures = {"output": "f32[1, 16, 1536]", "min": -1, "infinities": 0}
        return [
            {"name": name, "nodes": nodes, "max": 1 + at, "nans": 16 * (at >= first), **figures}
            for at, (name, nodes) in enumerate(groups)
        ]

    origin = {"module": "blocks.3", "location": "/src/net.py:57", "code": "y = y.softmax(-1)"}
    finding = {"node": culprit, "op": "Softmax", "kind": "nan", "message": "A row is masked.", **origin}
    return check() | {
        "model": "net.onnx",
        "findings": [finding],
        "steps": steps([(kernel["name"], kernel["nodes"]) for kernel in profile["kernels"]]),
        "nodes": steps([(one["op"], [one["name"]]) for one in profile["source_nodes"][1:]]),
        "source_nodes": profile["source_nodes"],
        "inputs": profile["inputs"],
        "outputs": ["logits"],
    }


def transformer_comparison():
    """The first kernel of the fifth block is wrong."""
    result = transformer_check()
    wrong = 13
    for at, step in enumerate(result["steps"]):
        errors = {"error": 0.25 if at == wrong else 1e-7, "inherited": 0.25 * (at > wrong), "tolerance": 1e-4}
        step |= errors | {"nans": 0}
    result["findings"][0] |= {"node": "/blocks.4/dense/MatMul", "op": "MatMul", "kind": "mismatch"}
    return result | {"command": "compare", "reference": "cpu", "nodes": []}


def transformer_diff():
    """One `Softmax` takes 3 ms more, and the first `MatMul+Add` 0.5 ms less."""
    after = transformer() | {"title": "new.onnx"}
    after["kernels"][1]["time_ms"] = 0.25
    return [transformer(slow_ms=1), after]


def with_names(data, name, field=None):
    """Puts `name` in place of every string, but for those of the few fields that take fixed words."""
    if isinstance(data, dict):
        return {key: with_names(value, name, key) for key, value in data.items()}
    if isinstance(data, list):
        return [with_names(value, name, field) for value in data]
    is_free = isinstance(data, str) and field not in {"activity", "bound", "clock", "command", "fate"}
    return name if is_free else data
