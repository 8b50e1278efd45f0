"""Prefill and decoding of large language models, beside llama.cpp."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarking import language_reference, llama_cpp
from benchmarking.bench import Bench
from benchmarking.language_model import LanguageModel
from benchmarking.language_reference import MAX_SHORTFALL, worst_shortfall
from benchmarking.llama_cpp import Cell
from benchmarking.report import Cells, geometric_mean, least, number, ratio
from benchmarking.workloads import relative_error

PROMPT_LENGTHS = [512, 4096]
NEW_TOKENS = 64
# Past this, logits are wrong and not just rounded.
MAX_ERROR = 2e-2


def run(bench: Bench) -> None:
    if not bench.llamas:
        return
    ours: dict[Cell, float] = {}
    header = ["Model", "Weights", "Kernels a token", "Host MB while loading", "Error of the logits"]
    header += ["Worst shortfall"]
    bench.report.table("language-checks", header, (measure(bench, model, ours) for model in bench.llamas))
    theirs = llama_cpp.rates(bench.llamas, PROMPT_LENGTHS, NEW_TOKENS)
    header = ["Model", "Weights", "Work", "Kernscope tokens/s", "llama.cpp Vulkan", "Our speed"]
    bench.report.table("language-models", header, speed_rows(bench.llamas, ours, theirs))


def measure(bench: Bench, model: LanguageModel, rates: dict[Cell, float]) -> Cells:
    """Adds the model's cells to `rates`, and returns its other figures."""
    random = np.random.default_rng(0)
    prompts = [random.integers(model.sizes.vocabulary, size=length).tolist() for length in PROMPT_LENGTHS]
    figures = bench.kernscope.decode(model.model, prompts, NEW_TOKENS)
    texts = figures["texts"]
    for length, text in zip(PROMPT_LENGTHS, texts, strict=True):
        rates[Cell(model.name, length, is_decoding=False)] = 1e3 * length / text["prefill_ms"]
        rates[Cell(model.name, length, is_decoding=True)] = 1e3 / text["token_ms"]
    error, shortfall = check(bench, model, prompts, texts)
    return [
        model.sizes.title,
        model.weight_type,
        str(max(text["kernels"] for text in texts)),
        number(ratio(figures["loading_bytes"], 1e6), ".0f"),
        number(error, ".1e"),
        number(shortfall, ".3f"),
    ]


def check(
    bench: Bench, model: LanguageModel, prompts: list[list[int]], texts: list[dict[str, Any]]
) -> tuple[float | None, float | None]:
    """The worst error of the logits after a prompt and after a whole text, and the worst shortfall."""
    sequences = [prompt + text["tokens"] for prompt, text in zip(prompts, texts, strict=True)]
    references = bench.torch.measure(language_reference.last_logits, model, sequences, NEW_TOKENS + 1)
    if references is None:
        bench.report.problem(f"{model.name}: there is no reference, so it was not checked")
        return None, None
    errors = []
    shortfalls = []
    for text, logits in zip(texts, references, strict=True):
        # JSON has null for a logit that is not finite, which becomes NaN here.
        errors.append(relative_error(np.array(text["first_logits"], float), logits[0]))
        errors.append(relative_error(np.array(text["last_logits"], float), logits[-1]))
        shortfalls.append(worst_shortfall(logits, text["tokens"]))
    error = float(np.max(errors))
    shortfall = float(np.max(shortfalls))
    bench.report.check(f"{model.name}: the error", error, MAX_ERROR)
    bench.report.check(f"{model.name}: a token's shortfall", shortfall, MAX_SHORTFALL)
    return error, shortfall


def speed_rows(
    models: list[LanguageModel], ours: dict[Cell, float], theirs: dict[Cell, float]
) -> Iterator[Cells]:
    speeds = []
    for model in models:
        for is_decoding, work in (False, "Prefill of"), (True, "Decoding after"):
            for length in PROMPT_LENGTHS:
                cell = Cell(model.name, length, is_decoding)
                speeds.append(ratio(ours[cell], theirs.get(cell)))
                figures = [number(ours[cell], ",.0f"), number(theirs.get(cell), ",.0f"), number(speeds[-1])]
                yield [model.sizes.title, model.weight_type, f"{work} {length:,}", *figures]
    yield ["Geometric mean", "", "", "", "", number(geometric_mean(speeds))]
    yield ["Least", "", "", "", "", number(least(speeds))]
