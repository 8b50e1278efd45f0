"""SmolLM2-135M with a key-value cache, and the text that `kernscope generate` must make with it."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import DynamicCache

from oracle import Arrays, Oracle
from zoo.published import fetch
from zoo.pytorch import Function, Weights
from zoo.reference import record

LAYERS = 30
KEY_HEADS = 3
HEAD_SIZE = 64
VOCABULARY = 49152
SMOLLM = Weights(
    "LlamaForCausalLM",
    "HuggingFaceTB/SmolLM2-135M",
    "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
    {
        "hidden_size": 576,
        "initializer_range": 1 / 24,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_hidden_layers": LAYERS,
        "num_key_value_heads": KEY_HEADS,
        "tie_word_embeddings": True,
        "vocab_size": VOCABULARY,
    },
)
PAST = [f"past_key_values.{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
PRESENT = [name.replace("past_key_values", "present") for name in PAST]
EMPTY_CACHE: Arrays = {name: np.zeros((1, KEY_HEADS, 0, HEAD_SIZE), np.float32) for name in PAST}

PROMPT = "The capital of France is"
NEW_TOKENS = 16


def f32(case: Path, seeded: bool) -> None:
    export(case, SMOLLM.load(seeded), PAST, PRESENT)
    record_steps(case, seeded)
    write_greedy_text(case)


def four_bit(case: Path, seeded: bool) -> None:
    """Only the weights are rounded, and both runtimes compute in f32, so the bound is that of f32."""
    export(case, SMOLLM.load(seeded), PAST, PRESENT)
    quantiser = MatMulNBitsQuantizer(onnx.load(case / "model.onnx"), block_size=32, is_symmetric=False)
    quantiser.process()
    onnx.save(quantiser.model.model, case / "model.onnx")
    record_steps(case, seeded)


def step(model: torch.nn.Module, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """An exported decoder's usual inputs: tokens, a mask over all tokens, positions, and the cache."""
    ids, attention_mask, positions, *past = inputs
    cache = DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    rows = torch.arange(attention_mask.shape[1])
    seen = (rows[None] <= rows[past[0].shape[2] :, None]) & (attention_mask != 0)
    mask = torch.where(seen, 0.0, torch.finfo(torch.float32).min)[None, None]
    logits = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
    return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export(case: Path, model: torch.nn.Module, past: list[str], present: list[str]) -> None:
    example = step_inputs(
        [1, 2, 3], {name: np.zeros((1, KEY_HEADS, 2, HEAD_SIZE), np.float32) for name in past}
    )
    axes = {name: {1: "new"} for name in ("input_ids", "position_ids", "logits")} | {
        "attention_mask": {1: "total"}
    }
    axes |= {name: {2: "past"} for name in past} | {name: {2: "total"} for name in present}
    Function(model, step).trace(case, example, ["logits", *present], axes, opset=17)


def step_inputs(tokens: list[int], cache: Arrays) -> Arrays:
    earlier = cache[PAST[0]].shape[2]
    return {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, earlier + len(tokens)), np.int64),
        "position_ids": earlier + np.arange(len(tokens), dtype=np.int64)[None],
        **cache,
    }


def record_steps(case: Path, seeded: bool) -> None:
    """Two data sets: the prompt with an empty cache, and then one token with the prompt's cache."""
    if seeded:
        byte_tokenizer().save(str(case / "tokenizer.json"))
    else:
        shutil.copyfile(
            fetch((SMOLLM.repository, SMOLLM.revision), "tokenizer.json"), case / "tokenizer.json"
        )
    first = prompt_inputs(Tokenizer.from_file(str(case / "tokenizer.json")))
    record(case, [first, next_inputs(Oracle(case / "model.onnx").run(first))])


def prompt_inputs(tokenizer: Tokenizer) -> Arrays:
    return step_inputs(tokenizer.encode(PROMPT).ids, EMPTY_CACHE)


def next_inputs(outputs: Arrays) -> Arrays:
    cache = {past: outputs[present] for past, present in zip(PAST, PRESENT, strict=True)}
    return step_inputs([outputs["logits"][0, -1].argmax()], cache)


def write_greedy_text(case: Path) -> None:
    tokenizer = Tokenizer.from_file(str(case / "tokenizer.json"))
    oracle = Oracle(case / "model.onnx")
    inputs = prompt_inputs(tokenizer)
    tokens = []
    for _ in range(NEW_TOKENS):
        inputs = next_inputs(oracle.run(inputs))
        tokens.append(inputs["input_ids"].item())
    answer = {"prompt": PROMPT, "max_tokens": NEW_TOKENS, "text": tokenizer.decode(tokens)}
    (case / "greedy.json").write_text(json.dumps([answer]), encoding="utf-8")


def byte_tokenizer() -> Tokenizer:
    """For seeded weights: a token for each byte, and a number for each of the others."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = alphabet + [f"<{number}>" for number in range(len(alphabet), VOCABULARY)]
    tokenizer = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer
