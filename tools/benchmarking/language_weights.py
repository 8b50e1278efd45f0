"""The sizes of some Llama models, and seeded weights for them that are as quick to make as to copy."""

import math
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_TOKENS = 8192
NORM_EPSILON = 1e-5
ROTARY_BASE = 1e5
# The weights that share a scale, in a 4-bit model.
BLOCK = 32
# The level that stands for zero, and the root mean square of the sixteen levels around it.
ZERO_LEVEL = 8
LEVEL_RMS = 4.6
# What a matmul multiplies the size of its input by. Much less would make attention a plain mean of the
# values, which hides its faults. Much more would amplify rounding from layer to layer.
MATMUL_GAIN = 1.2
# Each tensor repeats this many random values. It is a prime, so that no two rows are alike.
PERIOD = 250_007


@dataclass(frozen=True)
class Sizes:
    name: str
    title: str
    layers: int
    width: int
    feed_forward_width: int
    heads: int
    kv_heads: int
    vocabulary: int

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def kv_width(self) -> int:
        return self.kv_heads * self.head_size

    def rotary_angles(self) -> NDArray[np.float64]:
        """A row for each position."""
        frequencies = ROTARY_BASE ** (-np.arange(0, self.head_size, 2) / self.head_size)
        return np.outer(np.arange(MAX_TOKENS), frequencies)


SMOLLM2 = Sizes("smollm2", "SmolLM2-135M", 30, 576, 1536, heads=9, kv_heads=3, vocabulary=49152)
LLAMA_1B = Sizes("llama1b", "Llama-3.2-1B", 16, 2048, 8192, heads=32, kv_heads=8, vocabulary=128256)
LLAMA_8B = Sizes("llama8b", "Llama-3-8B", 32, 4096, 14336, heads=32, kv_heads=8, vocabulary=128256)


def embeddings(sizes: Sizes) -> NDArray[np.float16]:
    return normal("embeddings", (sizes.vocabulary, sizes.width), deviation=1)


def gain(name: str, width: int) -> NDArray[np.float16]:
    return generator(name).uniform(0.5, 1.5, width).astype(np.float16)


def matrix(name: str, k: int, n: int) -> NDArray[np.float16]:
    return normal(name, (k, n), MATMUL_GAIN / math.sqrt(k))


def levels(name: str, blocks: tuple[int, ...]) -> NDArray[np.uint8]:
    """Two 4-bit levels to a byte."""
    return np.resize(generator(name).integers(0, 256, PERIOD, np.uint8), (*blocks, BLOCK // 2))


def scales(name: str, k: int, blocks: tuple[int, ...]) -> NDArray[np.float16]:
    """The levels lie half a step below their zero on average, which scales of both signs cancel."""
    return normal(f"{name}.scales", blocks, MATMUL_GAIN / math.sqrt(k) / LEVEL_RMS)


def normal(name: str, shape: tuple[int, ...], deviation: float) -> NDArray[np.float16]:
    values = deviation * generator(name).standard_normal(PERIOD, np.float32)
    return np.resize(values.astype(np.float16), shape)


def generator(name: str) -> np.random.Generator:
    """A tensor's name is its seed, so the model and its reference make the same one."""
    return np.random.default_rng(zlib.crc32(name.encode()))
