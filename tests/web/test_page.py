"""The page, from a dropped file or a name on a mock Hub to a saved report."""

import json
import re

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper
from playwright.sync_api import expect

import serve
from mock_hub import COMMIT, ENDLESS, MockHub
from tab import HEADER
from visitor import Visitor

PHONE = {"width": 360, "height": 700}
ROOT_OF_SUM = "g (float[rows, 4] x) => (float[rows, 4] y) { sum = Add(x, bias)  y = Sqrt(sum) }"
IMAGE = "g (float[batch, channels, height, width] pixel_values) => (float[] y) { y = Relu(pixel_values) }"


def model(graph=ROOT_OF_SUM):
    parsed = onnx.parser.parse_model(HEADER + graph)
    if graph == ROOT_OF_SUM:
        parsed.graph.initializer.append(numpy_helper.from_array(np.ones(4, np.float32), "bias"))
    for node in parsed.graph.node:
        node.name = f"the {node.op_type}"
    return parsed


def saved(path, graph=ROOT_OF_SUM, data=None):
    """`data` is the location of the external data."""
    (path.parent / (data or "")).parent.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model(graph), path, save_as_external_data=bool(data), location=data, size_threshold=0)
    return path


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    external = saved(folder / "model.onnx", data="model data#1").read_bytes()
    image = model(IMAGE).SerializeToString()
    return MockHub(
        {
            "owner/usual": {
                "preprocessor_config.json": b'{"size": {"height": 24, "width": 40}}',
                "onnx/model.onnx": image,
                "onnx/external.onnx": external,
                "onnx/model data#1": (folder / "model data#1").read_bytes(),
            },
            "owner/several": {"encoder.onnx": image, "decoder.onnx": image},
            "owner/incomplete": {"model.onnx": external},
            "owner/pytorch": {"model.safetensors": b""},
            "owner/gated": {"model.onnx": image},
            "owner/endless": {"model.onnx": ENDLESS},
        }
    )


@pytest.fixture(scope="module")
def hub_address(hub):
    with serve.serving(hub.handler()) as address:
        yield address


@pytest.fixture(scope="module")
def shared_visitor(browser, site, hub_address):
    with browser.new_context() as context:
        yield Visitor(context, site, hub_address)


@pytest.fixture
def visitor(shared_visitor):
    """One for most tests, since opening the device takes longer than they do."""
    yield shared_visitor
    if shared_visitor.page.url.endswith("#report"):
        shared_visitor.leave_report()
    assert shared_visitor.faults == []


def test_a_dropped_model_is_profiled_at_an_edited_size_and_saved(visitor, site, tmp_path):
    visitor.requests.clear()
    visitor.drop(saved(tmp_path / "root.onnx"))
    assert visitor.shapes() == {"x": "float32[1, 4]"}
    # The field is not left first, so the click itself ends the edit.
    visitor.inputs.get_by_label("rows").fill("5")
    visitor.run("Profile")
    expect(visitor.report.get_by_role("region", name="Kernels")).to_contain_text("Sqrt")

    profile = visitor.saved_json()
    assert (profile["title"], profile["inputs"][0]["shape"]) == ("root.onnx", [5, 4])
    name, page = visitor.save("Page")
    assert name == "root.profile.html"
    assert page == visitor.page.locator("iframe").get_attribute("srcdoc")
    events = json.loads(visitor.save("Trace")[1])["traceEvents"]
    assert any(event.get("cat") == "kernel" for event in events)

    uploads = [
        request for request in visitor.requests if request[0] != "GET" or site.address not in request[1]
    ]
    assert uploads == []


def test_real_inputs_are_checked(visitor, tmp_path):
    visitor.pick("Choose files", saved(tmp_path / "root.onnx"))
    visitor.run("Check")
    assert visitor.saved_json()["findings"] == []
    visitor.page.go_back()

    # NumPy's default type, and no name.
    np.savez(tmp_path / "negative.npz", np.full((3, 4), -9.0))
    visitor.drop(tmp_path / "negative.npz")
    assert visitor.shapes() == {"x": "float32[3, 4]"}
    visitor.run("Check")
    expect(visitor.report.get_by_role("region", name="Findings")).to_contain_text("the Sqrt")
    visitor.leave_report()
    visitor.button("Remove").click()
    visitor.wait()
    assert visitor.shapes() == {"x": "float32[1, 4]"}


def test_sizes_can_be_set_refused_and_given_back(visitor, tmp_path):
    graph = "g (float[?, ?] a, float[n, 3] b) => (float[] y) { y = MatMul(a, b) }"
    visitor.drop(saved(tmp_path / "product.onnx", graph))
    visitor.set_size("Shape of a", "2x7")
    visitor.set_size("n", "7")
    assert visitor.shapes() == {"a": "float32[2, 7]", "b": "float32[7, 3]"}

    visitor.set_size("n", "8")
    visitor.button("Check").click()
    expect(visitor.alert).to_contain_text("the MatMul")
    expect(visitor.alert).to_contain_text("Change the sizes")

    visitor.set_size("n", "-1")
    visitor.button("Check").click()
    expect(visitor.inputs.get_by_label("n", exact=True)).to_be_focused()
    expect(visitor.activity).to_be_hidden()

    visitor.set_size("n", "")
    assert visitor.shapes()["b"] == "float32[7, 3]"


def test_a_stray_file_is_explained_and_leaves_the_model_open(visitor, tmp_path):
    np.savez(tmp_path / "inputs.npz", np.ones((3, 4)))
    (tmp_path / "notes.json").write_text("{}")
    visitor.page.reload()
    visitor.drop(tmp_path / "inputs.npz")
    expect(visitor.alert).to_contain_text("Drop the model first")

    visitor.drop(saved(tmp_path / "root.onnx"))
    visitor.drop(tmp_path / "notes.json")
    expect(visitor.alert).to_contain_text("notes.json is neither")
    visitor.drop(tmp_path / "inputs.npz")
    assert visitor.shapes() == {"x": "float32[3, 4]"}
    visitor.set_size("rows", "5")
    expect(visitor.alert).to_contain_text("The edited sizes do not suit inputs.npz")


def test_missing_data_is_named_and_can_be_added(visitor, tmp_path):
    visitor.drop(saved(tmp_path / "root.onnx", data="weights.bin"))
    expect(visitor.alert).to_contain_text("'weights.bin', which is missing")
    expect(visitor.inputs).to_be_hidden()
    visitor.pick("Choose files", tmp_path / "weights.bin")
    visitor.run("Check")


@pytest.mark.parametrize("way", ["drop", "pick"])
def test_a_folder_brings_its_data_and_its_other_models(visitor, tmp_path, way):
    saved(tmp_path / "onnx/model.onnx", data="weights/all.bin")
    saved(tmp_path / "image.onnx", IMAGE)
    if way == "drop":
        visitor.drop(tmp_path)
    else:
        visitor.pick("Choose a folder", tmp_path)
    assert list(visitor.shapes()) == ["x"]
    visitor.choice.select_option(f"{tmp_path.name}/image.onnx")
    visitor.wait()
    assert list(visitor.shapes()) == ["pixel_values"]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "LFS"),
        (model().SerializeToString()[:-20], "bad.onnx"),
    ],
    ids=["empty", "pointer", "cut"],
)
def test_a_bad_file_is_explained(visitor, tmp_path, contents, cause):
    (tmp_path / "bad.onnx").write_bytes(contents)
    visitor.drop(tmp_path / "bad.onnx")
    expect(visitor.alert).to_contain_text(cause)
    expect(visitor.alert).to_contain_text("Choose a whole ONNX file")
    expect(visitor.button("Profile")).to_be_hidden()


def test_names_stay_text(visitor, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    marked = model("g (float[rows] x) => (float[rows] y) { y = Neg(x) }")
    marked.graph.input[0].name = marked.graph.node[0].input[0] = f"{markup}\u202e"
    marked.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "__proto__"
    onnx.save(marked, tmp_path / "<img>.onnx")
    visitor.drop(tmp_path / "<img>.onnx")
    visitor.set_size("__proto__", "3")
    assert visitor.shapes() == {markup + "\\u{202e}": "float32[3]"}
    assert visitor.page.locator("img").count() == 0


def test_a_repository_gives_its_usual_model_with_its_config_and_offers_the_others(visitor, hub):
    hub.requests.clear()
    visitor.open_from_hub("owner/usual")
    assert visitor.shapes() == {"pixel_values": "float32[1, 3, 24, 40]"}
    assert f"/owner/usual/resolve/{COMMIT}/onnx/model.onnx" in hub.requests
    visitor.choice.select_option("onnx/external.onnx")
    visitor.wait()
    visitor.run("Check")
    assert visitor.saved_json()["model"] == "hf:owner/usual/onnx/external.onnx"


def test_a_repository_without_a_usual_model_asks_for_a_choice(visitor):
    visitor.open_from_hub("owner/several")
    expect(visitor.choice).to_be_focused()
    assert visitor.choice.locator("option").all_inner_texts() == [
        "decoder.onnx (1 kB)",
        "encoder.onnx (1 kB)",
    ]
    expect(visitor.inputs).to_be_hidden()


def test_each_spelling_of_a_name_gives_its_revision_and_its_path(visitor):
    spellings = {
        " a/b ": ("main", ""),
        "hf:a/b/": ("main", ""),
        "hf://models/a/b@v1/c/d.onnx": ("v1", "c/d.onnx"),
        "hf:a/b/c/d.onnx@v1": ("v1", "c/d.onnx"),
        "a/b/c@2x.onnx": ("main", "c@2x.onnx"),
        "a/b@refs/pr/3/d.onnx": ("refs/pr/3", "d.onnx"),
        "a/b@fix%2Fnorm": ("fix/norm", ""),
        "huggingface.co/a/b/?library=onnx#usage": ("main", ""),
        "https://hf.co/a/b/tree/refs%2Fpr%2F3": ("refs/pr/3", ""),
        "https://hf.co/a/b/blob/v1/c/%C3%A9.onnx?download=true": ("v1", "c/é.onnx"),
        "http://mirror.test/hub/a/b": ("main", ""),
    }
    parsed = visitor.page.evaluate(
        """async (names) => {
            const { parseHubAddress } = await import("./page/hub-address.js");
            return names.map((name) => parseHubAddress(name, "http://mirror.test/hub"));
        }""",
        list(spellings),
    )
    assert parsed == [{"repository": "a/b", "revision": at, "path": path} for at, path in spellings.values()]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("owner/gated", "is gated.*Accept its terms"),
        ("owner/absent", "There is no repository owner/absent, or it is private"),
        ("owner/usual@v9", "no such branch"),
        ("owner/usual/other.onnx", "no ONNX model at 'other.onnx'"),
        ("owner/pytorch", "has no .onnx file"),
        ("owner/incomplete", "'model data#1', which the repository lacks"),
        ("owner/busy", "429.*Try again"),
        ("https://example.test/a/b", "does not name a model"),
    ],
)
def test_a_refusal_of_the_hub_says_what_to_do(visitor, name, words):
    visitor.open_from_hub(name)
    expect(visitor.alert).to_contain_text(re.compile(words, re.DOTALL))


def test_cancelling_ends_a_download_and_a_profile(visitor, hub, tmp_path):
    visitor.start_from_hub("owner/endless")
    expect(visitor.activity).to_contain_text("model.onnx: 2.0 MB of 1.00 GB")
    visitor.button("Cancel").click()
    assert hub.download_was_dropped.wait(60)
    expect(visitor.alert).to_be_hidden()

    visitor.drop(saved(tmp_path / "root.onnx"))
    visitor.button("Profile").click()
    with visitor.page.workers[-1].expect_event("close"):
        visitor.page.keyboard.press("Escape")
    expect(visitor.activity).to_be_hidden()
    visitor.run("Check")


def test_a_lost_device_is_explained_and_replaced(visitor, tmp_path):
    visitor.drop(saved(tmp_path / "root.onnx"))
    visitor.page.workers[-1].evaluate(
        """async () => {
            const { device } = (await import(new URL("../kernscope.js", location))).env.webgpu;
            device.destroy();
            await device.lost;
        }"""
    )
    visitor.button("Check").click()
    expect(visitor.alert).to_contain_text("The browser lost the GPU")
    visitor.run("Check")


@pytest.mark.parametrize(
    ("script", "lack"),
    [
        ("delete WorkerNavigator.prototype.gpu;", "needs WebGPU"),
        ("delete WebAssembly.Suspending;", "JSPI"),
        ("navigator.gpu.requestAdapter = async () => null;", "hardware acceleration"),
    ],
    ids=["webgpu", "jspi", "adapter"],
)
def test_a_browser_is_told_what_it_lacks(browser, site, hub_address, script, lack):
    with browser.new_context() as context:
        visitor = Visitor(context, site, hub_address, script)
        expect(visitor.alert).to_contain_text(lack)
        expect(visitor.button("Choose files")).to_be_hidden()


def test_a_software_adapter_is_pointed_out(visitor):
    expect(visitor.button("Choose files")).to_be_visible()
    is_software = visitor.page.evaluate(
        "async () => (await navigator.gpu.requestAdapter()).info.isFallbackAdapter"
    )
    assert visitor.page.get_by_text("emulates one on the CPU").is_visible() == is_software


def test_a_phone_with_a_keyboard_reaches_a_dark_report(browser, site, hub_address):
    with browser.new_context(viewport=PHONE, is_mobile=True, color_scheme="light") as context:
        visitor = Visitor(context, site, hub_address)
        page = visitor.page

        def tab_to(target):
            expect(target).to_be_visible()
            for _ in range(20):
                if target.evaluate("(element) => element === document.activeElement"):
                    return
                page.keyboard.press("Tab")
            pytest.fail(f"Tab does not reach {target}")

        tab_to(visitor.button("Switch between light and dark"))
        page.keyboard.press("Enter")
        tab_to(page.get_by_label("Hugging Face Hub"))
        page.keyboard.type("owner/usual\n")
        visitor.wait()
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        tab_to(visitor.button("Check"))
        page.keyboard.press("Enter")

        dark = "rgb(14, 17, 23)"
        expect(visitor.report.locator("body")).to_have_css("background-color", dark)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        visitor.report.get_by_label("Switch between light and dark").click()
        expect(page.locator("body")).not_to_have_css("background-color", dark)
        page.go_back()
        expect(visitor.button("Check")).to_be_focused()


def test_a_tap_that_ends_an_edit_reaches_a_button_at_the_screens_foot(browser, site, hub_address, tmp_path):
    with browser.new_context(viewport=PHONE, is_mobile=True, has_touch=True) as context:
        visitor = Visitor(context, site, hub_address)
        visitor.pick("Choose files", saved(tmp_path / "root.onnx"))
        visitor.inputs.get_by_label("rows").fill("5")
        check = visitor.button("Check")
        check.evaluate("(button) => button.scrollIntoView({ block: 'end' })")
        box = check.bounding_box()
        visitor.page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(visitor.report.get_by_role("heading", level=1)).to_be_visible()
