"""The models for images, text and speech that are exported here from their published weights."""

from pathlib import Path

import numpy as np
import torch

from minilm import Shape, padded_batch
from oracle import Arrays
from zoo.pytorch import Function, Weights
from zoo.reference import record

RESNET = Weights(
    "ResNetForImageClassification",
    "microsoft/resnet-50",
    "34c2154c194f829b11125337b98c8f5f9965ff19",
    {"num_labels": 1000},
)
VIT = Weights(
    "ViTForImageClassification",
    "google/vit-base-patch16-224",
    "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    {"num_labels": 1000},
)
BERT = Weights("BertModel", "google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594", {})
WHISPER = Weights(
    "WhisperForConditionalGeneration", "openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af", {}
)


def noise(*shape: int) -> np.typing.NDArray[np.float32]:
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def resnet(case: Path, seeded: bool) -> None:
    inputs: Arrays = {"pixel_values": noise(1, 3, 224, 224)}
    classify = Function(RESNET.load(seeded), lambda model, pixels: model(pixels).logits)
    classify.trace(case, inputs, ["logits"], {"pixel_values": {0: "batch"}, "logits": {0: "batch"}}, opset=11)
    record(case, [inputs])


def vit(case: Path, seeded: bool) -> None:
    classify = Function(VIT.load(seeded), lambda model, pixels: model(pixels).logits)
    # An example of size 1 would fix the axis at that size.
    classify.capture(
        case, {"pixel_values": noise(2, 3, 224, 224)}, ["logits"], {"pixel_values": {0: "batch"}}
    )
    record(case, [{"pixel_values": noise(1, 3, 224, 224)}])


def bert(case: Path, seeded: bool) -> None:
    batches = [padded_batch(Shape(2, 13)), padded_batch(Shape(1, 7))]
    outputs = ["hidden", "pooled"]
    encode = Function(BERT.load(seeded), lambda model, ids, mask, types: model(ids, mask, types)[:2])
    axes = {name: {0: "batch", 1: "sequence"} for name in [*batches[0], "hidden"]} | {"pooled": {0: "batch"}}
    encode.trace(case, batches[0], outputs, axes, opset=14)
    record(case, batches)


def transcribe(model: torch.nn.Module, features: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    return model(features, decoder_input_ids=ids, use_cache=False).logits


def whisper(case: Path, seeded: bool) -> None:
    """The encoder and the decoder in one graph, on the four tokens that start an English transcript."""
    inputs: Arrays = {
        "input_features": noise(1, 80, 3000),
        "decoder_input_ids": np.array([[50258, 50259, 50359, 50363]], np.int64),
    }
    Function(WHISPER.load(seeded), transcribe).capture(case, inputs, ["logits"], {})
    record(case, [inputs])
