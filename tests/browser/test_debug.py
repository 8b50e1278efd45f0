"""The page of `check` and `compare`."""

from playwright.sync_api import expect

from samples import check, comparison, transformer_check


def test_a_check_shows_findings_notes_and_ranges(show):
    viewer = show(check())
    expect(viewer.section("Findings")).to_contain_text("It overflows.")
    expect(viewer.page.locator("main")).to_contain_text("The inputs were made up.")
    expect(viewer.section("Errors")).to_have_count(0)
    assert {"limit of f16", "NaN, ∞"} <= set(viewer.chart("Value ranges").labels())
    assert viewer.column("Maximum") == ["120", "1e30", ""]
    assert viewer.column("NaN") == ["", "", "16"]

    viewer.section("Findings").get_by_role("button", name="/head/Exp").click()
    expect(viewer.details).to_contain_text("0.03 to 1e30")
    expect(viewer.details).to_be_in_viewport()


def test_a_check_switches_between_the_plan_and_single_nodes(show):
    result = check()
    fused = result["steps"][2] | {"name": "Fused", "nodes": ["/head/MatMul", "/head/Exp", "/head/Div"]}
    result["findings"][0] |= {"node": "bias", "kind": "weight", "nodes": ["/head/Exp"]}
    viewer = show(result | {"steps": [fused], "nodes": result["steps"]})
    expect(viewer.rows).to_have_count(1)
    viewer.page.get_by_role("button", name="Show node by node").click()
    expect(viewer.rows).to_have_count(3)
    viewer.page.get_by_role("button", name="bias").click()
    expect(viewer.details).to_contain_text("0.03 to 1e30")
    viewer.page.get_by_role("button", name="Show the plan").click()
    expect(viewer.rows).to_have_count(1)


def test_a_comparison_shows_errors_and_the_repair(show):
    viewer = show(comparison())
    expect(viewer.page.locator("main > header")).to_contain_text("against f32")
    expect(viewer.section("Findings")).to_contain_text("--keep-f32 /head/Exp")
    expect(viewer.figure("Largest own error")).to_have_text("0.25")
    viewer.sort("Own error")
    assert viewer.column("Source") == ["/head/Exp", "/head/MatMul", "/head/Div"]
    viewer.search.fill("precision")
    assert viewer.column("Source") == ["/head/Exp"]
    viewer.search.fill("")

    viewer.page.mouse.move(*viewer.chart("Errors").place("2"))
    expect(viewer.tooltip).to_contain_text("Inherited0.25")


def test_a_harmless_value_is_shown_and_is_no_finding(show):
    result = check()
    viewer = show(result | {"findings": [], "harmless": result["findings"]})
    expect(viewer.figure("Findings")).to_have_text("None")
    expect(viewer.section("Harmless")).to_contain_text("/head/Exp")
    expect(viewer.section("Findings")).to_have_count(0)


def test_an_unjudged_output_leaves_no_verdict(show):
    viewer = show(comparison() | {"findings": [], "repair": None, "unjudged": ["logits"]})
    expect(viewer.figure("Findings")).to_have_text("No verdict")
    expect(viewer.page.locator("main")).to_contain_text("Not judged: logits.")
    expect(viewer.page.locator("main")).not_to_contain_text("no findings")


def test_a_mask_does_not_flatten_the_other_ranges(show):
    result = check()
    result["steps"][1] |= {"min": -3.4e38, "max": 0}
    assert {"-1e38", "0", "100"} <= set(show(result).chart("Value ranges").labels())


def test_numbers_may_be_null_or_absent(show):
    nulls = dict.fromkeys(["nans", "infinities", "min", "max", "error", "inherited", "tolerance"])
    steps = [{"name": "Absent", "nodes": []}, {"name": "Null", "nodes": ["n"], "output": "f32[0]", **nulls}]
    viewer = show(comparison() | {"findings": [], "repair": None, "steps": steps})
    expect(viewer.figure("Findings")).to_have_text("None")
    for name in ["Absent", "Null"]:
        viewer.rows.filter(has_text=name).click()
    expect(viewer.details).to_have_count(2)
    for word in ["NaN", "undefined", "null"]:
        expect(viewer.table.locator("tbody")).not_to_contain_text(word)


def test_findings_need_no_step_and_many_wait_behind_a_button(show):
    findings = [
        {"node": f"w{at}", "op": None, "layer": None, "kind": "weight", "message": ""} for at in range(30)
    ]
    viewer = show(check() | {"findings": findings, "steps": []})
    entries = viewer.section("Findings").get_by_role("listitem")
    expect(entries).to_have_count(10)
    viewer.page.get_by_role("button", name="Show all 30").click()
    expect(entries).to_have_count(30)


def test_the_page_names_its_model_and_the_largest_error_leads_to_its_node(show, width):
    viewer = show(comparison() | {"model": "net.onnx"}, width=width)
    expect(viewer.page.locator("h1")).to_have_text("Comparison of net.onnx: 1 finding")
    viewer.activate(viewer.button("Exp at /head/Exp"))
    expect(viewer.details).to_contain_text("Own error0.25")


def test_a_search_finds_a_shape_and_a_line_of_code(show):
    viewer = show(transformer_check())
    viewer.search.fill("1x16x1536 net.py:42 blocks.5")
    assert viewer.column("Source") == ["blocks.5.dense · net.py:42"]
