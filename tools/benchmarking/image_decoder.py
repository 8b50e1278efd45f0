"""The decoder of Stable Diffusion's autoencoder, which makes an image of 512² from a latent of 64²."""

import torch
from torch import nn

LATENT_CHANNELS = 4
STAGE_CHANNELS = (512, 512, 256, 128)
BLOCKS_IN_A_STAGE = 3


def image_decoder() -> nn.Module:
    channels = STAGE_CHANNELS[0]
    layers = [nn.Conv2d(LATENT_CHANNELS, LATENT_CHANNELS, 1), convolution(LATENT_CHANNELS, channels)]
    layers += [ResidualBlock(channels, channels), PixelAttention(channels), ResidualBlock(channels, channels)]
    for stage, stage_channels in enumerate(STAGE_CHANNELS):
        if stage > 0:
            layers += [nn.Upsample(scale_factor=2), convolution(channels, channels)]
        for _ in range(BLOCKS_IN_A_STAGE):
            layers.append(ResidualBlock(channels, stage_channels))
            channels = stage_channels
    return nn.Sequential(*layers, activated_convolution(channels, 3))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = activated_convolution(inputs, outputs)
        self.second = activated_convolution(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.second(self.first(x))


class PixelAttention(nn.Module):
    """One head, with a token for each pixel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = group_norm(channels)
        self.query = nn.Linear(channels, channels)
        self.key = nn.Linear(channels, channels)
        self.value = nn.Linear(channels, channels)
        self.output = nn.Linear(channels, channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = self.norm(x).flatten(2).transpose(1, 2)
        heads = [project(tokens).unsqueeze(1) for project in (self.query, self.key, self.value)]
        attended = nn.functional.scaled_dot_product_attention(*heads).flatten(1, 2)
        return x + self.output(attended).transpose(1, 2).reshape(x.shape)


def activated_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(group_norm(inputs), nn.SiLU(), convolution(inputs, outputs))


def convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def group_norm(channels: int) -> nn.Module:
    return nn.GroupNorm(32, channels, eps=1e-6)
