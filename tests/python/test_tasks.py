import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import chromium
import kernscope
from models import CASES, DENSE, LOGARITHM, parse

X = np.array([[1, 2, 3]], np.float32)


def command(*words):
    return subprocess.run(
        [sys.executable, "-m", "kernscope", *map(str, words)], capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def report():
    return kernscope.profile(DENSE, device="cpu", dims={"batch": 5}, seconds=0)


def test_a_report_prints_as_the_command_does_and_has_tables(report):
    assert "MatMul+Relu" in str(report)
    assert report.kernels[0].output_shapes == [(5, 2)]
    assert report.to_pandas()["nodes"].tolist() == [["product", "y"]]
    assert report.to_pandas("operator")["op"].tolist() == ["MatMul"]
    assert report.to_pandas("node")["kernels"].tolist() == [[0], [0]]
    assert report.to_pandas("layer").columns[0] == "layer"


def test_a_notebook_shows_the_page_and_its_links_stay_inside_it(report, tmp_path):
    notebook = tmp_path / "notebook.html"
    notebook.write_text(report._repr_html_(), encoding="utf-8")
    with chromium.headless() as browser:
        tab = browser.new_page(offline=True)
        tab.goto(notebook.as_uri())
        _, frame = tab.frames
        frame.locator("nav a").last.click()
        frame.wait_for_function("() => scrollY > 0")
        assert frame.url == "about:srcdoc"
        assert "MatMul+Relu" in frame.inner_text("body")


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_a_profile_leaves_out_the_memory_of_other_work(name):
    other = kernscope.shared_device(name).tensor(np.zeros(1 << 20, np.float32))
    report = kernscope.profile(DENSE, {"x": X}, device=name, seconds=0)
    assert report.device == other.device.name
    assert 0 < report.peak_bytes < other.numpy().nbytes


def test_what_if_gives_trials_and_a_plain_profile_none(report):
    tried = kernscope.profile(DENSE, device="cpu", dims={"batch": 5}, seconds=0, what_if=True)
    assert [trial.option for trial in tried.what_if[:3]] == ["as it is", "--precision f16", "--dim batch=40"]
    assert tried.what_if[0].error == 0
    assert report.what_if == []


def test_a_saved_report_opens_here_and_in_the_command(report, tmp_path):
    for name in ["p.html", "p.json", "p.trace.json"]:
        report.save(tmp_path / name)
    assert (tmp_path / "p.html").read_text() == report.to_html()
    assert "traceEvents" in json.loads((tmp_path / "p.trace.json").read_text())
    assert kernscope.Report.load(tmp_path / "p.json").to_dict() == report.to_dict()
    assert command("diff", tmp_path / "p.json", tmp_path / "p.json").returncode == 0

    with pytest.raises(kernscope.InvalidError, match=r"must end in \.html"):
        report.save(tmp_path / "model.onnx")
    with pytest.raises(kernscope.KernscopeError, match="its folder does not exist"):
        report.save(tmp_path / "missing/p.json")


def test_diff_finds_a_slowdown(tmp_path):
    for name, time in [("before", 1.0), ("after", 2.0)]:
        kernels = [{"name": "Exp", "nodes": ["exp"], "time_ms": time}]
        (tmp_path / f"{name}.json").write_text(json.dumps({"version": 1, "kernels": kernels}))
    diff = kernscope.diff(tmp_path / "before.json", kernscope.Report.load(tmp_path / "after.json"))
    assert (diff.changes[0].verdict, diff.worst_percent) == ("slower", 100)
    assert diff.fails_above(50) and not diff.fails_above(100)
    assert diff.to_pandas()["after_ms"].tolist() == [2.0]
    assert diff.to_dict()["changes"][0]["before_ms"] == 1.0
    assert "Exp" in str(diff)
    diff.save(tmp_path / "diff.html")
    assert '"Exp"' in (tmp_path / "diff.html").read_text(encoding="utf-8")


def test_bench_takes_the_options_of_the_command(gpu):
    model = kernscope.Model(DENSE, device=gpu)
    benchmark = kernscope.bench(model, {"x": X}, precision="f16", seconds=0)
    assert benchmark.to_dict()["precision"] == "f16"
    assert benchmark.median_ms > 0
    portable = kernscope.bench(model, portable=True, seconds=0)
    assert portable.to_pandas()["device"][0].endswith("portable")


def test_inspect_prints_what_the_command_does(tmp_path):
    file = tmp_path / "model.onnx"
    file.write_bytes(DENSE)
    inspection = kernscope.inspect(file, device="gpu")
    assert f"{inspection}\n" == command("inspect", file, "--device", "gpu").stdout
    assert inspection.operators == {"MatMul": 1, "Relu": 1}
    assert inspection.host_steps == []


def test_inspect_takes_a_model_that_cannot_load():
    inspection = kernscope.inspect(parse("g (float x) => (float y) { y = com.example.Odd(x) }"), device="cpu")
    assert inspection.unsupported == [("y", "com.example::Odd")]
    assert inspection.to_pandas()["supported"].tolist() == [False]


def test_inputs_are_a_dict_a_tuple_a_file_or_made_up(tmp_path, caplog):
    model = kernscope.Model(DENSE, device="cpu")
    np.savez(tmp_path / "in.npz", x=X)
    for inputs in [{"x": X}, (X,), tmp_path / "in.npz", {"x": model.device.tensor(X)}]:
        np.testing.assert_array_equal(model.make_inputs(inputs)["x"], X, strict=True)
    assert not caplog.messages
    assert model.make_inputs(dims={"batch": 4})["x"].shape == (4, 3)
    assert caplog.messages[0].startswith("note: made up")


def test_made_up_inputs_take_shapes_and_values_and_are_told_in_keywords(caplog):
    model = kernscope.Model(DENSE, device="cpu")
    made = model.make_inputs(shapes={"x": (2, 3)}, values={"x": [1, 2.5, True]})
    np.testing.assert_array_equal(made["x"], np.float32([[1, 2.5, 1]] * 2), strict=True)
    model.make_inputs()
    assert caplog.messages[-1].endswith('as if by dims={"batch": 1}')


def test_check_names_the_node_that_makes_a_nan(device, tmp_path):
    diagnosis = kernscope.check(LOGARITHM, {"x": [1.0]}, device=device)
    assert [(finding.node, finding.kind) for finding in diagnosis.findings] == [("logged", "nan")]
    assert not diagnosis
    assert diagnosis.to_pandas()["op"].tolist() == ["Log"]
    diagnosis.save(tmp_path / "check.json")
    assert str(kernscope.Diagnosis.load(tmp_path / "check.json")) == str(diagnosis)
    assert kernscope.check(LOGARITHM, {"x": [1.0]}, device=device, ignore="Log")
    assert kernscope.check(LOGARITHM, {"x": [-1.0]}, device=device, quick=True)


def test_compare_takes_arrays_and_f32():
    assert kernscope.compare(DENSE, {"x": X}, against={"y": np.float32([[4, 0]])}, device="cpu").passed
    wrong = kernscope.compare(DENSE, against={"x": X, "product": np.float32([[4, 9]])}, device="cpu")
    assert [finding.node for finding in wrong.findings] == ["product"]

    half = CASES / "half/half_norm_works_only_fused"
    assert kernscope.compare(half, against="f32", device="cpu").keep_f32


def test_reduce_leaves_a_model_that_shows_the_finding(tmp_path):
    reproducer = kernscope.reduce(LOGARITHM, {"x": [1.0, 2.0]}, to=tmp_path / "small", device="cpu")
    assert reproducer.nodes == ["logged"]
    assert kernscope.check(reproducer.folder, device="cpu").findings[0].node == "logged"
    assert command("check", reproducer.folder, "--device", "cpu").returncode == 1


def test_repair_gives_a_model_that_is_right_in_half_precision(tmp_path):
    broken = shutil.copytree(CASES / "half/half_norm_works_only_fused", tmp_path / "broken")
    inputs = kernscope.Model(broken, device="cpu").make_inputs()
    repair = kernscope.repair(broken, to=tmp_path / "fixed.onnx", device="cpu")
    assert repair.keep_f32
    assert repair.after.error < repair.before.error
    assert repair.to_bytes() == (tmp_path / "fixed.onnx").read_bytes()
    assert kernscope.compare(repair.to_bytes(), inputs, against="f32", device="cpu").passed
    with pytest.raises(kernscope.InvalidError, match=r"model\.onnx"):
        repair.save(broken / "model.onnx")


def test_a_task_leaves_a_software_driver_for_the_cpu_as_the_command_does(tmp_path):
    file = tmp_path / "model.onnx"
    file.write_bytes(DENSE)
    printed = command("bench", file, "--seconds", "0").stdout
    assert printed.splitlines()[0] == str(kernscope.bench(file, seconds=0)).splitlines()[0]
    assert kernscope.compare(file).to_dict()["device"] != "cpu"
    assert kernscope.compare(kernscope.Model(file)).to_dict()["device"] != "cpu"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"devise": "cpu"}, TypeError, "'devise'; the options are device, "),
        ({"precision": "fp16"}, kernscope.InvalidError, "fp16"),
        ({"seconds": -1}, kernscope.InvalidError, "not negative"),
        ({"dims": {"batch": -1}}, kernscope.InvalidError, "negative"),
        ({"dims": {"rows": 1}}, kernscope.InvalidError, "'batch'"),
        (
            {"device": kernscope.Device("cpu"), "tune": True},
            kernscope.InvalidError,
            "when a device is opened",
        ),
        ({"dims": 4}, TypeError, "dims is a dict by name"),
        ({"dims": {"batch": 2.0}}, TypeError, "size of 'batch'"),
        ({"dims": {"batch": 10**30}}, kernscope.InvalidError, "too large"),
        ({"shapes": {"x": 4}}, TypeError, "shape of 'x'"),
        ({"values": {"x": "ones"}}, TypeError, "value of 'x'"),
        ({"precision": np.float16}, TypeError, '"f16" or "f32"'),
        ({"device": 0}, TypeError, '"gpu", "cpu"'),
        ({"inputs": X}, TypeError, r"\(x,\)"),
    ],
)
def test_a_wrong_option_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        kernscope.bench(kernscope.Model(DENSE, device="cpu"), **options)


def test_a_reference_of_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match=r"against is .* not ndarray"):
        kernscope.compare(DENSE, against=X, device="cpu")


def test_errors_and_warnings_name_keywords_and_not_flags(caplog):
    with pytest.raises(kernscope.FileError, match=r'^against takes "cpu", "f32", "onnxruntime"'):
        kernscope.compare(DENSE, against="ort", device="cpu")
    with pytest.raises(kernscope.InvalidError, match=r"as in a dict or np\.savez"):
        kernscope.check(DENSE, (X, X), device="cpu")
    with pytest.raises(kernscope.InvalidError, match=r'give precision="f16"$'):
        kernscope.repair(DENSE, device="cpu")
    with pytest.raises(kernscope.InvalidError, match=r"only Model\.run takes"):
        kernscope.check(parse("g (seq(float[n]) s) => (int64 y) { y = SequenceLength(s) }"), device="cpu")
    kernscope.Device("cpu", tune=True)
    assert caplog.messages[-1] == "warning: portable, disable and tune have no effect on the CPU"


def test_a_link_out_of_the_folder_names_the_keyword_that_allows_it(tmp_path):
    model = onnx.load_model_from_string(DENSE)
    [weight] = model.graph.initializer
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name))
    file = tmp_path / "folder/model.onnx"
    file.parent.mkdir()
    onnx.save(model, file, save_as_external_data=True, location="weights", size_threshold=0)
    link = file.with_name("weights")
    link.symlink_to(link.rename(tmp_path / "elsewhere"))
    with pytest.raises(kernscope.KernscopeError, match="allow that with follow_links=True"):
        kernscope.check(file, device="cpu")
    assert kernscope.check(file, device="cpu", follow_links=True)


def test_the_command_reports_a_failure_as_the_binary_does():
    failed = command("run", "missing.onnx", "--device", "cpu")
    assert failed.returncode == 2
    assert failed.stderr.startswith("error: missing.onnx")
    assert "Usage: kernscope" in command("--help").stdout
