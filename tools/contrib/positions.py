"""Rotations and biases by position, beyond the plain `RotaryEmbedding`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from contrib.case import Array, Case, Cases, Input, by_oracle, floats, halves, integers


def gemma(angles: Array, q: Array, swapped_q: Array, k: Array, swapped_k: Array) -> Sequence[Array]:
    cos = np.cos(angles).astype(q.dtype)[:, None]
    sin = np.sin(angles).astype(q.dtype)[:, None]
    return [q * cos + swapped_q * sin, k * cos + swapped_k * sin]


def rotated_attention(x: Array, weights: Array, bias: Array, _: None, past: Array) -> Sequence[Array]:
    """GPT-NeoX's attention, with two heads of which four features rotate."""
    q, k, v = np.split(x @ weights + bias, 3, axis=-1)
    angles = (np.arange(9)[:, None] / 10_000 ** np.array([0, 0.5])).astype(np.float32)
    tables = [np.array([past.shape[3]]), np.cos(angles), np.sin(angles)]
    q, k = (
        by_oracle("RotaryEmbedding", [y, *tables], num_heads=2, rotary_embedding_dim=4)[0] for y in (q, k)
    )
    output, *present = by_oracle("MultiHeadAttention", [q, k, v, None, None, None, *past], 3, num_heads=2)
    return [output, np.stack(present)]


def rotations() -> Cases:
    x = floats(2, 3, 32)
    ids = integers(0, 9, np.int64, 2, 3)
    tables = [floats(9, 8), floats(9, 8)]
    yield Case("RotaryEmbedding", "idle_settings", [x, ids, *tables], {"scale": 2.0, "is_packed_batching": 1})
    yield Case(
        "RotaryEmbedding", "wide_tables", [x, ids, *tables], {"num_heads": 2, "rotary_embedding_dim": 8}
    )
    streams = integers(0, 9, np.int64, 3, 2, 3)
    sections = {"mrope_section": [4, 3, 1], "num_heads": 2}
    yield Case("MRotaryEmbedding", "sections", [x, streams, *tables], {**sections, "scale": 1.5})
    in_turns = {**sections, "mrope_layout": 1, "interleaved": 1, "rotary_embedding_dim": 16}
    yield Case("MRotaryEmbedding", "in_turns", [floats(2, 2, 3, 20), streams, *tables], in_turns)
    inputs: list[Input] = [floats(2, 3, 8), *[halves(2, 4, 3, 8)] * 4]
    yield Case("GemmaRotaryEmbedding", "plain", inputs, outputs=[True, True], reference=gemma)
    inputs = [floats(2, 3, 5), floats(5, 48), floats(48), None, floats(2, 2, 2, 4, 8)]
    attributes = {"num_heads": 2, "do_rotary": 1, "rotary_embedding_dim": 4}
    yield Case("Attention", "rotary", inputs, attributes, [True, True], reference=rotated_attention)


def t5_bias(table: Array, queries: Array, keys: Array, bidirectional: int) -> Sequence[Array]:
    buckets, heads = table.shape
    per_side = buckets // 2 if bidirectional else buckets
    exact = per_side // 2
    offsets = np.arange(keys.item()) - np.arange(queries.item())[:, None]
    distances = np.abs(offsets) if bidirectional else np.maximum(-offsets, 0)
    far = exact + (np.log(np.maximum(distances, 1) / exact) / np.log(21 / exact) * (per_side - exact)).astype(
        int
    )
    chosen = np.where(distances < exact, distances, np.minimum(far, per_side - 1))
    return [table.reshape(1, heads, buckets)[:, :, chosen + bidirectional * per_side * (offsets > 0)]]


def gated_bias(query: Array, query_bias: Array, bias: Array, *gate: Array) -> Sequence[Array]:
    weight, weight_bias, per_head = gate
    heads = (query + query_bias).reshape(2, 3, 2, 4).transpose(0, 2, 1, 3)
    sums = (heads @ weight + weight_bias).reshape(2, 2, 3, 2, -1).sum(-1)
    update, reset = np.split(1 / (1 + np.exp(-sums)), 2, axis=-1)
    return [(update * (reset * per_head - 1) + 2) * bias]


def biases() -> Cases:
    for bidirectional in (0, 1):
        inputs: list[Input] = [floats(12, 3), np.array([25]), np.array([25])]
        attributes = {"max_distance": 21, "is_bidirectional": bidirectional}
        reference = partial(t5_bias, bidirectional=bidirectional)
        yield Case(
            "RelativePositionBias", f"bidirectional_{bidirectional}", inputs, attributes, reference=reference
        )
    inputs = [floats(2, 3, 8), floats(8), floats(1, 2, 3, 3), floats(4, 6), floats(6), floats(1, 2, 1, 1)]
    yield Case("GatedRelativePositionBias", "plain", inputs, {"num_heads": 2}, reference=gated_bias)


def cases() -> Cases:
    yield from rotations()
    yield from biases()
