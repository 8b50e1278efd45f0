"""The focus always has somewhere to be, what is opened comes into view, and Back undoes a jump."""

import html

import pytest
from playwright.sync_api import expect

from samples import check, long_profile, transformer, transformer_check


@pytest.fixture
def viewer(show, width):
    return show(long_profile(60, slowest=12), width=width)


def choose_a_group(viewer):
    viewer.activate(viewer.section("Where the time goes").get_by_role("button", name="Op3"))
    expect(viewer.found).to_contain_text("7 of 60")


def test_clearing_the_search_from_an_open_row_leaves_the_focus_in_the_table(viewer):
    viewer.search.fill("node_12")
    viewer.press("Enter", "ArrowDown", "Enter", "Tab")
    viewer.details.locator("pre").focus()
    viewer.press("Escape", "Escape")
    expect(viewer.search).to_have_value("")
    expect(viewer.table).to_be_focused()


def test_scrolling_away_from_an_open_row_leaves_the_focus_in_the_table(viewer):
    viewer.rows.first.click()
    viewer.details.locator("pre").focus()
    viewer.table.evaluate("(table) => (table.scrollTop = table.scrollHeight)")
    expect(viewer.table).to_be_focused()


@pytest.mark.parametrize("key", ["Enter", "Escape"])
def test_removing_a_group_puts_the_focus_in_the_search(viewer, key):
    choose_a_group(viewer)
    viewer.button("× Op3").focus()
    viewer.press(key)
    expect(viewer.found).to_be_hidden()
    expect(viewer.search).to_be_focused()


@pytest.mark.parametrize("key", ["Enter", "Escape"])
def test_clearing_the_selection_returns_the_focus_to_where_it_was_made(viewer, key):
    timeline = viewer.chart("Timeline").canvas
    timeline.focus()
    viewer.press("ArrowRight")
    viewer.button("Clear the selection").focus()
    viewer.press(key)
    expect(viewer.status).to_be_hidden()
    expect(timeline).to_be_focused()


def test_showing_all_findings_puts_the_focus_on_the_first_new_one(show):
    findings = [{"node": f"w{at}", "kind": "weight", "message": ""} for at in range(12)]
    viewer = show(check() | {"findings": findings})
    viewer.activate(viewer.button("Show all 12"))
    expect(viewer.focused).to_contain_text("w10")


def test_switching_to_single_nodes_keeps_the_focus_the_search_and_the_theme(show, width):
    viewer = show(transformer_check(), width=width)
    viewer.button("Switch between light and dark").click()
    viewer.search.fill("blocks.2/dense")
    viewer.activate(viewer.button("Show node by node"))
    expect(viewer.button("Show the plan")).to_be_focused()
    assert viewer.column("Step") == ["MatMul", "Add"]
    expect(viewer.page.locator("html")).to_have_css("color-scheme", "dark")

    viewer.search.fill("blocks.1/")
    viewer.activate(viewer.button("Show the plan"))
    assert viewer.column("Step") == ["MatMul+Add", "Softmax", "Add"]
    expect(viewer.found).to_have_text("3 of 20")


def test_down_goes_from_a_heading_to_the_first_row(viewer):
    viewer.activate(viewer.button("Time"))
    viewer.press("ArrowDown")
    expect(viewer.table).to_be_focused()
    expect(viewer.status).to_contain_text("node_12")


@pytest.mark.parametrize("by", ["key", "click"])
def test_a_row_that_is_opened_at_the_bottom_edge_comes_into_view(viewer, by):
    viewer.table.focus()
    viewer.press("Home", "PageDown", "PageDown")
    row = viewer.page.locator("tr[aria-selected=true]")
    if by == "key":
        viewer.press("Enter")
    else:
        row.click()
    assert viewer.is_uncovered(row)
    assert viewer.is_uncovered(viewer.details.get_by_role("heading", name="Cost"))


def test_back_and_forward_undo_and_redo_a_jump_to_the_table(viewer):
    viewer.search.fill("node_2")
    advice = viewer.section("What to fix").get_by_role("button")
    viewer.activate(advice)
    expect(viewer.details).to_be_in_viewport()

    viewer.page.go_back()
    expect(advice).to_be_focused()
    expect(advice).to_be_in_viewport()
    expect(viewer.search).to_have_value("node_2")
    expect(viewer.status).to_be_hidden()

    viewer.page.go_forward()
    expect(viewer.status).to_contain_text("node_0")
    expect(viewer.details).to_be_in_viewport()


def test_back_undoes_a_link_to_a_section_and_a_jump_to_the_graph(show, width):
    viewer = show(transformer(), width=width)
    viewer.page.get_by_role("link", name="Kernels").click()
    viewer.rows.first.click()
    viewer.button("Show in the graph").click()
    expect(viewer.table).not_to_be_in_viewport()
    viewer.page.go_back()
    expect(viewer.details).to_be_in_viewport()
    viewer.page.go_back()
    expect(viewer.page.locator("h1")).to_be_in_viewport()


def test_a_link_and_a_jump_work_in_a_notebooks_frame(show, render, tmp_path):
    page = html.escape(render("profile", transformer()).read_text("utf-8"))
    notebook = tmp_path / "notebook.html"
    notebook.write_text(
        f'<meta charset="utf-8"><iframe width="1200" height="800" srcdoc="{page}"></iframe>', "utf-8"
    )
    frame = show(notebook).page.frame_locator("iframe")
    frame.get_by_role("link", name="Graph").press("Enter")
    expect(frame.locator("canvas.graph")).to_be_in_viewport()
    frame.locator("aside button").first.click()
    frame.get_by_role("button", name="Show in the table").click()
    expect(frame.locator("tr.details")).to_contain_text("/blocks.3/Softmax")
