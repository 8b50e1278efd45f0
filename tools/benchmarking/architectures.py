"""The networks as PyTorch modules with seeded weights, both to export and to time."""

import torch
import torchvision
from transformers import BertConfig, BertModel, WhisperConfig
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from benchmarking.image_decoder import image_decoder
from zoo.pytorch import Function

ENCODERS = {
    "minilm": {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536},
    "bert": {},
    "bert4096": {"max_position_embeddings": 4096},
}
WHISPER_SMALL = {"d_model": 768, "encoder_layers": 12, "encoder_attention_heads": 12, "encoder_ffn_dim": 3072}
IMAGE_NETWORKS = {
    "resnet50": torchvision.models.resnet50,
    "swin": torchvision.models.swin_t,
    "image_decoder": image_decoder,
}


def build(network: str, attention: str) -> torch.nn.Module:
    """`attention` is `eager`, which spells it out, or `sdpa`, which is PyTorch's own."""
    torch.manual_seed(0)
    if network in IMAGE_NETWORKS:
        return IMAGE_NETWORKS[network]().eval()
    if network == "whisper_encoder":
        whisper = WhisperEncoder(WhisperConfig(attn_implementation=attention, **WHISPER_SMALL))
        return Function(whisper, lambda encoder, features: encoder(features).last_hidden_state)
    bert = BertModel(BertConfig(attn_implementation=attention, **ENCODERS[network]), add_pooling_layer=False)
    if attention == "eager":
        return Function(bert, lambda bert, ids: bert(ids).last_hidden_state)
    # While it is captured or compiled, the whole model builds a mask of ones, which bars flash attention.
    return Function(bert, lambda bert, ids: bert.encoder(bert.embeddings(ids)).last_hidden_state)
