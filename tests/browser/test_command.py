"""The files that the command itself writes, for a real model and for awkward ones."""

import copy
import json
import os
import subprocess

import onnx
import onnx.parser
import pytest
from playwright.sync_api import expect

from devtools import events, flattened, outline
from samples import HOSTILE, MINILM, ROOT

# It has a wait for a shape, a loop, and work on an empty tensor.
AWKWARD = """
<ir_version: 10, opset_import: ["": 21]>
awkward (float[4] x) => (float[4] y, int64[1, n] places, float[0] nothing) {
    three = Constant<value_int = 3>()
    zero = Constant<value_ints = [0]>()
    places = NonZero(x)
    none = Slice(x, zero, zero)
    nothing = Exp(none)
    y = Loop(three, "", x) <body = body (int64 i, bool go, float[4] a) => (bool on, float[4] b) {
        on = Identity(go)
        b = Softmax(a)
    }>
}
"""


def kernscope(*words, status=0):
    environment = os.environ | {"XDG_CACHE_HOME": str(ROOT / "target/tmp")}
    ended = subprocess.run([os.environ["KERNSCOPE"], *words], capture_output=True, text=True, env=environment)
    assert ended.returncode == status, ended.stderr


def profile(folder, *words):
    """The JSON, and the paths of the page and of the trace."""
    saved = folder / "profile.json"
    page = folder / "page.html"
    trace = folder / "trace.json"
    kernscope("profile", *words, "--seconds=0", "--json", saved, "--html", page, "--trace", trace)
    return json.loads(saved.read_text("utf-8")), page, trace


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    sizes = ["--dim=batch_size=1", "--dim=sequence_length=8"]
    return profile(tmp_path_factory.mktemp("minilm"), MINILM, "--device=gpu", *sizes)


def test_a_page_agrees_with_the_json(show, minilm):
    saved, page, _ = minilm
    viewer = show(page)
    expect(viewer.figure("Kernels")).to_have_text(str(len(saved["kernels"])))
    titles = viewer.section("What to fix").locator("[title]").all_text_contents()
    assert titles == [entry["title"] for entry in saved.get("advice", []) + saved["opportunities"]]
    assert {"Host", "Layers", "GPU"} <= set(viewer.chart("Timeline").labels())
    assert any(label.startswith("layer.* × 6") for label in viewer.chart("Layers").labels())
    assert any(label.startswith("f32 ") for label in viewer.chart("Roofline").labels())

    slowest = max(saved["kernels"], key=lambda kernel: kernel["time_ms"] or 0)
    viewer.sort("Time")
    viewer.rows.first.click()
    expect(viewer.details).to_contain_text(slowest["nodes"][0])
    wgsl = saved["shaders"][slowest["programs"][0]["shader"]]
    assert viewer.details.locator("pre").first.text_content() == wgsl


def test_the_graph_of_a_real_model_has_its_layers_in_order_and_leads_to_its_slowest_kernel(show, minilm):
    saved, page, _ = minilm
    viewer = show(page)
    graph = viewer.chart("Graph")
    layers = ["embeddings", *(f"layer.{number}" for number in range(6))]
    viewer.section("Graph").get_by_role("button", name="Fit").click()
    assert graph.order(*layers, "last_hidden_state") == [*layers, "last_hidden_state"]
    assert any(label.startswith("input_ids") for label in graph.labels())

    slowest = max(saved["kernels"], key=lambda kernel: kernel["time_ms"] or 0)
    viewer.panel.get_by_role("button").first.click()
    viewer.press("Enter")
    expect(viewer.details).to_contain_text(slowest["nodes"][0])


def test_the_page_of_a_diff_has_the_kernel_that_became_slower(show, minilm, tmp_path):
    before, _, _ = minilm
    after = copy.deepcopy(before)
    slowed = next(kernel for kernel in after["kernels"] if kernel["op"] == "Attention")
    slowed["time_ms"] += 100 * before["profiled_wall_ms"]
    for name, saved in [("before.json", before), ("after.json", after)]:
        (tmp_path / name).write_text(json.dumps(saved), "utf-8")
    page = tmp_path / "diff.html"
    kernscope(
        "diff", tmp_path / "before.json", tmp_path / "after.json", "--html", page, "--fail-above=5", status=1
    )
    viewer = show(page)
    expect(viewer.figure("Regressions")).to_have_text("1")
    viewer.panel.get_by_role("button").click()
    expect(viewer.panel).to_contain_text(slowed["nodes"][0])


def test_a_trace_has_every_kernel_and_the_memory(read, minilm):
    saved, _, trace = minilm
    tracks = read(trace)
    assert outline(tracks["GPU"]) == [kernel["name"] for kernel in saved["kernels"] if kernel["gpu"]]
    assert {"upload", "download"} <= {one["name"] for one in flattened(tracks["Host"])}
    assert sum(one["name"] == "attention" for one in flattened(tracks["Layers"])) >= 6

    # The model keeps only the counters that it knows, so this one is held to the format: numbers by series.
    counts = [event["args"] for event in events(trace, "C") if event["name"] == "memory"]
    assert all(count.keys() == {"weights", "activations", "scratch"} for count in counts)
    assert max(sum(count.values()) for count in counts) == saved["peak_bytes"]


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_waits_loops_and_hostile_names_reach_the_page_and_the_trace(show, read, tmp_path, device):
    model = onnx.parser.parse_model(AWKWARD)
    for node in model.graph.node:
        node.name = f"{HOSTILE}/{node.output[0]}"
    onnx.save(model, tmp_path / "model.onnx")
    saved, page, trace = profile(tmp_path, tmp_path / "model.onnx", "--device", device)
    names = [kernel["name"] for kernel in saved["kernels"]]
    assert names.count("Softmax") == 3

    viewer = show(page)
    assert viewer.column("Kernel") == names
    expect(viewer.table).to_contain_text(HOSTILE)
    graph = viewer.chart("Graph")
    assert graph.order("y", "Softmax", "x  f32[4]") == ["x  f32[4]", "Softmax", "y"], "edges cross the loop"
    tracks = read(trace)
    assert [one["name"] for one in flattened(tracks["Host"]) if "index" in one["args"]] == names
    assert ("GPU" in tracks) == ("GPU" in viewer.chart("Timeline").labels()) == (device == "gpu")


def diagnose(folder, graph, *words):
    """The JSON and the page of a command that finds a fault in `graph`."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    for node in model.graph.node:
        node.name = f"{HOSTILE}/{node.output[0]}"
    path, saved, page = (folder / name for name in ["model.onnx", "result.json", "page.html"])
    onnx.save(model, path)
    kernscope(*words, path, "--json", saved, "--html", page, status=1)
    return json.loads(saved.read_text("utf-8")), page


def test_the_page_of_a_check_leads_to_the_node_that_made_a_nan(show, tmp_path):
    graph = "g (float[16] x) => (float[16] y) { a = Exp(x) b = Neg(a) root = Sqrt(b) y = Tanh(root) }"
    saved, page = diagnose(tmp_path, graph, "check")
    viewer = show(page)
    expect(viewer.section("Findings")).to_contain_text(saved["findings"][0]["message"])
    expect(viewer.page.locator("h1")).to_contain_text("model.onnx")
    assert "first NaN" in viewer.chart("Graph").labels()
    viewer.page.get_by_role("button", name="Show node by node").click()
    expect(viewer.rows).to_have_count(4)
    assert viewer.column("NaN") == ["", "", "16", "16"]
    viewer.section("Findings").get_by_role("button").first.click()
    expect(viewer.status).to_contain_text(f"{HOSTILE}/root")


def test_the_page_of_a_comparison_shows_the_error_and_the_repair(show, tmp_path):
    graph = """g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float far = {1e5}> {
        large = Add(x, far)
        y = MatMul(large, w)
    }"""
    saved, page = diagnose(tmp_path, graph, "compare", "--precision=f16", "--against=f32", "--device=cpu")
    viewer = show(page)
    expect(viewer.section("Findings")).to_contain_text(saved["repair"])
    expect(viewer.section("Findings")).to_contain_text("kernscope repair")
    assert viewer.chart("Errors").labels()
    expect(viewer.page.locator("h1")).to_contain_text("model.onnx")
    assert viewer.chart("Graph").order("MatMul", "Add") == ["Add", "MatMul"]
    viewer.sort("Own error")
    assert viewer.column("Source")[0] == f"{HOSTILE}/y"


def test_the_pages_of_a_generation_show_both_phases_and_the_layer_to_blame(show, tmp_path):
    generation = [ROOT / "target/fixtures/exports/chat", "--prompt=Hi", "--max-tokens=4", "--device=cpu"]
    saved, page, _ = profile(tmp_path, *generation)
    viewer = show(page)
    expect(viewer.figure("Decoding")).to_contain_text("tokens/s")
    expect(viewer.figure("Kernels")).to_have_text(str(len(saved["kernels"])))
    viewer.button("Show the prefill").click()
    expect(viewer.figure("Kernels")).to_have_text(str(len(saved["generation"]["prefill"]["kernels"])))

    page = tmp_path / "compare.html"
    kernscope("compare", *generation, "--variant=rounded", "--html", page, status=1)
    expect(show(page).section("Findings")).to_contain_text("layers.1 100.0% of the change")
