"""Attention and rotary embedding."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from contrib.case import Array, Case, Cases, Input, floats, halves, i32, integers

HEADS = 4
KV_HEADS = 2
HEAD_SIZE = 16
WIDTH = HEADS * HEAD_SIZE
WITH_CACHE = (True, True, True)
LEAST_F32 = float(np.finfo(np.float32).min)


def rotary() -> Cases:
    case = partial(Case, "RotaryEmbedding")
    ids = integers(0, 9, np.int64, 2, 3)
    tables = [floats(9, 4), floats(9, 4)]
    yield case("hidden", [floats(2, 3, 24), ids, *tables])
    yield case("heads", [floats(2, 5, 3, 8), ids, *tables], {"interleaved": 1, "scale": 1.0})
    yield case("offset", [floats(2, 3, 24), np.array([4], np.int64), *tables])
    yield case("partial", [floats(2, 3, 24), ids, *tables], {"num_heads": 2, "rotary_embedding_dim": 8})
    yield case("f16", [halves(2, 3, 16), ids, halves(9, 4), halves(9, 4)])


def grouped(
    variant: str,
    steps: int,
    totals: list[int],
    capacity: int | None,
    extra: Sequence[Input] = (),
    packed: bool = False,
    **attributes: object,
) -> Case:
    """`totals` counts each sequence's tokens after this call, and `capacity` the rows of the past cache."""
    batch = len(totals)
    kv_width = KV_HEADS * HEAD_SIZE
    separate = [floats(batch, steps, WIDTH), floats(batch, steps, kv_width), floats(batch, steps, kv_width)]
    qkv: Sequence[Input] = [floats(batch, steps, WIDTH + 2 * kv_width), None, None] if packed else separate
    past = None if capacity is None else floats(batch, KV_HEADS, capacity, HEAD_SIZE)
    inputs = [*qkv, past, past, i32(totals) - 1, i32(max(totals)), *extra]
    heads = {"num_heads": HEADS, "kv_num_heads": KV_HEADS}
    return Case("GroupQueryAttention", variant, inputs, {**heads, **attributes}, WITH_CACHE)


def group_query() -> Cases:
    tables = [floats(12, HEAD_SIZE // 2)] * 2
    yield grouped("prompt", 5, [5, 5], None)
    yield grouped("prompt_empty_cache", 5, [5], 0, tables, packed=True, do_rotary=1)
    yield grouped("prompt_padded", 5, [5, 3], None, tables, do_rotary=1)
    yield grouped("prompt_large_cache", 3, [3, 3], 8, scale=0.5)
    yield grouped("prompt_one_token", 1, [1], 0, tables, do_rotary=1)
    yield grouped("decode", 1, [6], 5, tables, packed=True, do_rotary=1, softcap=0.0, local_window_size=-1)
    yield grouped("decode_ragged", 1, [6, 3], 5, tables, do_rotary=1, rotary_interleaved=1)
    yield grouped("decode_large_cache", 1, [4, 6], 9)
    yield grouped("continuation", 3, [7], 4, tables, do_rotary=1)
    yield grouped("continuation_large_cache", 3, [7], 10, local_window_size=2)
    yield grouped("window", 6, [6, 6], None, local_window_size=3)
    yield grouped("window_decode", 1, [7, 2], 6, local_window_size=3)
    yield grouped("softcap", 4, [4], None, softcap=0.3)
    yield grouped("decode_softcap", 1, [6], 5, softcap=0.3)
    yield grouped("bidirectional", 4, [4, 4], None, causal=0)
    yield grouped("positions", 1, [6, 3], 5, [*tables, np.array([[9], [1]], np.int64)], do_rotary=1)
    ids = np.array([[5, 2, 9], [1, 0, 4]], np.int64)
    yield grouped("prompt_positions", 3, [3, 3], 0, [*tables, ids], do_rotary=1)
    yield grouped("continuation_positions", 3, [5], 2, [*tables, ids[:1]], do_rotary=1)
    yield grouped("prompt_padded_window", 6, [6, 4], None, local_window_size=3)
    yield grouped("bias", 2, [6], 8, [None, None, None, floats(1, HEADS, 2, 6)])
    yield grouped("smooth", 3, [3], None, smooth_softmax=1)
    yield grouped("sinks", 1, [5, 4], 4, [None, None, None, None, floats(HEADS)])
    past = halves(1, 1, 3, 32)
    inputs = [halves(1, 1, 128), None, None, past, past, i32([[3]]), i32([4]), halves(9, 8), halves(9, 8)]
    attributes = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    yield Case("GroupQueryAttention", "f16_partial_rotary", inputs, attributes, WITH_CACHE)


def borrowing(variant: str, steps: int, totals: list[int], *extra: Input, **attributes: object) -> Case:
    """A layer that has no keys and values of its own, and reads the cache that another has filled."""
    case = grouped(f"borrowed_{variant}", steps, totals, 8, extra, packed=False, **attributes)
    nothing = floats(len(totals), 0, KV_HEADS * HEAD_SIZE)
    return replace(case, inputs=[case.inputs[0], nothing, nothing, *case.inputs[3:]])


def borrowed_caches() -> Cases:
    tables = [floats(12, HEAD_SIZE // 2)] * 2
    yield borrowing("prompt", 5, [5, 3], *tables, do_rotary=1)
    yield borrowing("continuation", 3, [7], *tables, do_rotary=1, local_window_size=4)
    yield borrowing("decode", 1, [8, 2], *tables, do_rotary=1)


def left_padding(padded: int, tokens: int, value: float, dtype: DTypeLike = np.float32) -> Array:
    """A bias that masks the first keys, which are all that the first queries of a causal layer see."""
    bias = np.zeros((1, 1, tokens, tokens), dtype)
    bias[..., :padded] = value
    return bias


def fully_masked_rows() -> Cases:
    for name, value in (("infinite", -np.inf), ("least", LEAST_F32), ("mild", -20.0)):
        yield grouped(f"{name}_bias", 4, [4], None, [None, None, None, left_padding(2, 4, value)])
    least_bias = [None, None, None, left_padding(2, 4, LEAST_F32)]
    yield grouped("least_bias_softcap", 4, [4], None, least_bias, softcap=0.5)
    yield grouped("empty_window", 3, [3], None, local_window_size=0)
    yield grouped("padding_past_window", 6, [6, 2], None, local_window_size=2)
    yield grouped("padding_past_window_softcap", 6, [6, 2], None, local_window_size=2, softcap=0.5)
    # The scores are all zero, so that adding this bias to them rounds nothing.
    zeros = np.zeros((1, 4, HEAD_SIZE), np.float16)
    bias = left_padding(2, 4, -65504, np.float16)
    qkv: list[Input] = [zeros, zeros, halves(1, 4, HEAD_SIZE)]
    inputs = [*qkv, None, None, i32([3]), i32(4), None, None, None, bias]
    heads = {"num_heads": 1, "kv_num_heads": 1}
    yield Case("GroupQueryAttention", "f16_least_bias", inputs, heads, WITH_CACHE)


def key_masks(queries: int, keys: int) -> dict[str, Input]:
    visible = np.arange(keys) < np.array([[keys], [2]])
    return {
        "lengths": i32([keys, 2]),
        "key_mask": visible.astype(np.int32),
        "full_mask": (visible[:, None] & (np.arange(keys) != np.arange(queries)[:, None])).astype(np.int32),
    }


def multi_head() -> Cases:
    case = partial(Case, "MultiHeadAttention")
    heads = {"num_heads": HEADS}
    q = floats(2, 3, WIDTH)
    causal = {"unidirectional": 1, **heads}
    cross = [q, floats(2, 5, WIDTH), floats(2, 5, 8)]
    past = floats(2, HEADS, 4, HEAD_SIZE)
    yield case("cross", [*cross, floats(2 * WIDTH + 8)], {"scale": 0.4, **heads})
    yield case("causal", [q, q, q], causal, WITH_CACHE)
    yield case("cached_cross", [q, past, past, floats(3 * WIDTH)], heads)
    for name, mask in key_masks(3, 5).items():
        yield case(name, [*cross, None, mask, floats(1, HEADS, 3, 5)], heads)
    yield case("mild_filter", [*cross, None, i32([4, 2])], {"mask_filter_value": -2.0, **heads})
    yield case("past", [q, q, q, floats(3 * WIDTH), None, floats(2, 1, 3, 7), past, past], causal, WITH_CACHE)
    token = floats(2, 1, WIDTH)
    mask = key_masks(1, 5)["key_mask"]
    yield case("decode", [token, token, token, None, mask, None, past, past], causal, WITH_CACHE)


def multi_head_masks() -> Cases:
    case = partial(Case, "MultiHeadAttention")
    heads = {"num_heads": HEADS}
    causal = {"unidirectional": 1, **heads}
    q = floats(2, 3, WIDTH)
    longer = floats(2, 5, WIDTH)
    past = floats(2, HEADS, 4, HEAD_SIZE)
    yield case("causal_more_keys", [q, longer, longer], causal)
    yield case("causal_fewer_keys", [longer, q, q], causal)
    yield case("causal_more_keys_past", [q, longer, longer, None, None, None, past, past], causal, WITH_CACHE)
    yield case("causal_left_padding", [q, q, q, None, None, left_padding(2, 3, LEAST_F32)], causal)
    yield case("lengths_and_offsets", [q, longer, longer, None, i32([4, 2, 0, 3, 6, 0, 5, 10])], heads)
    all_padding = [halves(2, 3, WIDTH)] * 3 + [None, i32([[0, 1, 1], [0, 0, 0]])]
    for name, value in (("least", LEAST_F32), ("large", -1e9)):
        yield case(f"f16_{name}_filter", all_padding, {"mask_filter_value": value, **heads})
        yield case(f"f16_{name}_filter_causal", all_padding, {"mask_filter_value": value, **causal})


def projected() -> Cases:
    case = partial(Case, "Attention")
    heads = {"num_heads": 2}
    layer = [floats(2, 4, 6), floats(6, 24), floats(24)]
    causal = {"unidirectional": 1, **heads}
    yield case("plain", layer, heads)
    for name, mask in key_masks(4, 4).items():
        yield case(name, [*layer, mask], heads)
    yield case("placeholder_mask", [*layer, i32([[0], [1]])], {"mask_filter_value": LEAST_F32, **heads})
    yield case("ends_and_starts", [*layer, i32([4, 3, 2, 0])], heads)
    yield case("sizes", [*layer, None, None, floats(2, 2, 4, 4)], {"qkv_hidden_sizes": [6, 6, 12], **heads})
    yield case("causal", layer, {"scale": 0.7, **causal}, [True] * 2)
    yield case("past", [*layer, key_masks(4, 7)["key_mask"], floats(2, 2, 2, 3, 4)], causal, [True] * 2)


def standard() -> Cases:
    case = partial(Case, "Attention", domain="", opset=24)
    causal = {"is_causal": 1}
    q = floats(2, HEADS, 3, 8)
    kv = floats(2, KV_HEADS, 5, 8)
    visible = np.array([[1, 0, 1, 1, 0], [1, 1, 0, 0, 1], [0, 1, 1, 0, 0]], bool)
    yield case("grouped_mask", [q, kv, kv, floats(1, HEADS, 3, 5)])
    yield case("causal_boolean", [q, kv, kv, visible], causal)
    yield case("hidden_row", [q, kv, kv, visible & np.array([[1], [0], [1]], bool)])
    yield case("hidden_row_float", [q, kv, kv, np.array([[0] * 5, [-np.inf] * 5, [1] * 5], np.float32)])
    yield case("padded", [q, kv, kv, None, None, None, np.array([4, 2], np.int64)])
    yield case("padded_causal", [q, kv, kv, None, None, None, np.array([5, 2], np.int64)], causal)
    yield case("window", [q, kv, kv], {"left_window_size": 1, "right_window_size": 2}, opset=25)
    new = floats(2, KV_HEADS, 3, 8)
    yield case("causal_past", [q, new, new, None, kv, kv], causal, WITH_CACHE)


def cases() -> Cases:
    yield from rotary()
    yield from group_query()
    yield from borrowed_caches()
    yield from fully_masked_rows()
    yield from multi_head()
    yield from multi_head_masks()
    yield from projected()
    yield from standard()
