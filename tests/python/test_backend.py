"""`kernscope.backend`, with ONNX's own runner of tests."""

import re
import warnings

import numpy as np
import onnx.backend.test
import pytest

import kernscope
import kernscope.backend
from models import CASES, DENSE, ROOT, parse

SUITE = ROOT / "target/fixtures/onnx-suite/onnx/backend/test/data/node"
# The cases that the installed onnx makes otherwise than the conformance run's older release does.
CHANGED = {
    # Its divisor now counts what `ceil_mode` adds past the padding. ONNX Runtime gives our values.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
}
# The standard leaves open a float that such an integer cannot hold. The older release and ONNX Runtime
# wrap it, and ml_dtypes, which makes the expected values, now gives 0.
CHANGED |= {
    name.format(f"{source}_to_{target}")
    for name in ["test_cast_{}", "test_castlike_{}", "test_castlike_{}_expanded"]
    for source in ["FLOAT", "FLOAT16"]
    for target in ["INT2", "INT4", "UINT2", "UINT4"]
}
# The runner takes the length of each tensor in a sequence, and here one is a scalar.
UNRUNNABLE = {"test_loop16_seq_none"}


def grades(file):
    lines = file.read_text(encoding="utf-8").splitlines()
    return dict(line.split(": ")[:2] for line in lines if not line.startswith("#"))


@pytest.fixture(scope="module")
def node_tests():
    # Making the cases' expected values overflows on purpose.
    with warnings.catch_warnings(action="ignore"):
        return onnx.backend.test.BackendTest(kernscope.backend).test_cases["OnnxBackendNodeModelTest"]


def test_every_case_of_the_conformance_run_passes(node_tests):
    listed = grades(CASES / "expected_failures.txt")
    suite = {case.name for case in SUITE.iterdir()}
    names = [f"{name}_cpu" for name in sorted(suite) if listed.get(name, "host") == "host"]
    names = [name for name in names if hasattr(node_tests, name)]
    assert len(names) > 1400
    failures = {}
    for name in names:
        try:
            getattr(node_tests(name), name)()
        except Exception as error:
            failures[name] = error
    assert failures.keys() == {f"{name}_cpu" for name in CHANGED | UNRUNNABLE}, failures


@pytest.mark.parametrize("name", ["add", "cast_FLOAT_to_BFLOAT16", "identity_opt", "loop13_seq", "top_k"])
def test_cuda_stands_for_the_gpu(node_tests, name):
    assert kernscope.backend.supports_device("CUDA")
    getattr(node_tests(f"test_{name}_cuda"), f"test_{name}_cuda")()


def test_the_newest_forms_of_operators_pass_on_the_gpu(node_tests):
    kinds = ["bitshift.*_int8", "dequantizepacked", "expm1", "geglu", "log1p", "mod_.*float32", "swiglu"]
    kinds += ["logcumsumexp", "logsoftmax_small.*32", "(un)?pack", "scatter.*_mean", "sce_small.*32"]
    newest = re.compile(f"test_({'|'.join(kinds)}).*_cuda")
    names = [name for name in dir(node_tests) if newest.match(name) and "expanded" not in name]
    assert len(names) > 10
    for name in names:
        getattr(node_tests(name), name)()


def test_inputs_and_outputs_go_by_position_or_by_name():
    prepared = kernscope.backend.prepare(onnx.load_from_string(DENSE), "CUDA:0")
    assert prepared.model.device.is_gpu
    x = np.float32([[1, 2, 3]])
    for inputs in x, [x], {"x": x}:
        outputs = prepared.run(inputs)
        assert outputs[0].tolist() == outputs["y"].tolist() == [[4, 0]]
    with pytest.raises(kernscope.InvalidError, match="takes 1 inputs"):
        prepared.run([x, x])


def test_one_node_runs_in_the_opset_that_is_named():
    x = np.zeros((1, 2, 2), np.float32)
    softmax = onnx.helper.make_node("Softmax", ["x"], ["y"])
    assert kernscope.backend.run_node(softmax, [x])[0].max() == 0.5
    assert kernscope.backend.run_node(softmax, [x], opset_version=11)[0].max() == 0.25
    clip = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert kernscope.backend.run_node(clip, [x, np.float32(-1)]).y.max() == -1
    length = onnx.helper.make_node("SequenceLength", ["items"], ["y"])
    assert kernscope.backend.run_node(length, [[x, x]]).y == 2


def test_what_is_lacking_is_not_compatible():
    unknown = parse("g (float[1] x) => (float[1] y) { y = com.example.Unknown(x) }")
    assert not kernscope.backend.is_compatible(onnx.load_from_string(unknown))
    assert kernscope.backend.is_compatible(onnx.load_from_string(DENSE))
    assert not kernscope.backend.supports_device("TPU")
