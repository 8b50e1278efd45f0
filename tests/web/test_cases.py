"""The project's own cases and ONNX's node cases, at their tolerances."""

import json

import onnx_cases

# The sample takes every so many of the suite's cases.
SAMPLE_STEP = 40


def run_cases(tab, site, cases):
    return tab.run(
        """
        const { runCases } = await import("/repo/tests/web/run_cases.js");
        return runCases(ks, await (await fetch(url)).json());
        """,
        url=site.add("cases.json", json.dumps(cases).encode()),
    )


def test_our_own_cases(tab, site):
    cases = onnx_cases.pack_all(onnx_cases.own_folders())
    assert len(cases) > 20
    assert run_cases(tab, site, cases) == {}


def test_the_conformance_suite(tab, site, pytestconfig):
    step = 1 if pytestconfig.getoption("--whole-suite") else SAMPLE_STEP
    cases = onnx_cases.pack_all(onnx_cases.suite_folders()[::step])
    print(f"{len(cases)} cases")
    assert len(cases) > 30
    assert run_cases(tab, site, cases) == {}


def test_a_wrong_value_fails_its_case(tab, site):
    case = onnx_cases.pack(onnx_cases.SUITE / "test_neg_example")
    run = case["runs"][0]
    run["outputs"]["y"]["bytes"] = run["feeds"]["x"]["bytes"]
    assert run_cases(tab, site, [case]) == {"test_neg_example": "output 'y': at 0, got 4, expected -4"}
