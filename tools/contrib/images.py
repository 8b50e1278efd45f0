"""The operators of diffusion models, and others on images."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from contrib.case import Array, Case, Cases, Input, by_oracle, floats, halves, i8s, i32, integers, scales, u8s

FIRST = (0, 3, 1, 2)
LAST = (0, 2, 3, 1)


def group_norm(
    x: Array, gamma: Array, beta: Array, silu: bool = False, channels_last: bool = True
) -> Sequence[Array]:
    images = (x.transpose(FIRST) if channels_last else x).astype(np.float64)
    groups = images.reshape(len(images), 2, -1)
    normalised = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    y = normalised.reshape(images.shape) * gamma[:, None, None] + beta[:, None, None]
    if silu:
        y = y / (1 + np.exp(-y))
    return [(y.transpose(LAST) if channels_last else y).astype(x.dtype)]


def skip_group_norm(
    x: Array, gamma: Array, beta: Array, skip: Array, bias: Array | int = 0
) -> Sequence[Array]:
    total = x + (skip[:, None, None] if skip.ndim == 2 else skip) + bias
    return [*group_norm(total, gamma, beta, silu=True), total]


def bias_split_gelu(x: Array, bias: Array) -> Sequence[Array]:
    linear, gate = np.split(x + bias, 2, axis=-1)
    return [(linear * gate * (1 + np.vectorize(math.erf)(gate / math.sqrt(2))) / 2).astype(x.dtype)]


def diffusion() -> Cases:
    affine = [floats(8), floats(8)]
    plain = {"groups": 2, "activation": 0}
    silu = {"groups": 2, "activation": 1}
    yield Case("GroupNorm", "plain", [floats(2, 3, 5, 8), *affine], plain, reference=group_norm)
    yield Case(
        "GroupNorm", "f16", [halves(2, 3, 5, 8), *affine], silu, reference=partial(group_norm, silu=True)
    )
    first = partial(group_norm, channels_last=False)
    yield Case(
        "GroupNorm", "first", [floats(2, 8, 3, 5), *affine], {**plain, "channels_last": 0}, reference=first
    )
    skips: dict[str, list[Input]] = {
        "whole": [floats(2, 3, 5, 8), floats(8)],
        "pixel": [floats(2, 1, 1, 8)],
        "matrix": [floats(2, 8), floats(8)],
    }
    for variant, skip in skips.items():
        inputs = [floats(2, 3, 5, 8), *affine, *skip]
        yield Case("SkipGroupNorm", variant, inputs, silu, [True, True], reference=skip_group_norm)
    yield Case("BiasSplitGelu", "plain", [floats(2, 3, 10), floats(10)], reference=bias_split_gelu)
    inputs = [floats(2, 3, 5), floats(5), floats(2, 3, 5)]
    yield Case("BiasAdd", "plain", inputs, reference=lambda x, bias, skip: [x + bias + skip])


def channels_last() -> Cases:
    window = {"group": 2, "strides": [2, 1], "auto_pad": "SAME_UPPER"}

    def conv(x: Array, filters: Array, bias: Array) -> Sequence[Array]:
        return [
            by_oracle("FusedConv", [x.transpose(FIRST), filters.transpose(FIRST), bias], 1, **window)[
                0
            ].transpose(LAST)
        ]

    yield Case(
        "NhwcConv", "same", [floats(2, 7, 6, 4), floats(6, 3, 2, 2), floats(6)], window, reference=conv
    )
    pool = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 2]}
    yield Case("NhwcMaxPool", "padded", [u8s(2, 7, 6, 4)], pool)
    x: list[Input] = [u8s(2, 7, 6, 4), scales(), u8s()]
    y: list[Input] = [floats(low=0.02, high=0.03), integers(100, 150, np.uint8)]
    yield Case("QLinearAveragePool", "channels_last", [*x, *y], {**pool, "channels_last": 1})
    yield Case("QLinearGlobalAveragePool", "channels_last", [*x, *y], {"channels_last": 1})
    filters: list[Input] = [i8s(6, 2, 3, 2), scales(6), np.zeros(6, np.int8)]
    inputs = [*x, *filters, *y, integers(-999, 999, np.int32, 6)]
    yield Case("QLinearConv", "channels_last", inputs, {**window, "channels_last": 1})


def resampling() -> Cases:
    boxes = floats(4, 4, low=-0.2, high=1.2)
    whole = np.array([[0, 0, 1, 1]] * 4, np.float32)
    for variant, mode, regions, size in (
        ("bilinear", "bilinear", boxes, [3, 5]),
        ("nearest", "nearest", boxes, [3, 5]),
        ("one_row", "bilinear", boxes, [1, 2]),
        ("whole", "bilinear", whole, [12, 8]),
    ):
        inputs = [floats(2, 3, 7, 6), regions, i32([1, 0, 0, 1]), i32(size)]
        yield Case("CropAndResize", variant, inputs, {"mode": mode, "extrapolation_value": 9.0}, weights=[3])
    inputs = [floats(1, 2, 4, 5), floats(2, 3, 3, 3), np.array([1, 0, 2, 1]), floats(3)]
    yield Case("ConvTransposeWithDynamicPads", "plain", inputs, {"strides": [2, 2]})


def cases() -> Cases:
    yield from diffusion()
    yield from channels_last()
    yield from resampling()
