"""Language models in the package, on the tiny exports of `tools/tiny_exports.py`."""

import json
import shutil

import numpy as np
import onnx

from tab import FIXTURES

EXPORTS = FIXTURES / "exports"
CHAT = "/repo/target/fixtures/exports/chat"


def answers(export):
    return json.loads((EXPORTS / export / "answers.json").read_text(encoding="utf-8"))


def test_tokens_stream_with_their_text_and_a_batch_gives_each_prompt_its_own(tab):
    result = tab.run(
        """
        const model = await ks.LanguageModel.create(chat);
        const generation = model.generate("Hi");
        const tokens = await Array.fromAsync(generation);
        const messages = [{ role: "system", content: "Brief" }, { role: "user", content: "Hi" }];
        const batch = await model.generateBatch([messages, "Hi"]).texts();
        const raw = await model.generate("Hi", { raw: true }).text();
        const sample = (seed) => model.generate("Hi", { temperature: 2, seed }).text();
        const samples = [await sample(1), await sample(1), await sample(2)];
        await model.release();
        return { tokens, speed: generation.speed, batch, raw, samples };
        """,
        chat=CHAT,
    )
    expected = answers("chat")
    assert [token["id"] for token in result["tokens"]] == expected["chat"]["tokens"]
    assert "".join(token["text"] for token in result["tokens"]) == expected["chat"]["text"]
    assert [token["end"] for token in result["tokens"]] == [None] * 11 + ["max-tokens"]
    assert (result["speed"]["promptTokens"], result["speed"]["newTokens"]) == (5, 12)
    assert result["batch"] == [expected["system"]["text"], expected["chat"]["text"]]
    assert result["raw"] == expected["raw"]["text"]
    assert result["samples"][0] == result["samples"][1] != result["samples"][2]


def test_speech_is_read_from_its_features(tab):
    features = np.load(EXPORTS / "speech/features.npy")
    text = tab.run(
        """
        const model = await ks.LanguageModel.create("/repo/target/fixtures/exports/speech/");
        const text = await model.generateFromFeatures(new ks.Tensor("float32", values, dims)).text();
        await model.release();
        return text;
        """,
        values=features.ravel().tolist(),
        dims=list(features.shape),
    )
    assert text == answers("speech")["detected"]["text"]


def test_only_the_chosen_variant_is_fetched(tab):
    text, fetched = tab.run(
        """
        const fetched = new Set();
        const onProgress = ({ label }) => fetched.add(label);
        const model = await ks.LanguageModel.create(chat, { variant: "rounded", onProgress });
        const text = await model.generate("Hi").text();
        await model.release();
        return [text, [...fetched]];
        """,
        chat=CHAT,
    )
    assert text == answers("chat")["rounded"]["text"]
    assert [name for name in fetched if name.endswith(".onnx")] == ["model_rounded.onnx"]


def test_a_mistake_or_an_abort_ends_one_generation_and_leaves_the_model_usable(tab):
    *failures, text = tab.run(
        """
        const model = await ks.LanguageModel.create(chat);
        const stop = new AbortController();
        const stopped = model.generate("Hi", { signal: stop.signal });
        const aborted = async () => {
            for await (const _ of stopped) stop.abort();
        };
        const results = [
            await failure(ks.LanguageModel.create(chat, { variant: "q4" })),
            await failure(() => model.generate("a".repeat(70)).text()),
            await failure(() => model.generate("Hi", { topP: NaN })),
            await failure(() => model.generate([{ role: "user" }])),
            await failure(() => model.generate("Hi", { max_new_tokens: 3 })),
            await failure(aborted),
            await failure(() => stopped.text()),
            await model.generate("Hi").text(),
        ];
        await model.release();
        return results;
        """,
        chat=CHAT,
    )
    causes = ["model_q4.onnx", "context", "topP is NaN", "a role and a content"]
    causes += ["no option max_new_tokens", "abort", "abort"]
    for failure, cause in zip(failures, causes, strict=True):
        assert cause in failure["message"]
    assert text == answers("chat")["chat"]["text"]


def test_a_generation_that_is_aborted_as_it_starts_leaves_no_memory_behind(tab):
    before, after = tab.run(
        """
        const bytes = async () => (await ks.memory()).numBytesInGPU;
        const model = await ks.LanguageModel.create(chat);
        const abortAtStart = async () => {
            const stop = new AbortController();
            const text = model.generate("Hi", { signal: stop.signal }).text();
            setTimeout(() => stop.abort());
            await text.catch(() => undefined);
            return bytes();
        };
        await model.generate("Hi", { maxTokens: 2 }).text();
        const held = [await abortAtStart(), await abortAtStart()];
        await model.release();
        return held;
        """,
        chat=CHAT,
    )
    assert before == after


def test_external_data_is_read_and_a_read_that_fails_gives_no_text(tab, site):
    folder = shutil.copytree(EXPORTS / "chat", site.new_folder() / "chat")
    network = folder / "onnx/model.onnx"
    onnx.save(onnx.load(network), network, save_as_external_data=True, location="weights", size_threshold=256)
    text, error = tab.run(
        """
        const sound = await ks.LanguageModel.create(chat);
        const text = await sound.generate("Hi").text();
        const broken = await ks.LanguageModel.create(chat);
        const { arrayBuffer } = Blob.prototype;
        Blob.prototype.arrayBuffer = () => Promise.reject(new Error("the disk is gone"));
        try {
            return [text, await failure(broken.generate("Hi").text())];
        } finally {
            Blob.prototype.arrayBuffer = arrayBuffer;
            await Promise.all([sound.release(), broken.release()]);
        }
        """,
        chat=site.url(folder),
    )
    assert text == answers("chat")["chat"]["text"]
    assert "the disk is gone" in error["message"]
