"""The three networks as PyTorch modules with seeded weights, both to export and to time."""

import torch
import torchvision
from transformers import BertConfig, BertModel

from zoo.pytorch import Function

ENCODERS = {"minilm": {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}, "bert": {}}


def build(network: str, attention: str) -> torch.nn.Module:
    torch.manual_seed(0)
    if network not in ENCODERS:
        return torchvision.models.resnet50().eval()
    config = BertConfig(attn_implementation=attention, **ENCODERS[network])
    return Function(BertModel(config, add_pooling_layer=False), lambda bert, ids: bert(ids).last_hidden_state)
