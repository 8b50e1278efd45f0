"""The page of `diff`."""

from playwright.sync_api import expect

from samples import small_profile, transformer, transformer_diff


def test_the_top_names_both_profiles_and_counts_the_changes(show, width):
    viewer = show(transformer_diff(), width=width)
    expect(viewer.page.locator("h1")).to_have_text("Diff: model.onnx → new.onnx")
    figures = {"All kernels": "+20.5%", "Regressions": "1", "Improvements": "1", "Within noise": "18"}
    assert {name: viewer.figure(name).text_content() for name in figures} == figures
    expect(viewer.section("Regressions")).to_contain_text("Softmax+3 ms")
    expect(viewer.section("Improvements")).to_contain_text("MatMul+Add−500 µs")


def test_a_change_opens_to_its_kernels_in_both_profiles(show, width):
    viewer = show(transformer_diff(), width=width)
    viewer.activate(viewer.section("Improvements").get_by_role("button"))
    for text in ["MatMul+Add 750 µs", "MatMul+Add 250 µs", "−66.7%", "net.py:42"]:
        expect(viewer.details).to_contain_text(text)
    viewer.search.fill("slower")
    assert viewer.column("Kernel") == ["Softmax"]
    expect(viewer.found).to_have_text("1 of 20 · +3 ms")


def test_the_graph_is_red_where_slower_and_green_where_faster(show):
    graph = show(transformer_diff()).chart("Graph")
    red, green, _ = graph.colour_under("blocks.3")
    assert red > green
    red, green, _ = graph.colour_under("blocks.0")
    assert red < green
    assert graph.colour_under("blocks.1") == [255, 255, 255]
    assert graph.place("+3 ms")[1] == graph.place("blocks.3")[1]


def test_work_that_is_gone_is_no_improvement(show):
    before = transformer()
    after = transformer()
    after["kernels"].pop()
    after["source_nodes"].pop()
    viewer = show([before, after])
    expect(viewer.figure("Removed")).to_have_text("1")
    expect(viewer.figure("Improvements")).to_have_text("None")
    viewer.search.fill("removed")
    assert (viewer.column("Kernel"), viewer.column("Change")) == (["Tanh (gone)"], [""])


def test_the_warnings_are_shown_and_equal_profiles_have_no_change(show):
    viewer = show([small_profile(), small_profile() | {"device": "Another GPU"}])
    expect(viewer.page.locator(".notice")).to_contain_text("The adapters differ")
    expect(viewer.figure("Regressions")).to_have_text("None")
    expect(viewer.section("Regressions")).to_contain_text("No kernel is slower")
