"""Operators that stand for a few standard ones."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from contrib.case import Array, Case, Cases, Input, by_oracle, floats, halves, i32, integers

WITH_SUM = (True, False, False, True)


def activations() -> Cases:
    x = floats(2, 3, 5, low=-6, high=6)
    yield Case("Gelu", "plain", [x])
    yield Case("BiasGelu", "plain", [x, floats(5)])
    yield Case("FastGelu", "plain", [x])
    yield Case("FastGelu", "bias", [x, floats(5)])
    yield Case("QuickGelu", "plain", [x])
    yield Case("QuickGelu", "silu", [x], {"alpha": 1.0})


def matmuls() -> Cases:
    yield Case("FusedMatMul", "scores", [floats(2, 3, 4), floats(2, 5, 4)], {"transB": 1, "alpha": 0.5})
    yield Case("FusedMatMul", "broadcast", [floats(2, 4, 3), floats(4, 5)], {"transA": 1})
    yield Case("FusedMatMul", "vector", [floats(4), floats(5, 4)], {"transA": 1, "transB": 1})
    moved = {"transBatchA": 1, "transBatchB": 1, "transB": 1}
    yield Case("FusedMatMul", "batches", [floats(3, 2, 6, 4), floats(5, 2, 6, 4)], moved)

    operands = [floats(3, 4), floats(5, 4), floats(5)]
    factors: dict[str, dict[str, float]] = {
        "Relu": {},
        "Softplus": {},
        "LeakyRelu": {"activation_alpha": 0.2},
        "ThresholdedRelu": {"activation_alpha": 0.3},
        "HardSigmoid": {"activation_alpha": 0.3, "activation_beta": 0.4},
        "Selu": {"activation_alpha": 1.5, "activation_beta": 9.0, "activation_gamma": 1.1},
        "Celu": {"activation_alpha": 0.7},
        "ParametricSoftplus": {"activation_alpha": 0.3, "activation_beta": 2.0},
    }
    for name, settings in factors.items():
        yield Case("FusedGemm", name.lower(), operands, {"transB": 1, "activation": name, **settings})

    operands = [floats(1, 4, 5, 5), floats(6, 2, 3, 3), floats(6)]
    window = {"group": 2, "pads": [1] * 4}
    yield Case("FusedConv", "residual", [*operands, floats(1, 6, 5, 5)], {"activation": "Relu", **window})
    yield Case("FusedConv", "tanh", operands[:2], {"activation": "Tanh", **window})
    yield Case("FusedConv", "hard_swish", operands, {"activation": "HardSwish", **window})
    for name, values in (("Clip", [-0.5, 0.7]), ("LeakyRelu", [0.1]), ("HardSigmoid", [0.3, 0.4])):
        activation = {"activation": name, "activation_params": values}
        yield Case("FusedConv", name.lower(), operands, {**activation, **window})


def norms() -> Cases:
    x = floats(2, 3, 10)
    row = floats(10)
    yield Case("SkipLayerNormalization", "plain", [x, x, row])
    yield Case("SkipLayerNormalization", "sum", [x, x, row, row, row], {"epsilon": 0.1}, WITH_SUM)
    yield Case("SkipLayerNormalization", "shared_skip", [x, floats(3, 10), row, row])
    yield Case("SkipSimplifiedLayerNormalization", "plain", [x, x, row], {"epsilon": 1e-5})
    yield Case("SkipSimplifiedLayerNormalization", "sum", [x, floats(1, 3, 10), row, row], outputs=WITH_SUM)
    large = floats(3, 10, low=-60000, high=60000, dtype=np.float16)
    yield Case("SkipSimplifiedLayerNormalization", "f16_large", [large, large, halves(10)])
    yield Case("SimplifiedLayerNormalization", "plain", [x, row], {"stash_type": 1}, [True] * 2, "")
    wide = [x, floats(3, 10)]
    yield Case("SimplifiedLayerNormalization", "axis", wide, {"axis": 1, "epsilon": 0.1}, domain="")


def embeddings() -> Cases:
    words = integers(0, 9, np.int32, 2, 3)
    segments = integers(0, 2, np.int32, 2, 3)
    tables = [floats(9, 10), floats(5, 10)]
    affine = [floats(10), floats(10)]
    bert: list[Input] = [words, segments, *tables, floats(2, 10), *affine, i32([[1, 1, 0], [1, 1, 1]])]
    distilled = [words, None, *tables, None, *affine]
    yield Case("EmbedLayerNormalization", "bert", bert, {"mask_index_type": 1}, [True] * 3)
    yield Case("EmbedLayerNormalization", "no_segments", distilled, outputs=[True] * 2)
    yield Case("EmbedLayerNormalization", "positions", [*bert, i32([[4, 0, 2]])], outputs=[True] * 2)


def bias_softmax(x: Array, bias: Array, inner: int) -> Sequence[Array]:
    rows = bias.reshape((2, 1, 4, 5) if inner else (1, 3, 4, 5))
    powers = np.exp(x + rows)
    return [powers / powers.sum((2, 3), keepdims=True)]


def only_on_gpus() -> Cases:
    for inner, bias in ((0, floats(3, 4, 5)), (1, floats(2, 1, 4, 5))):
        attributes = {"axis": 2, "is_inner_broadcast": inner}
        reference = partial(bias_softmax, inner=inner)
        yield Case(
            "BiasSoftmax", f"inner_{inner}", [floats(2, 3, 4, 5), bias], attributes, reference=reference
        )
    inputs = [floats(2, 3, 4), floats(4, 5), floats(5)]
    yield Case(
        "GemmFastGelu", "plain", inputs, reference=lambda x, w, bias: by_oracle("FastGelu", [x @ w, bias])
    )


def cases() -> Cases:
    yield from activations()
    yield from matmuls()
    yield from norms()
    yield from embeddings()
    yield from only_on_gpus()
