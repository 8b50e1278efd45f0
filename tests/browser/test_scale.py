"""Pages of 10,000 rows. `cargo xtask bench pages` times these actions."""

import pytest
from playwright.sync_api import expect

from samples import comparison, long_profile, node, profile_of

COUNT = 10_000


def assert_charts_zoom(viewer, titles):
    for title in titles:
        chart = viewer.chart(title)
        whole = chart.labels()
        assert len(whole) < 200, "only the labels that fit are drawn"
        chart.canvas.focus()
        viewer.press("+", "Shift+ArrowRight")
        assert chart.labels() != whole


def test_a_long_profile_zooms_sorts_and_searches_with_few_rows_in_the_document(show):
    viewer = show(long_profile(COUNT, slowest=7777))
    viewer.page.get_by_label("Merge repeats").uncheck()
    assert_charts_zoom(viewer, ["Timeline", "Layers"])
    viewer.chart("Roofline").canvas.focus()
    viewer.press("ArrowRight")
    expect(viewer.status).to_contain_text("node_7777")

    viewer.table.focus()
    viewer.press("End")
    expect(viewer.rows.last).to_contain_text("node_9999")
    expect(viewer.rows.last).to_be_in_viewport()
    assert viewer.rows.count() < 100

    viewer.sort("Time")
    assert viewer.column("#")[0] == "7777"
    viewer.search.fill("node_1234")
    assert viewer.column("#") == ["1234"]


def test_a_long_comparison_zooms(show):
    result = comparison()
    steps = [result["steps"][0] | {"nodes": [f"n{index}"], "max": index % 97} for index in range(COUNT)]
    viewer = show(result | {"steps": steps})
    assert_charts_zoom(viewer, ["Errors", "Value ranges"])
    assert viewer.rows.count() < 100


def chain(name_of):
    """Each node reads the one before it and the model's input, and the 7,777th is the slowest."""
    names = [name_of(index) for index in range(COUNT)]
    nodes = [node(name, "Add", [previous, "x"]) for previous, name in zip(["x", *names], names, strict=False)]
    return profile_of(nodes, [("Add", [name], 1 if at == 7777 else 0.01) for at, name in enumerate(names)])


@pytest.mark.parametrize(
    "pattern", ["/model/layer.{tens}/node_{index}", "node_{index}"], ids=["layers", "flat"]
)
def test_a_graph_of_many_nodes_starts_folded_and_leads_to_any_of_them(show, pattern):
    viewer = show(chain(lambda index: pattern.format(tens=index // 10, index=index)))
    graph = viewer.chart("Graph")
    assert any(" … " in label for label in graph.labels()), "a long layer is split into ranges"
    viewer.panel.get_by_role("button").first.click()
    assert "node_7777" in graph.labels()
    assert len(graph.labels()) < 200
    viewer.press("ArrowDown")
    expect(viewer.status).to_contain_text("node_7778")


def test_a_graph_in_which_each_node_reads_all_earlier_ones_is_drawn(show):
    names = [f"n{index}" for index in range(120)]
    nodes = [node(name, "Sum", ["x", *names[:at]]) for at, name in enumerate(names[:-1])]
    viewer = show(profile_of(nodes, [("Sum", [one["name"]], 1) for one in nodes]))
    viewer.panel.get_by_role("button").nth(1).click()
    assert viewer.chart("Graph").order("n2", "n0", "n1") == ["n0", "n1", "n2"]
