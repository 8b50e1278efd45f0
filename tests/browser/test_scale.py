"""Pages of 10,000 rows. `cargo xtask bench pages` times these actions."""

from playwright.sync_api import expect

from samples import comparison, long_profile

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
