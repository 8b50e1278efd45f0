"""`--keep`, saved tensors and `reduce` reach inside branches, loops and functions."""

import json

import numpy as np
import onnx
import pytest

from cases import read_arrays
from oracle import Oracle
from text_models import parse

X = np.float32([4, 9])


def nested():
    """A loop in a branch, whose body calls a function. The third iteration takes the root of -1."""
    return parse(
        """g (float[2] x, bool c) => (float[2] y) <int64 n = {3}, float step = {2.5}> {
            y = If(c) <
                then_branch = t () => (float[2] y) {
                    start = Abs(x)
                    last, roots = Loop(n, c, start) <
                        body = b (int64 i, bool go, float[2] v) => (bool more, float[2] w, float[2] root) {
                            more = Identity(go)  root = my.Root<slope = 1.0>(v)  w = Sub(v, step) }>
                    y = ReduceSum<keepdims = 0>(roots, first) },
                else_branch = e () => (float[2] negated) { negated = Neg(x) }> }""",
        "Root <slope> (a) => (r) { bent = LeakyRelu<alpha: float = @slope>(a)  r = Sqrt(bent) }",
        first=np.array([0]),
    )


@pytest.fixture(autouse=True)
def model(tmp_path):
    model = nested()
    model.graph.node[0].name = "branch"
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", x=X, c=True)
    np.savez(tmp_path / "healthy.npz", x=X + 5, c=True)


def test_keep_gives_each_iteration_and_nothing_of_a_branch_that_is_not_taken(kernscope, tmp_path):
    kept = "--keep start --keep w --keep LeakyRelu --keep negated"
    result = kernscope(f"run model.onnx --inputs in.npz {kept} --outputs out.npz")
    saved = np.load(tmp_path / "out.npz")
    iterations = [f"{name}[{index}]" for name in ("w", "root/bent") for index in range(3)]
    assert list(saved) == ["y", "start", *iterations]
    assert saved["w[1]"].tolist() == saved["root/bent[2]"].tolist() == [-1, 4]
    assert "'negated' is in a branch that these inputs do not take" in result.stderr


@pytest.mark.parametrize(
    ("wrong", "node"),
    [("start", "start"), ("w[1]", "w"), ("root/bent[2]", "root/bent"), ("y", "y")],
)
def test_a_saved_tensor_that_differs_names_its_node(kernscope, tmp_path, wrong, node):
    kernscope("run model.onnx --inputs healthy.npz --keep start --keep w --keep bent --outputs right.npz")
    kernscope("compare model.onnx --inputs healthy.npz --against right.npz")

    right = dict(np.load(tmp_path / "right.npz"))
    np.savez(tmp_path / "wrong.npz", **{**right, wrong: right[wrong] * 1.5})
    kernscope("compare model.onnx --inputs healthy.npz --against wrong.npz --json found.json", status=1)
    assert json.loads((tmp_path / "found.json").read_text())["findings"][0]["node"] == node

    kernscope("reduce model.onnx --inputs healthy.npz --against wrong.npz --to bug")
    assert [node.name for node in onnx.load(tmp_path / "bug/model.onnx").graph.node] == [node]


def test_a_tensor_of_a_loop_may_be_saved_as_a_stack(kernscope, tmp_path):
    outputs = Oracle(tmp_path / "model.onnx").run({"x": X + 5, "c": np.array(True)})
    stack = np.float32([[6.5, 11.5], [4, 9], [1.5, 6.5]])
    np.savez(tmp_path / "right.npz", w=stack, **outputs)
    assert (
        "Not compared" not in kernscope("compare model.onnx --inputs healthy.npz --against right.npz").stdout
    )

    stack[2, 1] = 7
    np.savez(tmp_path / "wrong.npz", w=stack, **outputs)
    result = kernscope("compare model.onnx --inputs healthy.npz --against wrong.npz", status=1)
    assert result.stdout.startswith("Wrong result from node 'w'")


def test_reduce_takes_one_node_of_one_iteration_out_of_all_around_it(kernscope, tmp_path):
    kernscope("reduce model.onnx --inputs in.npz --to bug")
    reduced = tmp_path / "bug/model.onnx"
    onnx.checker.check_model(reduced, full_check=True)
    assert [node.op_type for node in onnx.load(reduced).graph.node] == ["Sqrt"]
    inputs = read_arrays(reduced.parent, 0, "input")
    assert [value.tolist() for value in inputs.values()] == [[-1]]
    assert np.isnan(*Oracle(reduced).run(inputs).values())
