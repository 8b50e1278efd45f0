"""Greedy decoding of one sequence, with the cache on the GPU."""

import json

from benchmarking import ort_webgpu
from benchmarking.bench import Bench
from benchmarking.language_model import LanguageModel
from benchmarking.report import GAP, Cells, number, ratio

PROMPT = list(range(1000, 33000, 1000))
NEW_TOKENS = 200
CACHE_CAPACITY = 256
# In standard deviations of the logits. Rounding to f16 moves them by about a hundredth of one.
MAX_SHORTFALL = 0.25


def run(bench: Bench) -> None:
    header = ["SmolLM2-135M", "Kernscope tokens/s", "ONNX Runtime WebGPU", "Our speed", "Kernels a token"]
    header += ["Our worst shortfall", "ONNX Runtime's"]
    bench.report.table("decoding", header, (cells(bench, model) for model in bench.language_models))


def cells(bench: Bench, model: LanguageModel) -> Cells:
    ours = json.loads(bench.kernscope.call("decode_speed", model.model, *map(str, [NEW_TOKENS, *PROMPT])))
    theirs = bench.ort.measure(ort_webgpu.decode, model.model, PROMPT, NEW_TOKENS, CACHE_CAPACITY)
    if theirs:
        timing, tokens = theirs
        our_shortfall, shortfall = model.shortfalls(PROMPT, [ours["tokens"], tokens])
        their_rate = f"{1e3 / timing.median_ms:.0f} ({timing.mode})"
        our_speed = number(ratio(timing.median_ms, ours["token_ms"]))
        their_shortfall = number(shortfall, ".3f")
    else:
        [our_shortfall] = model.shortfalls(PROMPT, [ours["tokens"]])
        their_rate = our_speed = their_shortfall = GAP
    if not our_shortfall <= MAX_SHORTFALL:
        bench.report.problem(f"{model.name}: a token is {our_shortfall:.2f} deviations short of the best")
    return [
        "4-bit weights, f16" if model.four_bit else "f16",
        number(1e3 / ours["token_ms"], ".0f"),
        their_rate,
        our_speed,
        str(ours["kernels"]),
        number(our_shortfall, ".3f"),
        their_shortfall,
    ]
