"""Pages of 10,000 rows. Time is the CPU time of the page's thread, which a busy machine hardly changes."""

import pytest
from playwright.sync_api import expect

from samples import comparison, long_profile
from viewer import NEXT_FRAME

COUNT = 10_000
# With no GPU, the same thread also fills every pixel.
FRAME_MS = 1000 / 30
# An answer within this time feels immediate.
ANSWER_MS = 100


@pytest.fixture
def cost(tab):
    """The milliseconds that each of these actions takes on average, with the frame that follows it."""
    session = tab.page.context.new_cdp_session(tab.page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_ms():
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(1000 * metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    def cost(action, arguments):
        tab.settle()
        before = busy_ms()
        for argument in arguments:
            action(argument)
            tab.page.evaluate(NEXT_FRAME)
        ms = (busy_ms() - before) / len(arguments)
        print(f"{arguments[0]}: {ms:.1f} ms")
        assert ms > 0, "the clock runs"
        return ms

    yield cost
    session.detach()


def assert_charts_keep_up(viewer, cost, titles):
    for title in titles:
        chart = viewer.chart(title)
        whole = chart.labels()
        chart.canvas.focus()
        assert cost(viewer.press, ["+", "Shift+ArrowRight", "-"] * 3 + ["+"]) < FRAME_MS, title
        assert chart.labels() != whole


def test_a_profile_stays_smooth(show, cost):
    viewer = show(long_profile(COUNT, slowest=7777))
    viewer.page.get_by_label("Merge repeats").uncheck()
    assert_charts_keep_up(viewer, cost, ["Timeline", "Layers"])
    viewer.chart("Roofline").canvas.focus()
    assert cost(viewer.press, ["ArrowRight"] * 5) < ANSWER_MS

    viewer.table.focus()
    assert cost(viewer.press, ["PageDown"] * 10) < ANSWER_MS
    viewer.press("End")
    expect(viewer.rows.last).to_contain_text("node_9999")
    expect(viewer.rows.last).to_be_in_viewport()
    assert viewer.rows.count() < 100

    # These go by keys, since Playwright would look for an element on the thread that is being timed.
    viewer.page.locator("th button").first.focus()
    assert cost(lambda keys: viewer.press(*keys), [["Tab", "Enter"]] * 3) < ANSWER_MS
    assert viewer.column("#")[0] == "7777", "the third heading after the first is that of the time"
    viewer.search.focus()
    assert cost(viewer.press, "node_1234") < ANSWER_MS
    assert viewer.column("#") == ["1234"]


def test_a_comparison_stays_smooth(show, cost):
    result = comparison()
    steps = [result["steps"][0] | {"nodes": [f"n{at}"], "max": at % 97} for at in range(COUNT)]
    viewer = show(result | {"steps": steps})
    assert_charts_keep_up(viewer, cost, ["Errors", "Value ranges"])
