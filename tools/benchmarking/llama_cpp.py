"""Measures llama.cpp's Vulkan backend with its own `llama-bench`, on files of the same sizes as ours."""

import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarking import language_weights as weights
from benchmarking.language_model import LanguageModel
from benchmarking.language_weights import BLOCK, Sizes

PROGRAM = "llama-bench"
# NVIDIA's second extension for cooperative matrices speeds some cells up, and slows others down.
DISABLE_COOPMAT2 = "GGML_VK_DISABLE_COOPMAT2"
# A block of Q4_0 is an f16 scale and then its levels.
BLOCK_BYTES = 2 + BLOCK // 2
REPETITIONS = 3


class Cell(NamedTuple):
    """The prefill of a prompt, or decoding after one."""

    model: str
    prompt_length: int
    is_decoding: bool


def missing_part() -> str | None:
    if shutil.which(PROGRAM) is None:
        return f"there is no `{PROGRAM}` on the PATH"
    if importlib.util.find_spec("gguf") is None:
        return "the package gguf is not installed"
    return None


def rates(models: list[LanguageModel], prompt_lengths: list[int], new_tokens: int) -> dict[Cell, float]:
    """The best tokens a second of each cell that could be measured."""
    if reason := missing_part():
        notice(reason)
        return {}
    files = ",".join(str(file_of(model)) for model in models)
    # llama-bench warms up by one run, so the longest prompt goes first to raise the GPU's clock.
    lengths = ",".join(map(str, sorted(prompt_lengths, reverse=True)))
    prefill = ["--n-prompt", lengths, "--n-gen", "0"]
    decoding = ["--n-prompt", "0", "--n-gen", str(new_tokens), "--n-depth", lengths]
    usual = {name: value for name, value in os.environ.items() if name != DISABLE_COOPMAT2}
    best: dict[Cell, float] = {}
    for environment in usual, usual | {DISABLE_COOPMAT2: "1"}:
        for tests in prefill, decoding:
            for cell, rate in run(["--model", files, *tests], environment):
                best[cell] = max(rate, best.get(cell, 0))
    return best


def run(options: list[str], environment: dict[str, str]) -> Iterator[tuple[Cell, float]]:
    """Naming the device makes it fail where it would otherwise time the CPU."""
    command = [PROGRAM, *options, "--device", "Vulkan0", "--flash-attn", "on", "--output", "jsonl"]
    command += ["--repetitions", str(REPETITIONS)]
    ended = subprocess.run(command, capture_output=True, env=environment, encoding="utf-8", check=False)
    if ended.returncode != 0:
        notice(f"it ended with {ended.returncode}: {ended.stderr[-300:]}")
    for line in ended.stdout.splitlines():
        if line.startswith("{") and line.endswith("}"):
            test = json.loads(line)
            model = Path(test["model_filename"]).stem
            cell = Cell(model, test["n_prompt"] + test["n_depth"], is_decoding=test["n_gen"] > 0)
            yield cell, statistics.median(test["samples_ts"])


def notice(reason: str) -> None:
    print(f"notice: llama.cpp was not measured: {reason}", file=sys.stderr)


def file_of(model: LanguageModel) -> Path:
    return model.folder / f"{model.name}.gguf"


def prepare(model: LanguageModel) -> None:
    """Writes a file with no vocabulary, whose matrices are all f16 or all Q4_0."""
    if missing_part() or file_of(model).exists():
        return
    import gguf

    sizes = model.sizes
    unfinished = file_of(model).with_suffix(".unfinished")
    writer = gguf.GGUFWriter(unfinished, "llama")
    writer.add_context_length(weights.MAX_TOKENS)
    writer.add_block_count(sizes.layers)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.feed_forward_width)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.kv_heads)
    writer.add_rope_dimension_count(sizes.head_size)
    writer.add_rope_freq_base(weights.ROTARY_BASE)
    writer.add_layer_norm_rms_eps(weights.NORM_EPSILON)
    writer.add_vocab_size(sizes.vocabulary)
    writer.add_tokenizer_model("none")

    # The file lists all its tensors before their data, which is made one tensor at a time.
    for name in gain_names(sizes):
        writer.add_tensor_info(name, [sizes.width], np.dtype(np.float32), 4 * sizes.width)
    for name, (n, k) in matrix_shapes(sizes).items():
        if model.four_bit:
            row_bytes = k // BLOCK * BLOCK_BYTES
            q4_0 = gguf.GGMLQuantizationType.Q4_0
            writer.add_tensor_info(name, [n, row_bytes], np.dtype(np.uint8), n * row_bytes, q4_0)
        else:
            writer.add_tensor_info(name, [n, k], np.dtype(np.float16), 2 * n * k)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name in gain_names(sizes):
        writer.write_tensor_data(weights.gain(name, sizes.width).astype(np.float32))
    for name, (n, k) in matrix_shapes(sizes).items():
        writer.write_tensor_data(q4_0_blocks(name, k, n) if model.four_bit else weights.matrix(name, k, n))
    writer.close()
    unfinished.rename(file_of(model))


def gain_names(sizes: Sizes) -> list[str]:
    in_layers = [f"blk.{layer}.{part}" for layer in range(sizes.layers) for part in ("attn_norm", "ffn_norm")]
    return [f"{name}.weight" for name in ["output_norm", *in_layers]]


def matrix_shapes(sizes: Sizes) -> dict[str, tuple[int, int]]:
    """The outputs and the inputs of each matrix."""
    in_a_layer = {
        "attn_q": (sizes.width, sizes.width),
        "attn_k": (sizes.kv_width, sizes.width),
        "attn_v": (sizes.kv_width, sizes.width),
        "attn_output": (sizes.width, sizes.width),
        "ffn_gate": (sizes.feed_forward_width, sizes.width),
        "ffn_up": (sizes.feed_forward_width, sizes.width),
        "ffn_down": (sizes.width, sizes.feed_forward_width),
    }
    shapes = dict.fromkeys(["token_embd.weight", "output.weight"], (sizes.vocabulary, sizes.width))
    for layer in range(sizes.layers):
        shapes |= {f"blk.{layer}.{part}.weight": shape for part, shape in in_a_layer.items()}
    return shapes


def q4_0_blocks(name: str, k: int, n: int) -> NDArray[Any]:
    scales = weights.scales(name, k, (weights.PERIOD, 1))
    levels = weights.levels(name, (weights.PERIOD,))
    blocks = np.concatenate([scales.view(np.uint8), levels], axis=1)
    return np.resize(blocks, (n, k // BLOCK * BLOCK_BYTES))
