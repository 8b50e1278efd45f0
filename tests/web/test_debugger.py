"""`check`, `compare` and `reduce` on a session."""

import onnx
import pytest

LOG_IN_A_CHAIN = """g (float[n] x) => (float[n] y) {
    [shift] shifted = Neg(x)
    [logarithm] logged = Log(shifted)
    [finish] y = Tanh(logged)
}"""
OPEN = """
const session = await ks.InferenceSession.create(model);
const floats = (...values) => new ks.Tensor("float32", values);
"""


@pytest.fixture(scope="module")
def model(site):
    return site.add_model(LOG_IN_A_CHAIN)


def test_a_check_names_the_node_and_has_its_saved_form_and_its_page(tab, model):
    result = tab.run(
        OPEN
        + """
        const feeds = { x: floats(-1, 2) };
        const diagnosis = await session.check(feeds);
        const ignoring = await session.check(feeds, { ignore: "Log" });
        const clean = await session.check({ x: floats(-1) }, { quick: true });
        return {
            passed: [diagnosis, ignoring, clean].map(({ passed }) => passed),
            findings: diagnosis.findings.map(({ node, kind, index }) => [node, kind, index]),
            saved: JSON.parse(JSON.stringify(diagnosis)),
            text: String(new ks.Diagnosis(JSON.stringify(diagnosis))),
            page: diagnosis.toHTML(),
            madeUp: (await session.check({}, { dims: { n: 7 } })).inputs,
        };
        """,
        model=model,
    )
    assert result["passed"] == [False, True, True]
    assert result["findings"] == [["logarithm", "nan", [1]]]
    assert [result["saved"][field] for field in ["version", "command", "model"]] == [1, "check", "model.onnx"]
    assert "logarithm" in result["text"]
    assert result["page"].lower().startswith("<!doctype html>")
    assert "logarithm" in result["page"]
    assert result["madeUp"][0]["shape"] == [7]


def test_a_comparison_takes_the_cpu_or_another_runtimes_tensors(tab, model):
    with_cpu, right, wrong, refusals = tab.run(
        OPEN
        + """
        const feeds = { x: floats(-1, -2) };
        const y = floats(0, 0.6);
        const verdict = async (against) => {
            const { passed, reference, findings } = await session.compare(feeds, { against });
            return [passed, reference, findings.map(({ node }) => node)];
        };
        const refusal = (against) => failure(session.compare(feeds, { against }));
        const refusals = ["gpu", {}, { y: [0, 0.6] }].map(refusal);
        return [
            await verdict(undefined),
            await verdict({ y }),
            await verdict({ logged: floats(0, 5), y }),
            (await Promise.all(refusals)).map(({ message }) => message),
        ];
        """,
        model=model,
    )
    assert with_cpu == [True, "cpu", []]
    assert right == [True, "saved tensors", []]
    assert (wrong[0], wrong[2][0]) == (False, "logarithm")
    assert all(message.startswith("`against` is") for message in refusals[:2])
    assert refusals[2] == "reference 'y': it is not a Tensor"


def test_a_reduced_model_is_a_file_that_shows_the_same_finding(tab, model):
    result = tab.run(
        OPEN
        + """
        const reproducer = await session.reduce({ x: floats(-1, -3, 2, -4) });
        const { model: bytes, files, nodes, finding, note } = reproducer;
        const reduced = await ks.InferenceSession.create(bytes);
        const file = new File([files["test_data_set_0/input_0.pb"]], "input_0.pb");
        const { findings } = await reduced.check((await reduced.makeUpInputs({ file })).feeds);
        const clean = await failure(session.reduce({ x: floats(-1) }));
        const found = [finding.node, findings[0].node];
        return { bytes: [...bytes], paths: Object.keys(files), nodes, note, found, clean };
        """,
        model=model,
    )
    assert result["nodes"] == ["logarithm"]
    assert result["found"] == ["logarithm"] * 2
    onnx.checker.check_model(bytes(result["bytes"]))
    assert {"model.onnx", "README.md", "test_data_set_0/output_0.pb"} <= set(result["paths"])
    assert "System: a browser" in result["note"]
    assert "nothing to reduce" in result["clean"]["message"]
