"""What sampling, a batch and a concatenating export cost in decoding, each beside plain greedy decoding."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarking import language_reference
from benchmarking.bench import Bench
from benchmarking.concatenating_model import ConcatenatingModel
from benchmarking.language_model import LanguageModel
from benchmarking.language_reference import MAX_SHORTFALL, Logits, worst_shortfall
from benchmarking.language_weights import LLAMA_1B
from benchmarking.report import Cells, number

NEW_TOKENS = 64
SHORT_PROMPT = 128
LONG_PROMPT = 4096
SEQUENCES = 8
TOP_P = 0.9
# Rounding the logits to f16 moves the edge of the nucleus by less than this much probability.
MAX_EXCESS = 0.01


@dataclass
class Case:
    title: str
    prompts: list[list[int]]
    # The case that it is compared with.
    baseline: "Case | None" = None
    top_p: float | None = None
    rate: float = 0.0
    texts: tuple[list[int], ...] = ()


def models_in(folder: Path) -> list[LanguageModel]:
    kinds = (LanguageModel, ConcatenatingModel)
    return [kind(folder, LLAMA_1B, four_bit=True, last_logits_only=True) for kind in kinds]


def run(bench: Bench) -> None:
    grouped, concatenating = bench.generating
    random = np.random.default_rng(0)
    lengths = [*range(SHORT_PROMPT, SHORT_PROMPT + SEQUENCES), LONG_PROMPT]
    *short, long = (random.integers(grouped.sizes.vocabulary, size=length).tolist() for length in lengths)

    greedy = Case(f"Greedy, after {SHORT_PROMPT}", short[:1])
    sampled = Case(f"Top-p {TOP_P}", short[:1], greedy, TOP_P)
    batch = Case(f"{SEQUENCES} sequences", short, greedy)
    late = Case(f"Greedy, after {LONG_PROMPT:,}", [long])
    spelled = Case("A concatenating export", [long], late)
    measure(bench, grouped, [greedy, sampled, batch, late])
    measure(bench, concatenating, [spelled])

    cases = [greedy, sampled, batch, late, spelled]
    texts = [
        prompt + text[:-1] for case in cases for prompt, text in zip(case.prompts, case.texts, strict=True)
    ]
    references = bench.torch.measure(language_reference.last_logits, grouped, texts, NEW_TOKENS)
    if references is None:
        bench.report.problem("generation: there is no reference, so it was not checked")
        return
    logits = iter(references)
    rows = [cells(bench, case, [next(logits) for _ in case.texts]) for case in cases]
    header = ["Decoding", "Tokens/s", "Against greedy", "Worst shortfall, or mass above a token"]
    bench.report.table("generation", header, rows)


def measure(bench: Bench, model: LanguageModel, cases: list[Case]) -> None:
    figures = bench.kernscope.generate(
        model.model, [(case.top_p, case.prompts) for case in cases], NEW_TOKENS
    )
    for case, measured in zip(cases, figures, strict=True):
        case.rate = 1e3 * len(case.prompts) / measured["step_ms"]
        case.texts = tuple(measured["texts"])


def cells(bench: Bench, case: Case, references: list[Logits]) -> Cells:
    judge = worst_shortfall if case.top_p is None else greatest_mass_above
    worst = max(judge(logits, text) for logits, text in zip(references, case.texts, strict=True))
    bound = MAX_SHORTFALL if case.top_p is None else case.top_p + MAX_EXCESS
    bench.report.check(f"{case.title}: the worst token", worst, bound)
    against = number(case.rate / case.baseline.rate) if case.baseline else ""
    return [case.title, number(case.rate, ",.0f"), against, number(worst, ".3f")]


def greatest_mass_above(logits: Logits, tokens: list[int]) -> float:
    """The most probability that the likelier tokens have, for any token of a text. Top-p keeps it below p."""
    weights = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    own = weights[np.arange(len(tokens)), tokens]
    return float(((weights * (weights > own[:, None])).sum(-1) / weights.sum(-1)).max())
