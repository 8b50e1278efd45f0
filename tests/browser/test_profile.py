"""The page of `profile`."""

import pytest
from playwright.sync_api import expect

from samples import long_profile, small_profile, transformer


@pytest.fixture
def viewer(show):
    return show(small_profile())


def test_the_summary_gives_the_profiles_figures(viewer):
    figures = {"One run": "750 µs", "GPU time": "500 µs", "Kernels": "2", "Peak memory": "2.5 MiB"}
    assert {name: viewer.figure(name).text_content() for name in figures} == figures
    expect(viewer.section("What to fix")).to_contain_text("reaches 34% of the peak")
    for part in ["upload 100 µs", "GPU work 500 µs", "idle 150 µs", "download 250 µs", "compile 80 ms"]:
        expect(viewer.section("Where the time goes")).to_contain_text(part)
    expect(viewer.section("Memory")).to_contain_text("activations 1.5 MiB")
    assert {"f32 1 TFLOP/s", "100 GB/s", "MatMul", "Exp"} <= set(viewer.chart("Roofline").labels())


def test_bars_lie_where_their_times_are(viewer):
    timeline = viewer.chart("Timeline")
    x = {label: timeline.place(label)[0] for label in ["0", "500 µs", "MatMul+Add", "Exp"]}
    starts = [0.5 * (x[name] - x["0"]) / (x["500 µs"] - x["0"]) for name in ["MatMul+Add", "Exp"]]
    assert starts == pytest.approx([0.25, 0.65], abs=0.005)

    viewer.page.mouse.move(*timeline.place("Exp"))
    expect(viewer.tooltip).to_contain_text("100 µs (20.0%)")


def test_the_timeline_zooms_and_moves(viewer):
    timeline = viewer.chart("Timeline")
    mouse = viewer.page.mouse
    whole = timeline.labels()

    def length():
        return timeline.place("700 µs")[0] - timeline.place("600 µs")[0]

    before = length()
    x, y = timeline.place("Exp")
    mouse.move(x, y)
    viewer.page.keyboard.down("Control")
    for _ in range(4):
        mouse.wheel(0, -25)
    viewer.page.keyboard.up("Control")
    assert length() == pytest.approx(4 * before, rel=0.01)
    zoomed = timeline.place("Exp")[0]
    assert zoomed == pytest.approx(x, abs=20), "what is under the pointer stays there"

    mouse.down()
    mouse.move(x - 100, y)
    mouse.up()
    assert timeline.place("Exp")[0] == pytest.approx(zoomed - 100, abs=1)
    expect(viewer.status).to_be_hidden()

    viewer.section("Timeline").get_by_role("button", name="Fit").click()
    assert timeline.labels() == whole
    viewer.section("Timeline").get_by_role("button", name="Zoom in").click()
    assert length() == pytest.approx(2 * before, rel=0.01)


def test_a_layer_of_the_flame_graph_fills_it_and_leads_to_its_kernels(viewer):
    flame = viewer.chart("Layers")
    assert {"head · 100.0%", "dense · 80.0%", "MatMul+Add · 80.0%", "Exp · 20.0%"} <= set(flame.labels())
    viewer.page.mouse.dblclick(*flame.place("dense · 80.0%"))
    assert "Exp · 20.0%" not in flame.labels()

    viewer.press("Enter")
    expect(viewer.details).to_contain_text("/head/dense/Add")


def test_the_flame_graph_merges_numbered_layers_until_told_not_to(show):
    viewer = show(long_profile(30, slowest=12))
    flame = viewer.chart("Layers")
    viewer.page.mouse.click(*flame.place("layer.* × 3 · 100.0%"))
    viewer.page.get_by_role("button", name="Show in the table").click()
    expect(viewer.found).to_contain_text("30 of 30")

    viewer.page.get_by_label("Merge repeats").uncheck()
    names = {label.split(" · ")[0] for label in viewer.chart("Layers").labels()}
    assert {name for name in names if name.startswith("layer")} == {"layer.0", "layer.1", "layer.2"}


def test_headings_sort_both_ways(viewer):
    viewer.sort("Kernel")
    assert viewer.column("Kernel") == ["Exp", "MatMul+Add"]
    viewer.sort("Time")
    assert viewer.column("Time") == ["400 µs", "100 µs"]
    viewer.sort("Time")
    assert viewer.column("Time") == ["100 µs", "400 µs"]


def test_a_search_narrows_the_table_and_dims_the_charts(viewer):
    timeline = viewer.chart("Timeline")
    plain = timeline.pixels()
    searches = {"DENSE add": ["MatMul+Add"], "memory": ["Exp"], "512×512": ["MatMul+Add"], ".*": []}
    for words, names in searches.items():
        viewer.search.fill(words)
        assert viewer.column("Kernel") == names
    viewer.search.fill("exp")
    expect(viewer.found).to_have_text("1 of 2 · 100 µs")
    assert timeline.pixels() != plain
    viewer.search.fill("")
    assert timeline.pixels() == plain


def test_a_row_opens_to_shapes_source_nodes_and_wgsl(viewer):
    row = viewer.rows.filter(has_text="MatMul+Add")
    row.click()
    for text in [
        "f32[512×512]",
        "/head/dense/MatMul",
        "/head/dense/Add",
        "cooperative declined",
        "390 µs to 410 µs",
    ]:
        expect(viewer.details).to_contain_text(text)
    assert viewer.details.locator("pre").text_content() == small_profile()["shaders"][0]
    row.click()
    expect(viewer.details).to_have_count(0)


def test_an_opportunity_leads_to_its_kernel_past_a_search(viewer):
    viewer.search.fill("exp")
    viewer.section("What to fix").get_by_role("button").click()
    expect(viewer.details).to_contain_text("/head/dense/MatMul")
    expect(viewer.details).to_be_in_viewport()


def test_the_keyboard_reaches_every_chart_and_the_table(viewer):
    reached = []
    while "Kernels" not in reached and len(reached) < 60:
        viewer.press("Tab")
        reached.append(viewer.page.evaluate("document.activeElement.ariaLabel?.split('.')[0]"))
    expected = {"Timeline", "Flame graph of the layers", "Roofline", "Memory by kernel", "Kernels"}
    assert expected <= set(reached)

    viewer.press("ArrowDown", "ArrowDown", "Enter")
    expect(viewer.details).to_contain_text("/head/Exp")
    viewer.press("ArrowLeft", "Escape", "/", "d", "e", "n")
    expect(viewer.details).to_have_count(0)
    assert viewer.column("Kernel") == ["MatMul+Add"]
    viewer.press("Escape")
    assert len(viewer.column("Kernel")) == 2


def test_keys_move_and_zoom_in_a_chart(viewer):
    timeline = viewer.chart("Timeline")
    whole = timeline.labels()
    timeline.canvas.focus()
    viewer.press("ArrowRight", "ArrowRight")
    expect(viewer.status).to_contain_text("/head/Exp")
    viewer.press("+", "+", "+", "+")
    assert "Exp" in timeline.labels()
    assert "200 µs" not in timeline.labels()
    viewer.press("0")
    assert timeline.labels() == whole
    viewer.press("Enter")
    expect(viewer.details).to_contain_text("Not fused")


def test_kernels_without_times_are_not_shown_as_fast(show):
    profile = small_profile() | {"gpu_ms": None, "opportunities": []}
    for kernel in profile["kernels"]:
        kernel |= dict.fromkeys(["time_ms", "gpu", "spread", "winnable_ms"]) | {"clock": "no timestamps"}
    viewer = show(profile)
    expect(viewer.figure("GPU time")).to_have_text("Unknown")
    expect(viewer.page.locator(".notice")).to_contain_text("no GPU time for 2 kernels: no timestamps")
    assert viewer.column("Time") == ["no timestamps"] * 2


def test_coarse_timestamps_show_their_doubt(show):
    profile = small_profile() | {"clock_step_ms": 0.065536, "gpu_doubt_ms": 0.005}
    for kernel, doubt_ms in zip(profile["kernels"], [0.003, 0.004], strict=True):
        kernel["doubt_ms"] = doubt_ms
    viewer = show(profile)
    expect(viewer.figure("Doubt")).to_have_text("± 5 µs")
    assert sorted(viewer.column("Doubt")) == ["± 3 µs", "± 4 µs"]
    expect(viewer.section("Timeline")).to_contain_text("placed to about 65.5 µs")


def test_a_peak_that_a_kernel_beats_is_a_warning_and_no_clean_bill(show):
    profile = small_profile() | {"opportunities": []}
    expect(show(profile).section("What to fix")).to_contain_text("Nothing stands out")

    profile["peaks"] |= {"flops_per_second": 1e11, "unsteady": True}
    viewer = show(profile | {"drifted": True})
    for warning in ["not steady", "peaks too low: #0 computes at 336% of the peak", "peaks in doubt"]:
        expect(viewer.page.locator(".notice")).to_contain_text(warning)
    expect(viewer.section("What to fix")).not_to_contain_text("Nothing stands out")


def test_host_time_is_not_counted_as_gpu_time(show):
    profile = small_profile() | {"gpu_ms": 0.4}
    profile["kernels"][1] |= {"clock": "host", "gpu": None, "on_host": "there is no f64"}
    viewer = show(profile)
    expect(viewer.figure("GPU time")).to_have_text("400 µs")
    assert viewer.column("Time") == ["400 µs", "100 µs (host)"]
    assert viewer.column("Share") == ["100.0%", ""]
    expect(viewer.section("Where the time goes")).to_contain_text("100 µs(host)")


@pytest.mark.parametrize("kernels", [[], [{"name": "Exp", "layer": 7, "programs": [{"shader": 7}]}]])
def test_the_barest_profiles_open(show, kernels):
    viewer = show({"version": 1, "kernels": kernels})
    expect(viewer.figure("Kernels")).to_have_text(str(len(kernels)))
    for row in viewer.rows.all():
        row.click()
    for word in ["NaN", "undefined", "null"]:
        expect(viewer.page.locator("main")).not_to_contain_text(word)


@pytest.mark.parametrize(
    "words", ["512x512", "[512, 512]", "(512, 512)", "f32[512,512]", "512 x 512 add", "512x51"]
)
def test_a_search_finds_a_shape_however_it_is_written(viewer, words):
    viewer.search.fill(words)
    assert viewer.column("Kernel") == ["MatMul+Add"]


def test_a_search_finds_a_module_and_a_line_of_code(show):
    viewer = show(transformer())
    viewer.search.fill("blocks.2.dense net.py:42")
    assert viewer.column("Source") == ["blocks.2.dense · net.py:42"]


def test_a_bar_of_the_host_says_that_it_is_queueing_and_for_how_long(show):
    profile = small_profile() | {"spans": []}
    profile["kernels"][0]["host"] = {"start_ms": 0, "duration_ms": 0.2}
    viewer = show(profile)
    timeline = viewer.chart("Timeline")
    viewer.page.mouse.move(*timeline.place("queue MatMul+Add"))
    expect(viewer.tooltip).to_contain_text("Queueing on the host200 µsGPU time400 µs")
    viewer.page.mouse.click(*timeline.place("queue MatMul+Add"))
    expect(viewer.status).to_contain_text("Queueing on the host 200 µs")
    viewer.press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown")
    expect(viewer.status).to_contain_text("This bar 400 µs")


def test_no_label_of_the_roofline_covers_another(show, width):
    profile = long_profile(9, slowest=4)
    profile["peaks"]["f16_flops_per_second"] = 1.1e12
    for index, kernel in enumerate(profile["kernels"]):
        # All lie just under the corner of two roofs that nearly coincide.
        flops = int(kernel["time_ms"] * 1e9 * (1 - index / 20))
        kernel |= {"flops": flops, "bytes": flops // (10 + 3 * index), "inputs": [{"dtype": "f16"}]}
    profile["kernels"][8] |= {"flops": 1000, "bytes": 100_000}
    roofline = show(profile, width=width).chart("Roofline")
    assert {"f32 1 TFLOP/s", "f16 1.1 TFLOP/s", "100 GB/s"} <= set(roofline.labels())
    assert roofline.overprinted() == []


def test_advice_comes_first_with_its_flag_and_leads_to_its_kernels(show, width):
    half = {
        "title": "Use half precision",
        "action": "Give `--precision f16`.",
        "winnable_ms": 0.3,
        "kernels": [0],
    }
    viewer = show(small_profile() | {"advice": [half, {"title": "Quantise the weights"}]}, width=width)
    section = viewer.section("What to fix")
    expect(section.get_by_role("listitem").first).to_contain_text("300 µs40.0%Use half precision")
    expect(section.locator("code")).to_have_text("--precision f16")
    expect(section.get_by_text("reaches 34% of the peak")).to_be_hidden()
    viewer.activate(section.get_by_text("For those who write kernels"))
    expect(section.get_by_text("reaches 34% of the peak")).to_be_visible()
    viewer.activate(viewer.button("Use half precision"))
    expect(viewer.details).to_contain_text("/head/dense/MatMul")


def test_each_trial_has_its_time_speed_and_error_or_why_it_failed(show):
    trials = [
        {"option": "as it is", "time_ms": 3},
        {"option": "--precision f16", "time_ms": 2, "error": 0.004, "note": "in 'y'"},
        {"option": "--dim batch=8", "note": "out of memory"},
    ]
    entries = show(small_profile() | {"what_if": trials}).section("What if").get_by_role("listitem")
    assert entries.all_text_contents() == [
        "as it is3 ms1.00×",
        "--precision f162 ms1.50×error 0.004 · in 'y'",
        "--dim batch=8failedout of memory",
    ]
