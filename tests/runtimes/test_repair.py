"""A repaired file is valid, and right where `f16` is really computed in `f16`."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from cases import read_arrays
from oracle import Oracle
from text_models import nodes_of, normal, parse

HALF_CASES = sorted((Path(__file__).parents[1] / "cases/half").iterdir())
HALF_X = np.array([[300, -400]], np.float16)
UNIT_X = [[0.6, -0.8]]
NORM = "square = Mul(v, v)  sum = ReduceSum(square)  root = Sqrt(sum)  unit = Div(v, root)"


@pytest.fixture
def repair(kernscope, tmp_path):
    """Repairs a model on these inputs, and returns the valid file."""

    def run(model, inputs, flags="", **saving):
        onnx.save(model, tmp_path / "model.onnx", **saving)
        np.savez(tmp_path / "in.npz", **inputs)
        kernscope(f"repair model.onnx --inputs in.npz --to fixed.onnx {flags}")
        onnx.checker.check_model(tmp_path / "fixed.onnx", full_check=True)
        return tmp_path / "fixed.onnx"

    return run


def assert_right(path, inputs, expected, tolerance=4e-3):
    reference = ReferenceEvaluator(onnx.load(path)).run(None, inputs)
    for outputs in reference, Oracle(path).run(inputs).values():
        for output, right in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(output, right, atol=tolerance * np.abs(right).max(), equal_nan=False)


def assert_as_original(path, inputs, tolerance=4e-3):
    expected = Oracle(path.with_name("model.onnx")).run(inputs)
    assert_right(path, inputs, expected.values(), tolerance)


def weight_types(path):
    return {weight.name: weight.data_type for weight in onnx.load(path).graph.initializer}


@pytest.mark.parametrize("case", HALF_CASES, ids=lambda case: case.name)
def test_a_half_case_gives_its_saved_output(kernscope, tmp_path, case):
    shutil.copytree(case, tmp_path / "case")
    inputs = read_arrays(case, 0, "input")
    expected = read_arrays(case, 0, "output").values()
    with pytest.raises(AssertionError), np.errstate(all="ignore"):
        assert_right(case / "model.onnx", inputs, expected)

    assert "made-up inputs" in kernscope("repair case/model.onnx --to guessed.onnx").stderr
    assert "made-up inputs" not in kernscope("repair case --to fixed.onnx").stderr
    onnx.checker.check_model(tmp_path / "fixed.onnx", full_check=True)
    assert_right(tmp_path / "fixed.onnx", inputs, expected)


def residual_layers(count):
    """Layers as T5 has them, whose residual outgrows `f16`."""
    lines = []
    weights = {"table": normal(512, 32), "epsilon": np.float32(1e-6), "two": np.float32(2)}
    for n in range(count):
        weights[f"up{n}"] = normal(32, 32, scale=0.2, seed=2 * n + 1)
        weights[f"down{n}"] = normal(32, 32, scale=9e3, seed=2 * n + 2).clip(-3e4, 3e4)
        lines.append(f"""
            ["/block.{n}/norm/Pow"] square{n} = Pow(h{n}, two)
            ["/block.{n}/norm/ReduceMean"] mean{n} = ReduceMean(square{n}, last)
            ["/block.{n}/norm/Add"] padded{n} = Add(mean{n}, epsilon)
            ["/block.{n}/norm/Sqrt"] root{n} = Sqrt(padded{n})
            ["/block.{n}/norm/Div"] unit{n} = Div(h{n}, root{n})
            ["/block.{n}/up/MatMul"] wide{n} = MatMul(unit{n}, up{n})
            ["/block.{n}/down/MatMul"] update{n} = MatMul(wide{n}, down{n})
            ["/block.{n}/Add"] h{n + 1} = Add(h{n}, update{n})""")
    graph = f"""g (int64[n] ids) => (float[n, 32] y) <int64[1] last = {{-1}}> {{
        h0 = Gather(table, ids) {"".join(lines)} y = Identity(h{count}) }}"""
    return parse(graph, **{name: np.asarray(value) for name, value in weights.items()})


def test_few_patterns_make_a_deep_model_small_and_right_on_other_inputs(kernscope, repair, tmp_path):
    fixed = repair(residual_layers(6), {"ids": np.arange(4)}, "--precision f16")
    assert_as_original(fixed, {"ids": np.arange(100, 120)})
    types = weight_types(fixed)
    assert types["table"] == types["up3"] == TensorProto.FLOAT16
    assert fixed.stat().st_size < 0.7 * (tmp_path / "model.onnx").stat().st_size

    report = kernscope("repair model.onnx --inputs in.npz --precision f16 --to again.onnx").stdout
    assert 1 <= report.count("--keep-f32") <= 4, report


def test_room_is_left_for_a_rare_token_and_its_embedding_is_still_rounded(repair):
    table = normal(64, 8, scale=1e3)
    table[63] = 2e4
    model = parse(
        """g (int64[n] ids) => (float[n, 8] y) <float small = {1e-3}> {
            a = Gather(table, ids)  twice = Add(a, a)  large = Add(twice, twice)  y = Mul(large, small) }""",
        table=table,
    )
    fixed = repair(model, {"ids": np.arange(8)}, "--precision f16")
    assert_as_original(fixed, {"ids": np.array([63])})
    assert (
        weight_types(repair(model, {"ids": np.array([63])}, "--precision f16"))["table"]
        == TensorProto.FLOAT16
    )


def test_a_loss_of_digits_is_repaired_though_nothing_overflows(repair):
    model = parse(
        """g (float[2, 8] x) => (float[2, 8] y) <float offset = {2000.0}> {
            a = MatMul(x, w)  shifted = Add(a, offset)  back = Sub(shifted, offset)  y = MatMul(back, v) }""",
        w=normal(8, 8),
        v=normal(8, 8, seed=1),
    )
    inputs = {"x": normal(2, 8, seed=2)}
    fixed = repair(model, inputs, "--precision f16")
    assert_as_original(fixed, inputs)
    assert weight_types(fixed)["w"] == weight_types(fixed)["v"] == TensorProto.FLOAT16


def test_a_search_among_many_unlike_nodes_is_short_and_keeps_to_a_tolerance(kernscope, tmp_path):
    steps = "".join(f"a{n} = Add(h{n}, shift)  h{n + 1} = Mul(a{n}, gain)  " for n in range(100))
    model = parse(f"""g (float[64] h0) => (float[64] h100) <float shift = {{0.0137}}, float gain = {{0.9993}}>
        {{ {steps} }}""")
    onnx.save(model, tmp_path / "model.onnx")
    inputs = {"h0": normal(64)}
    np.savez(tmp_path / "in.npz", **inputs)
    result = kernscope("repair model.onnx --inputs in.npz --precision f16 --tolerance 1e-4 --to fixed.onnx")
    assert_as_original(tmp_path / "fixed.onnx", inputs, tolerance=1e-4)
    assert "trial 10" in result.stderr
    assert "trial 40" not in result.stderr


def test_an_operator_that_overflows_only_inside_another_runtime_is_widened(repair):
    model = parse("g (float16[1, 2] x) => (float16[1, 1] y) { y = ReduceL2(x) }")
    assert_right(repair(model, {"x": HALF_X}), {"x": HALF_X}, [[[500]]])


def test_masks_epsilons_and_positions_hold_on_inputs_that_were_not_tried(repair):
    model = parse(
        """g (float[2, 4] x, int64[2, 4] mask, int64[1] position) => (float[2, 4] p, float[2, 4] unit,
              float[2, 4] turned)
            <float one = {1.0}, float lowest = {-3.4e38}, float epsilon = {1e-12}, float rate = {0.7}> {
            scores = MatMul(x, w)
            keep = Cast<to = 1>(mask)  hide = Sub(one, keep)  bias = Mul(hide, lowest)
            masked = Add(scores, bias)  p = Softmax(masked)
            size = Abs(scores)  padded = Add(size, epsilon)  root = Sqrt(padded)  unit = Div(scores, root)
            place = Cast<to = 1>(position)  angle = Mul(place, rate)  sine = Sin(angle)
            turned = Mul(scores, sine) }""",
        w=normal(4, 4),
    )
    easy = {"x": normal(2, 4, seed=1), "mask": np.ones((2, 4), np.int64), "position": np.array([1])}
    fixed = repair(model, easy, "--precision f16")
    hard = {
        "x": easy["x"] * np.float32([[1], [0]]),
        "mask": np.array([[0, 0, 0, 0], [1, 1, 0, 0]]),
        "position": np.array([30001]),
    }
    assert_as_original(fixed, hard)
    assert weight_types(fixed)["w"] == TensorProto.FLOAT16


def test_weights_that_f16_cannot_hold_and_shared_ones_stay_exact(repair):
    model = parse(
        """g (float[2, 8] x) => (float[2, 8] y, float[2, 8] z) <float small = {1e-5}> {
            a = MatMul(x, huge)  b = Mul(a, small)  y = MatMul(b, shared)
            c = MatMul(x, plain)  z = MatMul(c, shared) }""",
        huge=normal(8, 8, scale=1e5),
        shared=normal(8, 8, seed=1),
        plain=normal(8, 8, seed=2),
    )
    inputs = {"x": normal(2, 8, seed=3)}
    fixed = repair(model, inputs, "--precision f16 --keep-f32 z")
    assert_as_original(fixed, inputs)
    types = weight_types(fixed)
    assert [types[name] for name in ("huge", "shared", "plain")] == [1, 1, TensorProto.FLOAT16]


def test_operators_and_inputs_that_have_no_f16_stay_in_f32(repair):
    model = parse(
        """g (float[1, 1, 2, 2] x) => (float[1, 1, 4, 4] y, float[1, 1, 4, 1] mean)
            <float[4] scales = {1, 1, 2, 2}, float[4] gain = {1, 2, 3, 4}> {
            a = MatMul(x, w)  b = Celu(a)  large = Resize(b, , scales)
            y, mean = LayerNormalization(large, gain) }""",
        w=normal(2, 2),
    )
    inputs = {"x": normal(1, 1, 2, 2, seed=1)}
    fixed = repair(model, inputs, "--precision f16")
    assert weight_types(fixed)["scales"] == TensorProto.FLOAT
    expected = Oracle(fixed.with_name("model.onnx")).run(inputs)["y"]
    np.testing.assert_allclose(Oracle(fixed).run(inputs)["y"], expected, atol=2e-2)


def test_a_value_that_overflows_leaves_a_branch_and_the_other_branch_is_right_too(repair):
    model = parse("""g (float16[1, 2] x, bool c) => (float16[1, 2] y) {
        sum = If(c) <
            then_branch = t () => (float16[1, 1] s) { square = Mul(x, x)  s = ReduceSum(square) },
            else_branch = e () => (float16[1, 1] r) {
                twice = Add(x, x)  product = Mul(twice, twice)  r = ReduceSum(product) }>
        root = Sqrt(sum)  y = Div(x, root) }""")
    fixed = repair(model, {"x": HALF_X, "c": np.array(True)})
    assert_right(fixed, {"x": HALF_X, "c": np.array(True)}, [UNIT_X])
    assert_right(fixed, {"x": HALF_X, "c": np.array(False)}, [np.divide(UNIT_X, 2)])


def test_a_loop_carries_a_value_that_overflows(repair):
    model = parse("""g (float16[1, 2] x) => (float16[1, 2] y) <int64 n = {300}, bool go = {1}> {
        total = Loop(n, go, x) <body = b (int64 i, bool c, float16[1, 2] v) => (bool d, float16[1, 2] w) {
            d = Identity(c)  w = Add(v, x) }>
        y = Div(total, x) }""")
    assert_right(repair(model, {"x": HALF_X}), {"x": HALF_X}, [[[301, 301]]])


def test_each_call_of_a_function_gets_the_precision_that_it_needs(repair):
    model = parse(
        """g (float16[1, 2] x, float16[1, 2] small) => (float16[1, 2] y, float16[1, 2] z) {
            big = my.Square<gain = 2.0>(x)  y = Div(big, x)  z = my.Square<gain = 0.5>(small) }""",
        """Square <gain> (v) => (r) {
            wide = Constant<value_float: float = @gain>()  g = CastLike(wide, v)
            a = Mul(v, g)  r = Mul(a, a) }""",
    )
    inputs = {"x": HALF_X, "small": np.float16([[2, -4]])}
    fixed = repair(model, inputs)
    assert_right(fixed, inputs, [[[1200, -1600]], [[1, 4]]])
    assert len(onnx.load(fixed).functions) == 2


def test_all_that_describes_the_model_survives(repair):
    model = parse(f"""g (float16[1, width] v) => (float16[1, width] unit) {{ {NORM} }}""")
    model = onnx.shape_inference.infer_shapes(model)
    model.producer_name = "an exporter"
    model.doc_string = model.graph.doc_string = model.graph.node[0].doc_string = "A note."
    model.graph.input[0].type.denotation = "TENSOR"
    model.metadata_props.add(key="labels", value="cat,dog")
    model.graph.node[0].metadata_props.add(key="line", value="12")
    first, *others = model.graph.node
    unsorted = [onnx.NodeProto.FromString(node.SerializeToString()) for node in (*others, first)]
    del model.graph.node[:]
    model.graph.node.extend(unsorted)

    fixed = onnx.load(repair(model, {"v": HALF_X}))
    square = next(node for node in nodes_of(fixed.graph) if node.name == "square")
    assert (square.doc_string, square.metadata_props[0].value) == ("A note.", "12")
    for either in fixed, model:
        either.graph.ClearField("node")
        either.graph.ClearField("value_info")
    assert fixed == model


def test_external_data_gets_a_file_of_its_own_and_the_original_is_never_replaced(kernscope, repair, tmp_path):
    model = parse(
        "g (float[2, 32] x) => (float[2, 32] y) { a = MatMul(x, w)  b = MatMul(a, v)  y = Add(b, c) }",
        w=normal(32, 32),
        v=normal(32, 32, seed=1),
    )
    constant = onnx.helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(normal(2, 32)))
    model.graph.node.insert(0, constant)
    inputs = {"x": normal(2, 32, seed=2)}
    saving = {"location": "other.onnx.data", "size_threshold": 0, "convert_attribute": True}
    fixed = repair(model, inputs, "--precision f16 --keep-f32 b", save_as_external_data=True, **saving)
    assert_as_original(fixed, inputs)
    assert (tmp_path / "fixed.onnx.data").stat().st_size == 32 * 32 * (2 + 4)

    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for target in "model.onnx", "other.onnx.data", "other.onnx", "in.npz":
        refusal = kernscope(f"repair model.onnx --inputs in.npz --precision f16 --to {target}", status=2)
        assert "would overwrite" in refusal.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    (tmp_path / "other.onnx.data").unlink()
    Oracle(fixed).run(inputs)
