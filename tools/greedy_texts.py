"""Exports language models with optimum, and saves beside each the greedy text that transformers gives.

An export that is already in the folder is kept. `greedy.json` lists its prompts, each with the tokens and
the text that must follow. It needs the packages of tests/zoo/clients.txt.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from optimum.exporters.onnx import main_export

NEW_TOKENS = 16
VOICE_REPOSITORY = "rhasspy/piper-voices"
VOICE_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
VOICE_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001
WHISPER_SAMPLE_RATE = 16_000


@dataclass(frozen=True)
class Published:
    repository: str
    revision: str
    task: str


@dataclass(frozen=True)
class Answer:
    """What transformers generates. `prompt` is None where the input is the export's features.npy."""

    prompt: str | None
    max_tokens: int
    prompt_tokens: list[int]
    tokens: list[int]
    text: str


def continuations(model: Published, _export: Path, prompts: list[str]) -> list[Answer]:
    """A decoder's answers, through its chat template if it has one."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.repository, revision=model.revision)
    network = transformers.AutoModelForCausalLM.from_pretrained(model.repository, revision=model.revision)
    answers = []
    for prompt in prompts:
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": prompt}]
            ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True).input_ids
        else:
            ids = tokenizer(prompt).input_ids
        sequence = network.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=NEW_TOKENS)
        tokens = sequence[0, len(ids) :].tolist()
        answers.append(Answer(prompt, NEW_TOKENS, ids, tokens, tokenizer.decode(tokens, True)))
    return answers


def smollm(model: Published, export: Path) -> list[Answer]:
    return continuations(model, export, ["What is the capital of France?", "Say «déjà vu» with an emoji."])


def gpt2(model: Published, export: Path) -> list[Answer]:
    return continuations(model, export, ["The capital of France is", "日本の首都は"])


def t5(model: Published, _export: Path) -> list[Answer]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.repository, revision=model.revision)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(model.repository, revision=model.revision)
    answers = []
    for prompt in [
        "translate English to German: The house is wonderful, isn't it?",
        "translate English to French: I can't find my keys.",
    ]:
        ids = tokenizer(prompt).input_ids
        sequence = network.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=NEW_TOKENS)
        tokens = sequence[0, 1:].tolist()
        answers.append(Answer(prompt, NEW_TOKENS, ids, tokens, tokenizer.decode(tokens, True)))
    return answers


def speech() -> np.ndarray:
    """A sentence in Piper's voice, at Whisper's sample rate."""
    voice = hf_hub_download(VOICE_REPOSITORY, VOICE_FILE, revision=VOICE_REVISION)
    settings_file = hf_hub_download(VOICE_REPOSITORY, f"{VOICE_FILE}.json", revision=VOICE_REVISION)
    settings = json.loads(Path(settings_file).read_text(encoding="utf-8"))
    # Piper takes the phonemes between the marks for start and end, with padding after each.
    symbols = "_".join(f"^{PHONEMES}$")
    ids = [settings["phoneme_id_map"][symbol][0] for symbol in symbols]
    inputs = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    samples = onnxruntime.InferenceSession(voice).run(None, inputs)[0].ravel()
    times = np.arange(0, len(samples), settings["audio"]["sample_rate"] / WHISPER_SAMPLE_RATE)
    return np.asarray(np.interp(times, np.arange(len(samples)), samples), np.float32)


def whisper(model: Published, export: Path) -> list[Answer]:
    processor = transformers.AutoProcessor.from_pretrained(model.repository, revision=model.revision)
    network = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(
        model.repository, revision=model.revision
    )
    features = processor(speech(), sampling_rate=WHISPER_SAMPLE_RATE, return_tensors="pt").input_features
    np.save(export / "features.npy", features.numpy())
    result = network.generate(features, max_new_tokens=NEW_TOKENS, return_dict_in_generate=True)
    sequence = result.sequences[0].tolist()
    start = sequence.index(network.generation_config.no_timestamps_token_id) + 1
    tokens = sequence[start:]
    return [Answer(None, NEW_TOKENS, sequence[:start], tokens, processor.tokenizer.decode(tokens, True))]


MODELS: dict[str, tuple[Published, Callable[[Published, Path], list[Answer]]]] = {
    "smollm2_instruct": (
        Published(
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            "12fd25f77366fa6b3b4b768ec3050bf629380bac",
            "text-generation-with-past",
        ),
        smollm,
    ),
    "gpt2": (
        Published(
            "openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e", "text-generation-with-past"
        ),
        gpt2,
    ),
    "t5_small": (
        Published(
            "google-t5/t5-small", "df1b051c49625cf57a3d0d8d3863ed4d13564fe4", "text2text-generation-with-past"
        ),
        t5,
    ),
    "whisper_tiny": (
        Published(
            "openai/whisper-tiny",
            "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
            "automatic-speech-recognition-with-past",
        ),
        whisper,
    ),
}


def prepare(name: str, folder: Path) -> None:
    """Works in a hidden folder, so that an interruption leaves no half export."""
    print(f"Preparing {name}.", flush=True)
    model, answer = MODELS[name]
    export = folder / ".unfinished" / name
    shutil.rmtree(export, ignore_errors=True)
    main_export(model.repository, export, task=model.task, revision=model.revision, do_validation=False)
    answers = [asdict(each) for each in answer(model, export)]
    (export / "greedy.json").write_text(json.dumps(answers), encoding="utf-8")
    export.rename(folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    parser.add_argument("filter", nargs="?", default="", metavar="FILTER", help="a part of the models' names")
    arguments = parser.parse_args()
    for name in MODELS:
        if arguments.filter in name and not (arguments.folder / name).exists():
            prepare(name, arguments.folder)


if __name__ == "__main__":
    main()
