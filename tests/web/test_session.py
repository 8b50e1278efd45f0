"""Sessions and tensors, as a program for onnxruntime-web uses them."""

import numpy as np
import pytest

from tab import FIXTURES

TWO_OUTPUTS = """g (float[rows, 2] x) => (float[rows, 2] double, float[rows, 2] negated) {
    double = Add(x, x)
    negated = Neg(x)
}"""


@pytest.fixture(scope="module")
def model(site):
    return site.add_model(TWO_OUTPUTS)


def test_a_model_loads_from_each_kind_of_source(tab, model):
    results = tab.run(
        """
        const bytes = await (await fetch(model)).arrayBuffer();
        const padded = new Uint8Array([9, 9, ...new Uint8Array(bytes), 9]);
        const sources = [[model], [new URL(model, location)], [bytes], [padded.subarray(2, -1)],
                         [padded.buffer, 2, bytes.byteLength, {}], [new Blob([bytes])]];
        const results = [];
        for (const source of sources) {
            const session = await ks.InferenceSession.create(...source);
            const { double } = await session.run({ x: new ks.Tensor("float32", [1, 2.5], [1, 2]) });
            results.push([double.type, double.dims, [...double.data]]);
            await session.release();
        }
        return results;
        """,
        model=model,
    )
    assert results == [["float32", [1, 2], [2, 5]]] * 6


def test_minilm_gives_what_onnx_runtime_does(tab, site):
    case = np.load(FIXTURES / "minilm/case_0.npz")
    result = tab.run(
        """
        const session = await ks.InferenceSession.create(model, { cache: false });
        const feeds = Object.fromEntries(
            session.inputNames.map((name) => [name, new ks.Tensor("int64", inputs[name].flat(), dims)]));
        const { last_hidden_state } = await session.run(feeds);
        await session.release();
        return [...last_hidden_state.data];
        """,
        model=site.url(FIXTURES / "minilm/model.onnx"),
        inputs={name: case[name].tolist() for name in ["input_ids", "attention_mask", "token_type_ids"]},
        dims=case["input_ids"].shape,
    )
    np.testing.assert_allclose(result, case["last_hidden_state"].ravel(), atol=1e-4)


def test_a_profile_has_the_saved_fields_a_page_and_a_trace(tab, model):
    profile = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const profile = await session.profile({}, { dims: { rows: 4096 }, seconds: 0 });
        return { saved: JSON.parse(JSON.stringify(profile)), kernels: profile.kernels, text: String(profile),
                 page: profile.toHTML(), trace: JSON.parse(profile.toTrace()) };
        """,
        model=model,
    )
    assert [kernel["name"] for kernel in profile["kernels"]] == ["Add", "Neg"]
    assert all(kernel["time_ms"] > 0 for kernel in profile["kernels"])
    assert profile["saved"]["title"] == "model.onnx"
    assert profile["saved"]["inputs"][0]["shape"] == [4096, 2]
    assert "Neg" in profile["text"]
    assert profile["page"].lower().startswith("<!doctype html>")
    assert any(event["name"] == "Neg" for event in profile["trace"]["traceEvents"])
