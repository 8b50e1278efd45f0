"""Greedy decoding of one sequence, with the cache on the GPU."""

import json

from benchmarking import ort_webgpu
from benchmarking.bench import Bench
from benchmarking.language_model import LanguageModel
from benchmarking.report import GAP, Cells, number, ratio

PROMPT = list(range(1000, 33000, 1000))
NEW_TOKENS, CAPACITY = 200, 256
# In deviations of the logits. Rounding to f16 moves them by about a hundredth of one.
MAX_SHORTFALL = 0.25


def run(bench: Bench) -> None:
    header = ["SmolLM2-135M", "Kernscope tokens/s", "ONNX Runtime WebGPU", "Our speed", "Kernels a token"]
    header += ["Our worst shortfall", "ONNX Runtime's"]
    bench.report.table("decoding", header, (cells(bench, model) for model in bench.language_models))


def cells(bench: Bench, model: LanguageModel) -> Cells:
    ours = json.loads(bench.kernscope.call("decode_speed", model.model, *map(str, [NEW_TOKENS, *PROMPT])))
    theirs = bench.ort.measure(ort_webgpu.decode, model.model, PROMPT, NEW_TOKENS, CAPACITY)
    shortfalls = model.shortfalls(PROMPT, [ours["tokens"], theirs[1]] if theirs else [ours["tokens"]])
    if not shortfalls[0] <= MAX_SHORTFALL:
        bench.report.problem(f"{model.name}: a token is {shortfalls[0]:.2f} deviations short of the best")
    return [
        "4-bit weights, f16" if model.four_bit else "f16",
        number(1e3 / ours["token_ms"], ".0f"),
        f"{1e3 / theirs[0].median_ms:.0f} ({theirs[0].mode})" if theirs else GAP,
        number(ratio(theirs[0].median_ms if theirs else None, ours["token_ms"])),
        str(ours["kernels"]),
        number(shortfalls[0], ".3f"),
        number(shortfalls[1] if theirs else None, ".3f"),
    ]
