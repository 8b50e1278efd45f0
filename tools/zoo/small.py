"""The zoo's architectures with two narrow layers and seeded weights, which are quick to convert."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from minilm import Shape, padded_batch
from oracle import Arrays, Oracle
from zoo import exported, smollm
from zoo.exported import noise
from zoo.pytorch import Function, Weights
from zoo.reference import record

LAYERS = 2
HEADS = 4
WIDTH = 128
VOCABULARY = 500
ENCODER = {
    "hidden_size": WIDTH,
    "initializer_range": 0.08,
    "intermediate_size": 2 * WIDTH,
    "num_attention_heads": HEADS,
    "num_hidden_layers": LAYERS,
}


def load(weights: Weights, **settings: object) -> torch.nn.Module:
    """Biases and norms start as zeros and ones, which would hide an operator that overlooks them."""
    model = replace(weights, settings=settings).load(seeded=True)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    return model


def resnet(case: Path) -> None:
    model = load(exported.RESNET, depths=[1, 2], embedding_size=16, hidden_sizes=[64, 128], num_labels=50)
    inputs: Arrays = {"pixel_values": noise(2, 3, 32, 32)}
    classify = Function(model, lambda model, pixels: model(pixels).logits)
    classify.trace(case, inputs, ["logits"], {"pixel_values": {0: "batch"}}, opset=13)
    record(case, [inputs])


def vit(case: Path) -> None:
    model = load(exported.VIT, **ENCODER, image_size=32, patch_size=8, num_labels=50)
    inputs: Arrays = {"pixel_values": noise(2, 3, 32, 32)}
    classify = Function(model, lambda model, pixels: model(pixels).logits)
    classify.capture(case, inputs, ["logits"], {"pixel_values": {0: "batch"}})
    record(case, [inputs])


def encode(model: torch.nn.Module, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> object:
    return model(ids, mask, types)[:2]


def encode_plainly(
    model: torch.nn.Module, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor
) -> object:
    """BERT as most published files spell it, which is what ONNX Runtime's fusions of attention look for."""
    tables = model.embeddings
    positions = tables.position_ids[:, : ids.shape[1]]
    embedded = tables.word_embeddings(ids) + tables.token_type_embeddings(types)
    hidden = tables.LayerNorm(embedded + tables.position_embeddings(positions))
    bias = (1.0 - mask[:, None, None, :].float()) * -10000.0

    def split_heads(x: torch.Tensor) -> torch.Tensor:
        return x.view(x.shape[0], x.shape[1], HEADS, WIDTH // HEADS).permute(0, 2, 1, 3)

    for layer in model.encoder.layer:
        projections = layer.attention.self
        queries = split_heads(projections.query(hidden))
        keys = split_heads(projections.key(hidden))
        values = split_heads(projections.value(hidden))
        scores = queries @ keys.transpose(-1, -2) / (WIDTH // HEADS) ** 0.5 + bias
        heads = (scores.softmax(-1) @ values).permute(0, 2, 1, 3)
        attended = layer.attention.output(heads.reshape(heads.shape[0], heads.shape[1], WIDTH), hidden)
        hidden = layer.output(layer.intermediate(attended), attended)
    return hidden, model.pooler(hidden)


def bert(case: Path, call: Callable[..., object], opset: int) -> None:
    model = load(exported.BERT, **ENCODER, vocab_size=VOCABULARY)
    inputs = padded_batch(Shape(2, 13))
    inputs["input_ids"] %= VOCABULARY
    axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    Function(model, call).trace(case, inputs, ["hidden", "pooled"], axes, opset)
    record(case, [inputs])


def whisper(case: Path) -> None:
    frames = 40
    stacks = {"attention_heads": HEADS, "ffn_dim": 2 * WIDTH, "layers": LAYERS}
    model = load(
        exported.WHISPER,
        **{f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in stacks.items()},
        d_model=WIDTH,
        init_std=0.08,
        max_source_positions=frames // 2,
        pad_token_id=0,
        vocab_size=VOCABULARY,
    )
    inputs: Arrays = {
        "input_features": noise(1, 80, frames),
        "decoder_input_ids": np.array([[258, 259, 359, 363]], np.int64),
    }
    Function(model, exported.transcribe).capture(case, inputs, ["logits"], {})
    record(case, [inputs])


def smollm2(case: Path) -> None:
    """Three tokens after two that are in the cache."""
    model = load(
        smollm.SMOLLM,
        **ENCODER | {"num_attention_heads": 2 * smollm.KEY_HEADS, "hidden_size": 3 * smollm.HEAD_SIZE},
        head_dim=smollm.HEAD_SIZE,
        num_key_value_heads=smollm.KEY_HEADS,
        vocab_size=VOCABULARY,
    )
    past = smollm.PAST[: 2 * LAYERS]
    present = smollm.PRESENT[: 2 * LAYERS]
    smollm.export(case, model, past, present)
    empty_cache = {name: smollm.EMPTY_CACHE[name] for name in past}
    first_step = Oracle(case / "model.onnx").run(smollm.step_inputs([7, 8], empty_cache))
    cache = {name: first_step[source] for name, source in zip(past, present, strict=True)}
    record(case, [smollm.step_inputs([1, 2, 3], cache)])


MODELS: dict[str, Callable[[Path], None]] = {
    "resnet_mini": resnet,
    "vit_mini": vit,
    "bert_mini": partial(bert, call=encode, opset=14),
    "bert_plain_mini": partial(bert, call=encode_plainly, opset=13),
    "whisper_mini": whisper,
    "smollm2_mini": smollm2,
}
