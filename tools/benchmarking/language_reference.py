"""Computes a language model in f32 with PyTorch, on CUDA if it can, to judge a runtime's tokens and logits.

Torch is imported within functions, so that only the process that computes spends the time.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from benchmarking import language_weights as weights
from benchmarking import torch_cuda
from benchmarking.language_model import LanguageModel
from benchmarking.language_weights import BLOCK, NORM_EPSILON, ZERO_LEVEL

if TYPE_CHECKING:
    import torch

# In standard deviations of the logits. Rounding to f16 moves them by about a hundredth of one.
MAX_SHORTFALL = 0.25

Logits = NDArray[np.float32]


def worst_shortfall(logits: Logits, tokens: list[int]) -> float:
    """How far the worst token falls short of the best in its row of the reference's logits.

    Rounding decides near ties, after which two texts differ. So each is judged by its own earlier tokens,
    in standard deviations of the logits. A random token falls short by about four.
    """
    rows = logits[: len(tokens)]
    picked = rows[np.arange(len(tokens)), tokens]
    return float(((rows.max(-1) - picked) / rows.std(-1)).max())


def last_logits(model: LanguageModel, texts: list[list[int]], rows: int) -> list[Logits]:
    """The logits that follow each of the last `rows` tokens of each text."""
    import torch

    torch_cuda.configure()
    logits = Reference(model, [len(text) for text in texts]).run(texts, rows)
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    return logits


class Reference:
    """The texts are the rows of one matrix, so that each weight is made only once."""

    def __init__(self, model: LanguageModel, lengths: list[int]) -> None:
        self.four_bit = model.four_bit
        self.sizes = model.sizes
        self.lengths = lengths
        angles = self.sizes.rotary_angles()
        self.cosines = upload(np.cos(angles).astype(np.float16)).float()
        self.sines = upload(np.sin(angles).astype(np.float16)).float()

    def run(self, texts: list[list[int]], rows: int) -> list[Logits]:
        import torch

        sizes = self.sizes
        residual = upload(weights.embeddings(sizes)[np.concatenate(texts)]).float()
        x = self.norm("first_norm", residual)
        for layer in range(sizes.layers):
            packed_qkv = self.matmul(f"{layer}.qkv", x, sizes.width + 2 * sizes.kv_width)
            heads = torch.cat([self.attention(text) for text in packed_qkv.split(self.lengths)])
            residual = residual + self.matmul(f"{layer}.output", heads, sizes.width)
            x = self.norm(f"{layer}.middle_norm", residual)
            gate = self.matmul(f"{layer}.gate", x, sizes.feed_forward_width)
            up = self.matmul(f"{layer}.up", x, sizes.feed_forward_width)
            residual = residual + self.matmul(f"{layer}.down", gate * gate.sigmoid() * up, sizes.width)
            x = self.norm(f"{layer}.last_norm", residual)
        last_rows = torch.stack([text[-rows:] for text in x.split(self.lengths)])
        return list(self.matmul("head", last_rows, sizes.vocabulary).cpu().numpy())

    def attention(self, packed_qkv: "torch.Tensor") -> "torch.Tensor":
        import torch

        sizes = self.sizes
        by_head = packed_qkv.unflatten(1, (-1, sizes.head_size)).transpose(0, 1)
        queries, keys, values = by_head.split([sizes.heads, sizes.kv_heads, sizes.kv_heads])
        group = sizes.heads // sizes.kv_heads
        queries = self.rotate(queries)
        keys = self.rotate(keys).repeat_interleave(group, 0)
        values = values.repeat_interleave(group, 0)
        attend = torch.nn.functional.scaled_dot_product_attention
        heads = attend(queries[None], keys[None], values[None], is_causal=True)[0]
        return heads.transpose(0, 1).flatten(1)

    def rotate(self, heads: "torch.Tensor") -> "torch.Tensor":
        import torch

        cosines = self.cosines[: heads.shape[1]]
        sines = self.sines[: heads.shape[1]]
        first, second = heads.chunk(2, -1)
        return torch.cat([first * cosines - second * sines, second * cosines + first * sines], -1)

    def norm(self, name: str, x: "torch.Tensor") -> "torch.Tensor":
        mean_square = x.square().mean(-1, keepdim=True)
        return x * (mean_square + NORM_EPSILON).rsqrt() * upload(weights.gain(name, x.shape[-1])).float()

    def matmul(self, name: str, x: "torch.Tensor", n: int) -> "torch.Tensor":
        import torch

        k = x.shape[-1]
        if not self.four_bit:
            return x @ upload(weights.matrix(name, k, n)).float()
        blocks = (n, k // BLOCK)
        packed = upload(weights.levels(name, blocks))
        levels = torch.stack([packed & 0xF, packed >> 4], -1).flatten(2).float()
        scales = upload(weights.scales(name, k, blocks)).float()
        return x @ ((levels - ZERO_LEVEL) * scales[..., None]).flatten(1).T


def upload(values: NDArray[Any]) -> "torch.Tensor":
    import torch

    return torch.from_numpy(values).to("cuda" if torch.cuda.is_available() else "cpu")
