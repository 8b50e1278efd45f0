"""Language models, on the tiny exports of `tools/tiny_exports.py`."""

import json
import shutil

import numpy as np
import pytest

import kernscope
from models import EXPORTS

CHAT = EXPORTS / "chat"


def answers(export):
    return json.loads((EXPORTS / export / "answers.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def model():
    return kernscope.LanguageModel(CHAT, device="cpu")


def test_tokens_stream_with_their_text(device):
    expected = answers("chat")["chat"]
    generation = kernscope.generate(CHAT, "Hi", device=device)
    first = next(generation)
    assert generation.speed.new_tokens == 1
    tokens = [first, *generation]
    assert [token.id for token in tokens] == expected["tokens"]
    assert [token.end for token in tokens] == [None] * 11 + ["max_tokens"]
    assert "".join(token.text for token in tokens) == generation.text() == expected["text"]


def test_each_prompt_of_a_batch_gets_its_own_text(model):
    expected = answers("chat")
    messages = [{"role": "system", "content": "Brief"}, {"role": "user", "content": "Hi"}]
    assert model.generate_batch([messages, "Hi"]).texts() == [
        expected["system"]["text"],
        expected["chat"]["text"],
    ]
    assert model.generate("Hi", system="Brief").text() == expected["system"]["text"]
    assert model.generate("Hi", raw=True).text() == expected["raw"]["text"]
    assert model.decode(np.array(model.encode("é"))) == "é"


def test_a_limit_on_the_whole_length_counts_each_prompt_of_a_batch_apart(tmp_path):
    folder = shutil.copytree(CHAT, tmp_path / "chat")
    (folder / "generation_config.json").write_text(json.dumps({"max_length": 30, "min_length": 30}))
    limited = kernscope.LanguageModel(folder, device="cpu")
    prompts = ["Hi", "Hi there, you"]
    tokens = list(limited.generate_batch(prompts, raw=True))
    for sequence, prompt in enumerate(prompts):
        alone = [token.id for token in limited.generate(prompt, raw=True)]
        assert [token.id for token in tokens if token.sequence == sequence] == alone


def test_a_seed_repeats_a_sample(model):
    texts = [model.generate("Hi", temperature=2, seed=seed).text() for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


def test_speech_gets_its_language_its_task_and_no_suppressed_token(device):
    speech = kernscope.LanguageModel(EXPORTS / "speech", device=device)
    features = np.load(EXPORTS / "speech/features.npy")
    expected = answers("speech")
    assert speech.generate_from_features(features).text() == expected["detected"]["text"]
    translated = speech.generate_from_features(features, language="fr", translate=True)
    assert translated.text() == expected["translated"]["text"]
    with pytest.raises(kernscope.InvalidError, match="no language 'xx'; it has en, fr"):
        speech.generate_from_features(features, language="xx")
    with pytest.raises(kernscope.InvalidError, match="takes features"):
        speech.generate("Hi")


def test_the_tasks_take_a_prompt(model):
    benchmark = kernscope.bench(model, prompt="Hi", max_tokens=4, seconds=0)
    assert benchmark.to_dict()["generation"]["new_tokens"] == 4
    report = kernscope.profile(model, prompt="Hi", max_tokens=4, seconds=0)
    assert report.generation["prefill"]["kernels"]
    assert kernscope.check(model, prompt="Hi")
    diagnosis = kernscope.check(CHAT, prompt="Hi", variant="nan", device="cpu")
    assert diagnosis.generation["fault"]["index"] == 4
    [finding] = kernscope.compare(CHAT, prompt="Hi", variant="rounded", device="cpu").findings
    assert (finding.layer, finding.share) == ("layers.1", pytest.approx(1, abs=0.01))


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda model: model.generate(["Hi"]), TypeError, "a message is"),
        (lambda model: model.generate_batch("Hi"), TypeError, "a list of prompts"),
        (lambda model: model.generate("Hi", max_new_tokens=1), TypeError, "max_tokens"),
        (lambda model: model.generate("Hi", top_k=-1), kernscope.InvalidError, "top_k is -1"),
        (lambda model: model.generate("Hi", raw=True, system="a"), kernscope.InvalidError, "raw takes"),
        (lambda model: model.generate("a" * 70), kernscope.InvalidError, "context"),
        (lambda model: kernscope.check(model), TypeError, "with a prompt"),
        (lambda model: kernscope.check(model, {}, prompt="Hi"), TypeError, "either inputs or a prompt"),
    ],
)
def test_a_mistake_is_named(model, call, error, cause):
    with pytest.raises(error, match=cause):
        call(model)
