"""Greedy decoding of one sequence by a small model, with the cache on the GPU."""

from benchmarking import language_reference, ort_webgpu
from benchmarking.bench import Bench
from benchmarking.language_model import LanguageModel
from benchmarking.language_reference import MAX_SHORTFALL, worst_shortfall
from benchmarking.report import GAP, Cells, number, ratio

PROMPT = list(range(1000, 33000, 1000))
NEW_TOKENS = 200
CACHE_CAPACITY = 256


def run(bench: Bench) -> None:
    header = ["SmolLM2-135M", "Kernscope tokens/s", "ONNX Runtime WebGPU", "Our speed", "Kernels a token"]
    header += ["Our worst shortfall", "ONNX Runtime's"]
    bench.report.table("decoding", header, (cells(bench, model) for model in bench.language_models))


def cells(bench: Bench, model: LanguageModel) -> Cells:
    [ours] = bench.kernscope.decode(model.model, [PROMPT], NEW_TOKENS)["texts"]
    theirs = bench.ort.measure(ort_webgpu.decode, model, PROMPT, NEW_TOKENS, CACHE_CAPACITY)
    their_rate = our_speed = their_shortfall = GAP
    if theirs:
        timing, tokens = theirs
        their_rate = f"{1e3 / timing.median_ms:.0f} ({timing.mode})"
        our_speed = number(ratio(timing.median_ms, ours["token_ms"]))
        their_shortfall = number(shortfall(bench, model, tokens), ".3f")
    our_shortfall = shortfall(bench, model, ours["tokens"])
    bench.report.check(f"{model.name}: a token's shortfall", our_shortfall, MAX_SHORTFALL)
    return [
        "4-bit weights, f16" if model.four_bit else "f16",
        number(1e3 / ours["token_ms"], ".0f"),
        their_rate,
        our_speed,
        str(ours["kernels"]),
        number(our_shortfall, ".3f"),
        their_shortfall,
    ]


def shortfall(bench: Bench, model: LanguageModel, tokens: list[int]) -> float | None:
    logits = bench.torch.measure(language_reference.last_logits, model, [PROMPT + tokens[:-1]], len(tokens))
    return worst_shortfall(logits[0], tokens) if logits else None
