"""Mixtures of experts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from contrib.case import Array, Case, Cases, Input, floats, integers, stored, u8s

EXPERTS = 4
HIDDEN = 32
INNER = 64
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
GPT_OSS = {**SWIGLU, "activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.3}


def small(*shape: int) -> Input:
    return floats(*shape, low=-0.2, high=0.2)


def float_experts(variant: str, tokens: int, first_width: int, *third: Input, **attributes: object) -> Case:
    first = [small(EXPERTS, first_width, HIDDEN), small(EXPERTS, first_width)]
    last = [small(EXPERTS, HIDDEN, INNER), small(EXPERTS, HIDDEN)]
    inputs = [floats(1, tokens, HIDDEN), floats(tokens, EXPERTS, low=-3, high=3), *first, *last, *third]
    return Case("MoE", variant, inputs, {"k": 2, **attributes}, weights=stored(inputs, 2))


def silu(x: Array) -> Array:
    return np.asarray(x / (1 + np.exp(-x)))


def tanh_gelu(x: Array) -> Array:
    return np.asarray(0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))


def top_two(logits: Array) -> dict[int, float]:
    chances = np.exp(logits) / np.exp(logits).sum()
    return {expert: chances[expert] for expert in np.argsort(-logits)[:2]}


def sparse_mixer(logits: Array) -> dict[int, float]:
    remaining = logits.copy()
    weights = {}
    for _ in range(2):
        expert = int(remaining.argmax())
        best = remaining[expert]
        is_close = best - logits <= 0.02 * np.maximum(np.abs(logits), best)
        weights[expert] = 1 / np.exp(remaining[is_close] - best).sum()
        remaining[expert] = -np.inf
    return weights


@dataclass(frozen=True)
class Mixture:
    """The forms that only the CUDA provider has. `activation` gets the results of fc1 and any fc3, joined."""

    activation: Callable[[Array], Array]
    router: Callable[[Array], dict[int, float]] = top_two

    def __call__(self, x: Array, logits: Array, *layers: Array) -> Sequence[Array]:
        first, first_bias, last, last_bias, *third = layers
        if third:
            first = np.concatenate([first, third[0]], axis=1)
            first_bias = np.concatenate([first_bias, third[1]], axis=1)
        y = np.zeros_like(x)
        for token, row in enumerate(x[0]):
            for expert, weight in self.router(logits[token]).items():
                activated = self.activation(first[expert] @ row + first_bias[expert])
                y[0, token] += weight * (last[expert] @ activated + last_bias[expert])
        return [y]


def of_floats() -> Cases:
    for activation in ("relu", "gelu", "silu", "identity"):
        yield float_experts(activation, 3, INNER, activation_type=activation)
    yield float_experts("decode", 1, 2 * INNER, normalize_routing_weights=1, **SWIGLU)
    yield float_experts("prompt", 70, 2 * INNER, **GPT_OSS)
    plain = float_experts("ties", 9, INNER)
    yield replace(plain, inputs=[plain.inputs[0], integers(0, 2, np.float32, 9, EXPERTS), *plain.inputs[2:]])
    older = [
        floats(3, HIDDEN),
        floats(3, EXPERTS),
        small(EXPERTS, HIDDEN, INNER),
        None,
        small(EXPERTS, INNER, HIDDEN),
    ]
    yield Case("MoE", "older_shapes", older)

    gated = Mixture(lambda both: silu(both[:INNER]) * both[INNER:])
    third = [small(EXPERTS, INNER, HIDDEN), small(EXPERTS, INNER)]
    yield replace(float_experts("third_layer", 3, INNER, *third, activation_type="silu"), reference=gated)
    yield replace(float_experts("swiglu_apart", 3, INNER, *third, activation_type="swiglu"), reference=gated)
    halves = float_experts("swiglu_halves", 3, 2 * INNER, activation_type="swiglu", swiglu_fusion=2)
    yield replace(halves, reference=gated)
    geglu = float_experts("geglu", 3, 2 * INNER, activation_type="geglu", swiglu_fusion=1)
    yield replace(geglu, reference=Mixture(lambda both: tanh_gelu(both[::2]) * both[1::2]))
    squared = float_experts("relu2", 3, INNER, activation_type="relu2")
    yield replace(squared, reference=Mixture(lambda x: np.maximum(x, 0) ** 2))
    late = float_experts(
        "late_limit", 3, 2 * INNER, swiglu_limit=0.1, swiglu_limit_after_activation=1, **SWIGLU
    )
    yield replace(late, reference=Mixture(lambda x: np.minimum(silu(x[::2]), 0.1) * x[1::2].clip(-0.1, 0.1)))
    mixer = float_experts("sparse_mixer", 9, INNER, activation_type="silu", use_sparse_mixer=1)
    close_logits = [mixer.inputs[0], floats(9, EXPERTS, low=1, high=1.06), *mixer.inputs[2:]]
    yield replace(mixer, inputs=close_logits, reference=Mixture(silu, sparse_mixer))


def quantised_experts(
    variant: str,
    tokens: int,
    bits: int,
    block: int | None = None,
    zero_points: bool = False,
    router_weights: Input = None,
    dtype: DTypeLike = np.float32,
    **attributes: object,
) -> Case:
    layers: list[Input] = []
    zeros: list[Input] = []
    for n, k in ((2 * INNER, HIDDEN), (HIDDEN, INNER)):
        per_block = (n, k // block) if block else (n,)
        scales = floats(EXPERTS, *per_block, low=0.2 / 2**bits, high=0.4 / 2**bits, dtype=dtype)
        layers += [
            u8s(EXPERTS, n, k * bits // 8),
            scales,
            floats(EXPERTS, n, low=-0.2, high=0.2, dtype=dtype),
        ]
        zeros.append(u8s(EXPERTS, *per_block[:-1], -(-per_block[-1] * bits // 8)) if zero_points else None)
    inputs = [floats(tokens, HIDDEN, dtype=dtype), floats(tokens, EXPERTS, dtype=dtype), *layers]
    inputs += [None, None, None, *zeros, None, router_weights]
    settings = {
        "k": 2,
        "expert_weight_bits": bits,
        **GPT_OSS,
        **({"block_size": block} if block else {}),
        **attributes,
    }
    # ONNX Runtime quantises the activations too if it can prepare blocks of 8 bits.
    weights = [] if block and bits == 8 else stored(inputs, 2)
    return Case("QMoE", variant, inputs, settings, weights=weights)


def of_codes() -> Cases:
    for bits in (2, 4, 8):
        yield quantised_experts(f"{bits}_bits_rows", 1, bits, zero_points=bits != 8)
        yield quantised_experts(f"{bits}_bits_blocks", 40, bits, 16, zero_points=bits != 2)
    yield quantised_experts("decode_blocks", 2, 4, 32, zero_points=True, normalize_routing_weights=1)
    yield quantised_experts("f16_decode", 1, 4, 32, dtype=np.float16)
    yield quantised_experts("f16_prompt", 40, 4, dtype=np.float16)
    three_bits = partial(quantised_experts, bits=3, block=32, dtype=np.float16, weights_prepacked=0)
    yield three_bits("3_bits_decode", 1, normalize_routing_weights=1)
    prompt = three_bits("3_bits_ties", 40)
    yield replace(
        prompt, inputs=[prompt.inputs[0], integers(0, 3, np.float16, 40, EXPERTS), *prompt.inputs[2:]]
    )
    table = floats(5, EXPERTS, dtype=np.float16)
    yield three_bits("3_bits_router_weights", 5, router_weights=table, normalize_routing_weights=1)
    for normalises in (0, 1):
        weights = floats(5, EXPERTS, low=-0.3, high=2)
        variant = f"router_weights_{normalises}"
        yield quantised_experts(variant, 5, 4, router_weights=weights, normalize_routing_weights=normalises)


def routers() -> Cases:
    inputs = [floats(2, 3, 16, low=-3, high=3), small(16)]
    yield Case("MoEGroupRouter", "plain", inputs, {"top_k": 3})
    yield Case(
        "MoEGroupRouter",
        "groups",
        inputs,
        {"top_k": 3, "n_group": 4, "topk_group": 2, "router_sentinel": -9.0},
    )


def grouped_matmuls() -> Cases:
    """The standard's operator, which is newer than ONNX's pinned suite."""

    def product(x: Array, weights: Array, groups: Array, bias: Array) -> Sequence[Array]:
        return [np.einsum("mk,mskn->msn", x, weights[groups]) + bias[groups]]

    def transposed(x: Array, weights: Array, groups: Array) -> Sequence[Array]:
        return [np.einsum("mk,msnk->msn", x, weights[groups])]

    case = partial(Case, "GroupedMatMul", domain="", opset=29)
    for rows, k in ((2, 5), (20, 5), (2, 0)):
        inputs = [floats(rows, k), floats(3, k, 6), integers(0, 3, np.int64, rows, 2), floats(3, 6)]
        yield case(f"{rows}_rows_of_{k}", inputs, reference=product)
    inputs = [floats(4, 5), floats(3, 6, 5), integers(0, 3, np.int32, 4, 1)]
    yield case("transposed", inputs, {"transB": 1}, reference=transposed)


def cases() -> Cases:
    yield from of_floats()
    yield from of_codes()
    yield from routers()
    yield from grouped_matmuls()
