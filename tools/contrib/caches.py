"""Attention with a cache of a fixed size, a window or codes, and the output of its scores."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from contrib.attention import HEAD_SIZE, HEADS, KV_HEADS, WIDTH, grouped
from contrib.case import Array, Case, Cases, Input, by_oracle, floats, i8s, i32, integers, u8s

TWO_HEADS = {"num_heads": 2}
WITH_CACHE = (True, True, True)


def multi_head() -> Cases:
    case = partial(Case, "MultiHeadAttention", outputs=[True] * 4, declared=[3])
    cache = floats(4, 2, 7, 4)
    token = [floats(4, 1, 8)] * 3
    prompt = [floats(4, 2, 8)] * 3
    beams = integers(0, 2, np.int32, 2, 2, 7)
    causal = {**TWO_HEADS, "unidirectional": 1}
    yield case("scores", [*prompt, floats(24), i32([2, 1, 2, 2]), floats(1, 2, 2, 2)], causal)
    yield case("shared_cache", [*prompt, None, None, None, cache, cache, i32([3])], causal)
    yield case("beams", [*token, None, None, None, cache, cache, i32([5]), beams], TWO_HEADS)
    yield case("beams_in_a_prompt", [*prompt, None, None, None, cache, cache, i32([3]), beams], causal)

    case = partial(Case, "DecoderMaskedMultiHeadAttention")
    shared = {**TWO_HEADS, "past_present_share_buffer": 1}
    masks: list[Input] = [integers(0, 4, np.int32, 4, 6), floats(1, 2, 1, 6)]
    past: list[Input] = [cache, cache, i32([5])]
    yield case(
        "self",
        [*token, *masks, *past, None, None, floats(24)],
        {**shared, "output_qk": 1},
        [True] * 4,
        declared=[3],
    )
    yield case("beams", [*token, *masks, *past, i32([2]), beams], shared, WITH_CACHE)
    yield case(
        "cross", [token[0], cache, cache, integers(0, 4, np.int32, 4, 7), *[None] * 6, floats(24)], TWO_HEADS
    )

    def unpacked(packed: Array, _: None, __: None, *rest: Array | None) -> Sequence[Array]:
        return by_oracle(
            "DecoderMaskedMultiHeadAttention", [*np.split(packed, 3, axis=-1), *rest], 3, **shared
        )

    yield case(
        "packed", [floats(4, 1, 24), None, None, *masks, *past], shared, WITH_CACHE, reference=unpacked
    )


def in_shared_buffer(
    x: Array, weights: Array, bias: Array, _: None, past: Array, __: None, used: Array
) -> Sequence[Array]:
    inputs = [x, weights, bias, None, past[:, :, :, : used.item()]]
    output, grown = by_oracle("Attention", inputs, 2, unidirectional=1, **TWO_HEADS)
    return [output, np.concatenate([grown, past[:, :, :, grown.shape[3] :]], axis=3)]


def with_megatron_mask(x: Array, weights: Array, bias: Array, mask: Array, past: Array) -> Sequence[Array]:
    return by_oracle("Attention", [x, weights, bias, mask[:, 0, 2:5, :5], past], 2, **TWO_HEADS)


def projected() -> Cases:
    """Only the CUDA provider has these forms."""
    case = partial(Case, "Attention", outputs=[True, True])
    projection = [floats(2, 3, 5), floats(5, 24), floats(24)]
    inputs = [*projection, None, floats(2, 2, 2, 7, 4), None, i32([2])]
    attributes = {**TWO_HEADS, "unidirectional": 1, "past_present_share_buffer": 1}
    yield case("shared_cache", inputs, attributes, reference=in_shared_buffer)
    inputs = [*projection, integers(0, 4, np.int32, 2, 1, 8, 8), floats(2, 2, 2, 2, 4)]
    yield case("megatron_mask", inputs, TWO_HEADS, reference=with_megatron_mask)


def quantised_caches() -> Cases:
    for bits, codes in ((8, i8s), (4, u8s)):
        for variant, mode, shape, steps, totals in (
            ("decode", "PER_TENSOR", (1,), 1, [6, 3]),
            ("chunk", "PER_CHANNEL", (1, KV_HEADS, 1, HEAD_SIZE), 3, [8]),
        ):
            scale = floats(*shape, low=1.6 / 2**bits, high=2.4 / 2**bits)
            modes = {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": bits}
            case = grouped(f"{bits}_bit_cache_{variant}", steps, totals, 5, [*[None] * 5, scale, scale])
            past = codes(len(totals), KV_HEADS, 5, HEAD_SIZE * bits // 8)
            inputs = [*case.inputs[:3], past, past, *case.inputs[5:]]
            yield replace(case, inputs=inputs, attributes={**case.attributes, **modes})


def with_defined_rest(case: Case, resident: Sequence[int]) -> Case:
    """ONNX Runtime leaves anything in the rows of a cache that are not in use, where Kernscope has zeros."""

    def reference(*inputs: Array | None) -> Sequence[Array]:
        output, *present = by_oracle(case.operator, inputs, 3, **case.attributes)
        for sequence, rows in enumerate(resident):
            for half in present:
                half[sequence, :, rows:] = 0
        return [output, *present]

    return replace(case, reference=reference)


def windowed_caches() -> Cases:
    tables = [floats(12, HEAD_SIZE // 2)] * 2
    windowed = partial(grouped, sliding_window_cache=1, local_window_size=3, do_rotary=1)
    yield with_defined_rest(windowed("windowed_prompt", 7, [7], 5, tables), [4])
    yield with_defined_rest(windowed("windowed_decode", 1, [5, 6, 10, 3], 5, tables), [5, 3, 4, 3])
    bias = floats(1, HEADS, 3, 11)
    yield with_defined_rest(windowed("windowed_chunk", 3, [11], 4, [*tables, None, bias]), [3])


def padded_chunks() -> Cases:
    """The results for padding are not defined, so a case checks either the cache or a chunk that has none."""
    tables = [floats(8, HEAD_SIZE // 2)] * 2
    yield grouped("full_chunks", 2, [5, 2], 6, [*tables, *[None] * 7, i32([2, 2])], do_rotary=1)
    case = grouped("padded_chunks", 3, [5, 2, 4], 8, [*tables, *[None] * 7, i32([2, 2, 0])], do_rotary=1)

    def caches(*inputs: Array | None) -> Sequence[Array]:
        return by_oracle(case.operator, inputs, 3, **case.attributes)[1:]

    yield replace(case, outputs=[False, True, True], reference=caches)


def normalised_heads() -> Cases:
    """Only the CUDA and WebGPU providers have this form."""
    tables = [floats(8, HEAD_SIZE // 2)] * 2
    case = grouped(
        "norms", 2, [5], 3, [*tables, *[None] * 5, floats(HEAD_SIZE), floats(HEAD_SIZE)], True, do_rotary=1
    )

    def normalise(x: Array, weight: Array, epsilon: float) -> Array:
        heads = x.reshape(1, 2, -1, HEAD_SIZE)
        return np.asarray(heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * weight).reshape(
            x.shape
        )

    def reference(*inputs: Array) -> Sequence[Array]:
        q, k, v = np.split(inputs[0], [WIDTH, WIDTH + KV_HEADS * HEAD_SIZE], axis=-1)
        normalised = [normalise(q, inputs[14], 0.25), normalise(k, inputs[15], 0.5), v]
        return by_oracle(case.operator, [*normalised, *inputs[3:9]], 3, **case.attributes)

    epsilons = {"qk_norm_epsilon": 0.25, "k_norm_epsilon": 0.5}
    yield replace(case, attributes={**case.attributes, **epsilons}, reference=reference)


def grouped_scores() -> Cases:
    extra = [None, None, None, floats(1, 1, 3, 5)]
    for stage in (1, 2):
        case = grouped(f"scores_{stage}", 3, [5], 2, extra, qk_output=stage, local_window_size=2, softcap=2.0)
        yield replace(case, outputs=[True] * 4)


def cases() -> Cases:
    yield from multi_head()
    yield from projected()
    yield from quantised_caches()
    yield from windowed_caches()
    yield from padded_chunks()
    yield from normalised_heads()
    yield from grouped_scores()
