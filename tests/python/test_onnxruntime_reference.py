"""`against="onnxruntime"`."""

import numpy as np
import pytest

import kernscope
from models import CASES, DENSE, parse

# It copies its input, so it is wrong for any op that it replaces.
COPY = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) { y[id.x] = x[id.x]; }
}"""

CHAIN = parse("""
    chain (float[2, 8] x) => (float[2, 8] y) {
        grown = Exp(x)
        shares = Softmax(grown)
        parts = SplitToSequence(shares)
        joined = ConcatFromSequence<axis = 0>(parts)
        y = Sin(joined)
    }""")


@pytest.fixture(scope="module")
def wrong_softmax():
    device = kernscope.Device("gpu")
    device.register(kernscope.WgslKernel("Softmax", COPY))
    return device


def test_every_node_is_compared_on_the_same_made_up_inputs(device):
    diagnosis = kernscope.compare(CHAIN, against="onnxruntime", device=device)
    assert diagnosis.passed, diagnosis
    assert [step["nodes"] for step in diagnosis.steps] == [["grown"], ["shares"], ["joined"], ["y"]]
    assert diagnosis.to_dict()["reference"].startswith("ONNX Runtime 1.")


def test_only_the_node_that_differs_is_named(wrong_softmax, tmp_path):
    model = kernscope.Model(CHAIN, device=wrong_softmax)
    assert [finding.node for finding in kernscope.compare(model, against="onnxruntime").findings] == [
        "shares"
    ]
    assert kernscope.reduce(model, to=tmp_path / "bug", against="onnxruntime").nodes == ["shares"]


def test_inputs_may_be_a_cases_own_or_of_numpys_types():
    assert kernscope.compare(CASES / "field/softmax_masked", against="onnxruntime", device="cpu")
    assert kernscope.compare(DENSE, {"x": np.ones((2, 3))}, against="onnxruntime", device="cpu")
    assert kernscope.compare(DENSE, shapes={"x": [5, 3]}, against="onnxruntime", device="cpu")


def test_a_model_that_it_cannot_run_has_no_reference():
    device = kernscope.Device("cpu")
    device.register(kernscope.CustomOp("Twice", ["x"], reference=lambda x: 2 * x))
    model = parse("g (float[2] x) => (float[2] y) { y = com.example.Twice(x) }")
    with pytest.raises(kernscope.UnsupportedError, match=r"ONNX Runtime cannot run the model.*Twice"):
        kernscope.compare(model, against="onnxruntime", device=device)


# As in real exports, a branch calls its result as the node does, and two branches call a tensor alike.
BRANCHES = parse("""
    branches (float[2, 8] x, bool outer) => (float[2, 8] y, float[2, 8] z) {
        y = If(outer) <
            then_branch = first () => (float[2, 8] y) <float limit = {1000}> {
                grown = Exp(x)
                top = ReduceMax<keepdims = 0>(grown)
                inner = Less(top, limit)
                y = If(inner) <
                    then_branch = second () => (float[2, 8] waves) {
                        shares = Softmax(grown)
                        alike = Neg(shares)
                        waves = Sin(alike)
                    },
                    else_branch = third () => (float[2, 8] flat) { flat = Tanh(grown) }>
            },
            else_branch = fourth () => (float[2, 8] negated) { negated = Neg(x) }>
        z = If(outer) <
            then_branch = fifth () => (float[2, 8] alike) { alike = Cos(x) },
            else_branch = sixth () => (float[2, 8] alike) { alike = Abs(x) }>
    }""")


@pytest.mark.parametrize(("outer", "wrong"), [(True, ["Softmax"]), (False, [])])
def test_nodes_inside_the_branches_that_are_taken_are_compared(wrong_softmax, outer, wrong):
    diagnosis = kernscope.compare(
        BRANCHES, {"outer": np.array(outer)}, against="onnxruntime", device=wrong_softmax
    )
    assert [finding.op for finding in diagnosis.findings] == wrong
    assert diagnosis.notes == []
