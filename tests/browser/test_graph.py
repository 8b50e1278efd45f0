"""The graph, on the pages of `profile`, `check` and `compare`."""

import pytest
from playwright.sync_api import expect

from samples import node, profile_of, small_profile, transformer, transformer_check, transformer_comparison

BLOCKS = [f"blocks.{number}" for number in range(6)]
WHITE = [255, 255, 255]
HEAT = [0xF9, 0xA8, 0x5F]
FAULT = [0xF7, 0x90, 0x9B]


@pytest.fixture
def viewer(show):
    return show(transformer())


def test_layers_start_folded_in_the_order_of_their_edges_with_their_times(show, width):
    graph = show(transformer(), width=width).chart("Graph")
    expected = ["x  f32[256×512]", "Gather", *BLOCKS, "Tanh"]
    assert graph.order(*reversed(expected)) == expected
    assert graph.labels().count("2 ms") == 5
    assert graph.place("5 ms")[1] == graph.place("blocks.3")[1]
    assert not {"Softmax", "Shape"} & set(graph.labels())
    assert graph.overprinted() == []


def test_the_slowest_box_has_the_strongest_colour(viewer):
    graph = viewer.chart("Graph")
    assert graph.colour_under("blocks.3") == HEAT
    blues = [graph.colour_under(label)[2] for label in ["blocks.3", "blocks.0", "Gather"]]
    assert blues[0] < blues[1] < blues[2]
    viewer.page.get_by_role("radio", name="Could win").check()
    assert "2.5 ms" in graph.labels()
    assert graph.colour_under("blocks.3") != HEAT


def test_a_double_click_unfolds_a_layer_in_place_and_its_handle_folds_it(viewer):
    graph = viewer.chart("Graph")
    x, y = graph.place("blocks.0")
    viewer.page.mouse.dblclick(x + 20, y)
    inside = ["blocks.0", "MatMul+Add", "Reshape", "Softmax", "blocks.1"]
    assert graph.order(*inside) == inside
    x, top = graph.place("blocks.0")
    assert top == pytest.approx(y, abs=1)
    viewer.page.mouse.click(x - 12, top)
    assert "Softmax" not in graph.labels()


def test_fused_nodes_are_one_box_that_unfolds_and_leads_to_its_row(viewer):
    graph = viewer.chart("Graph")
    viewer.button("Unfold all").click()
    viewer.panel.get_by_role("button", name="blocks.0/dense").click()
    for text in [
        "2 nodes, fused",
        "/blocks.0/dense/Add",
        "blocks.0.dense",
        "/src/net.py:42",
        "self.dense(x)",
    ]:
        expect(viewer.panel).to_contain_text(text)
    expect(viewer.page.locator("tr[aria-selected=true]")).to_contain_text("blocks.0.dense · net.py:42")

    viewer.press("Space", "ArrowDown")
    expect(viewer.status).to_contain_text("/blocks.0/dense/MatMul")
    expect(viewer.status).to_contain_text("Runs in MatMul+Add")
    assert "blocks.0" in graph.labels()
    viewer.press("Enter")
    expect(viewer.details).to_contain_text("y = self.dense(x)")


def test_a_row_leads_to_its_box_and_the_panel_follows_the_edges(show, width):
    viewer = show(transformer(), width=width)
    viewer.search.fill("blocks.5/Softmax")
    viewer.rows.first.click()
    viewer.activate(viewer.button("Show in the graph"))
    expect(viewer.focused).to_have_class("graph")
    expect(viewer.focused).to_be_in_viewport()
    assert "Softmax" in viewer.chart("Graph").labels()

    viewer.activate(viewer.panel.get_by_role("button", name="Add"))
    expect(viewer.status).to_contain_text("/blocks.5/Add")
    assert viewer.panel.locator("li .link").all_text_contents() == ["Softmax", "Add", "Tanh"]
    expect(viewer.focused).to_have_class("graph")


def test_the_keys_walk_fold_and_open(show, width):
    viewer = show(transformer(), width=width)
    graph = viewer.chart("Graph")
    graph.canvas.focus()
    viewer.press("End", "ArrowUp", "ArrowUp")
    expect(viewer.status).to_contain_text("blocks.5 Time 2 ms")
    viewer.press("ArrowRight", "ArrowRight", "ArrowDown", "ArrowDown")
    expect(viewer.status).to_contain_text("/blocks.5/Softmax")
    assert "Softmax" in graph.labels()
    viewer.press("ArrowLeft", "ArrowLeft")
    assert "Softmax" not in graph.labels()
    viewer.press("Enter")
    assert viewer.column("Kernel") == ["MatMul+Add", "Softmax", "Add"]


def test_the_graph_zooms_about_the_pointer_and_moves(viewer):
    graph = viewer.chart("Graph")
    mouse = viewer.page.mouse
    scale = graph.scale()
    x, y = graph.place("blocks.2")
    mouse.move(x, y)
    viewer.page.keyboard.down("Control")
    mouse.wheel(0, -30)
    viewer.page.keyboard.up("Control")
    assert graph.scale() > scale
    assert graph.place("blocks.2") == pytest.approx((x, y), abs=2)

    mouse.down()
    mouse.move(x, y + 40)
    mouse.up()
    assert graph.place("blocks.2") == pytest.approx((x, y + 40), abs=2)
    expect(viewer.status).to_be_hidden()
    viewer.press("0")
    assert {"x  f32[256×512]", "logits"} <= set(graph.labels())


def test_a_search_dims_the_boxes_that_it_leaves_out_and_the_keys_pass_them(viewer):
    viewer.search.fill("blocks.1.dense")
    graph = viewer.chart("Graph")
    assert graph.colour_under("blocks.3")[2] > graph.colour_under("blocks.1")[2]
    graph.canvas.focus()
    viewer.press("ArrowDown")
    expect(viewer.status).to_contain_text("blocks.1")


def test_a_node_in_several_kernels_joins_them_only_if_they_are_otherwise_its_own(show):
    nodes = [
        node("mask", "Cast", ["x"]),
        node("conv", "Conv", ["x"]),
        node("relu", "Relu", ["conv"]),
        node("first", "Softmax", ["relu", "mask"]),
        node("second", "Softmax", ["first", "mask"]),
    ]
    kernels = [
        ("Copy", ["conv"], 1),
        ("Conv+Relu", ["conv", "relu"], 2),
        ("Attention", ["mask", "first"], 4),
        ("Attention", ["mask", "second"], 8),
    ]
    viewer = show(profile_of(nodes, kernels))
    assert viewer.panel.locator("li").all_inner_texts() == [
        "Softmax\n8 ms\nsecond",
        "Softmax\n4 ms\nfirst",
        "Conv+Relu\n3 ms\nconv",
    ]
    viewer.page.mouse.click(*viewer.chart("Graph").place("Cast"))
    expect(viewer.status).to_contain_text("Runs in 2 other kernels")


@pytest.mark.parametrize("fused", [["second"], ["second", "bias"]])
def test_a_matmul_stays_apart_from_the_kernel_that_only_casts_its_input(show, fused):
    nodes = [
        node("first", "Exp", ["x"]),
        node("second", "MatMul", ["first"]),
        node("bias", "Add", ["second"]),
    ]
    viewer = show(profile_of(nodes, [("Exp+Cast", ["first", "second"], 1), ("MatMul", fused, 2)]))
    assert viewer.panel.locator("li").all_inner_texts() == ["MatMul\n2 ms\nsecond", "Exp\n1 ms\nfirst"]


def test_a_decoders_caches_go_beside_their_nodes_or_fold_together(show):
    profile = transformer()
    for block, softmax in enumerate(one for one in profile["source_nodes"] if one["op"] == "Softmax"):
        softmax["outputs"].append(f"present.{block}")
        profile["source_nodes"][-1]["outputs"].append(f"cross.{block}")
        profile["outputs"] += [{"name": f"present.{block}"}, {"name": f"cross.{block}"}]
    viewer = show(profile)
    graph = viewer.chart("Graph")
    graph.canvas.press("0")
    assert {"logits", "6 outputs"} <= set(graph.labels())
    assert not {"present.0", "cross.0"} & set(graph.labels())
    viewer.page.mouse.dblclick(*graph.place("blocks.0"))
    assert "present.0" in graph.labels()


def test_a_node_with_no_layer_is_drawn_in_the_one_that_it_interrupts(show):
    names = ["/a/one", "inside", "/a/two", "between", "/b/one", "/b/two"]
    nodes = [node(name, "Exp", [previous]) for previous, name in zip(["x", *names], names, strict=False)]
    viewer = show(profile_of(nodes, [("Exp", [name], 1) for name in names]))
    viewer.button("Fold all").click()
    graph = viewer.chart("Graph")
    assert graph.order("b", "between", "3 nodes") == ["3 nodes", "between", "b"]


def test_layers_that_read_each_other_are_drawn(show):
    names = ["/a/one", "/b/one", "/a/two", "/b/two", "/c/one", "/c/two", "out"]
    nodes = [node(name, "Exp", [previous]) for previous, name in zip(["x", *names], names, strict=False)]
    viewer = show(profile_of(nodes, [("Exp", [name], 1) for name in names]))
    viewer.button("Fold all").click()
    assert viewer.chart("Graph").order("c", "b", "a") == ["a", "b", "c"]


def test_a_profile_that_was_saved_without_tensors_has_no_graph(show):
    viewer = show(small_profile())
    expect(viewer.section("Graph")).to_have_count(0)
    viewer.rows.first.click()
    expect(viewer.button("Show in the graph")).to_be_hidden()


def test_a_check_starts_at_the_first_nan_and_shows_how_far_it_spreads(show, width):
    viewer = show(transformer_check(), width=width)
    graph = viewer.chart("Graph")
    assert graph.place("first NaN")[1] == graph.place("Softmax")[1]
    assert graph.colour_under("Softmax") == FAULT
    assert graph.colour_under("MatMul+Add") == WHITE
    assert graph.colour_under("blocks.4") not in (WHITE, FAULT)


def test_a_finding_has_its_line_of_code_and_leads_to_the_graph_of_either_view(show):
    viewer = show(transformer_check())
    for text in ["in blocks.3", "/src/net.py:57", "y = y.softmax(-1)"]:
        expect(viewer.section("Findings")).to_contain_text(text)
    viewer.button("Show node by node").click()
    viewer.button("Fold all").click()
    viewer.section("Findings").get_by_role("button", name="Show in the graph").click()
    expect(viewer.panel).to_contain_text("/blocks.3/Softmax")
    labels = viewer.chart("Graph").labels()
    assert "Softmax" in labels
    assert "MatMul+Add" not in labels


def test_a_comparison_is_coloured_by_own_or_inherited_error(show):
    viewer = show(transformer_comparison())
    graph = viewer.chart("Graph")
    assert graph.colour_under("MatMul+Add") == FAULT
    assert graph.colour_under("Softmax") == WHITE
    viewer.page.get_by_role("radio", name="Own error").focus()
    viewer.press("ArrowRight")
    assert graph.colour_under("MatMul+Add") == WHITE
    assert graph.colour_under("Softmax") != WHITE
