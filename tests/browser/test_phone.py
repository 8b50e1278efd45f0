"""The pages at a phone's width, under fingers."""

import pytest
from playwright.sync_api import expect

from samples import comparison, long_profile, transformer
from viewer import PHONE

IS_WHOLE = """(element) => {
  const { left, right } = element.getBoundingClientRect();
  const around = element.parentElement.getBoundingClientRect();
  const isInside = right > left && left >= around.left && right <= around.right + 1;
  return isInside && element.scrollWidth <= element.clientWidth;
}"""


@pytest.fixture
def phone(show):
    return lambda sample: show(sample, touch=True, width=PHONE)


def test_the_search_keeps_its_room_beside_a_group(phone):
    viewer = phone(transformer())
    room = viewer.search.bounding_box()["width"]
    viewer.section("Where the time goes").get_by_role("button", name="Softmax").tap()
    expect(viewer.button("× Softmax")).to_be_in_viewport(ratio=1)
    assert viewer.search.bounding_box()["width"] == room > PHONE / 3


def test_the_selection_keeps_its_figures(phone):
    viewer = phone(transformer())
    viewer.rows.nth(1).tap()
    for figure in ["GPU time 750 µs", "Could win 375 µs", "Output f32[256×512]", "Code net.py:42"]:
        assert viewer.status.locator("> span", has_text=figure).evaluate(IS_WHOLE)
    expect(viewer.button("Clear the selection")).to_be_in_viewport(ratio=1)


def test_shapes_counts_and_sources_stay_beside_long_names(phone):
    profile = transformer()
    for kernel in profile["kernels"]:
        kernel |= {"name": kernel["name"] + "+Mul" * 20, "op": kernel["op"] * 20}
    viewer = phone(profile)
    assert viewer.section("Memory").get_by_text("f32[256×512]").first.evaluate(IS_WHOLE)
    assert viewer.section("Where the time goes").get_by_text("× 6").first.evaluate(IS_WHOLE)
    assert viewer.rows.get_by_text("blocks.0.dense · net.py:42").evaluate(IS_WHOLE)


def test_a_step_keeps_its_counts_of_bad_values(phone):
    result = comparison()
    result["steps"][1] |= {"nans": 3, "infinities": 2}
    row = phone(result).rows.nth(1)
    for text in ["3 NaN", "2 ∞", "/head/Exp"]:
        expect(row.get_by_text(text)).to_be_visible()


def spread_fingers(viewer, chart):
    """Doubles the distance between two fingers, which also drift down as real ones do."""
    x, y = chart.middle()
    viewer.touch(*([(x - half, y + half - 40), (x + half, y + half - 40)] for half in [40, 60, 80]))


def test_two_fingers_zoom_a_timeline(phone):
    viewer = phone(long_profile(30, slowest=12))
    timeline = viewer.chart("Timeline")
    timeline.canvas.focus()
    viewer.press("+")
    doubled = timeline.labels()
    viewer.press("0")
    whole = timeline.labels()
    spread_fingers(viewer, timeline)
    assert timeline.labels() != whole
    assert set(timeline.labels()) & set(doubled) - set(whole)
    expect(viewer.status).to_be_hidden()


def test_fingers_zoom_move_and_unfold_the_graph(phone):
    viewer = phone(transformer())
    graph = viewer.chart("Graph")
    x, y = graph.place("blocks.1")
    viewer.page.touchscreen.tap(x - 12, y)
    assert "Softmax" in graph.labels()

    x, y = graph.place("Softmax")
    viewer.touch([(x, y)], [(x, y - 30)], [(x, y - 60)])
    assert graph.place("Softmax") == pytest.approx((x, y - 60), abs=2)
    scale = graph.scale()
    spread_fingers(viewer, graph)
    assert graph.scale() == pytest.approx(2 * scale, rel=0.02)
