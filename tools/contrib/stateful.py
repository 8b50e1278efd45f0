"""Linear attention and causal convolutions, which carry a state from call to call."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from contrib.case import Array, Case, Cases, Input, by_oracle, floats, i32

WITH_STATE = (True, True)
DEPTH = 6
WIDTH = 5


def keys(*shape: int) -> Input:
    """The delta rule diverges if a key is much longer than 1."""
    return floats(*shape, low=-0.4, high=0.4)


def logarithms(*shape: int) -> Input:
    return floats(*shape, low=-0.5, high=0)


def rates(*shape: int) -> Input:
    return floats(*shape, low=0, high=1)


def linear(variant: str, heads: tuple[int, int, int], steps: int, *rest: Input, **attributes: object) -> Case:
    query_heads, key_heads, value_heads = heads
    qkv = [
        floats(2, steps, query_heads * DEPTH),
        keys(2, steps, key_heads * DEPTH),
        floats(2, steps, value_heads * WIDTH),
    ]
    settings = {"q_num_heads": query_heads, "kv_num_heads": value_heads, **attributes}
    return Case("LinearAttention", variant, [*qkv, *rest], settings, WITH_STATE)


def with_window(case: Case, slots: int, token_axes: dict[int, int]) -> Case:
    """Only the CUDA provider has `state_window`. A slot is the state after a call on fewer tokens."""

    def reference(*inputs: Array | None) -> Sequence[Array]:
        first, past = inputs[0], inputs[3]
        assert first is not None and past is not None
        tokens = first.shape[token_axes[0]]
        states = np.zeros_like(past)
        for end in range(max(tokens - slots, 0) + 1, tokens + 1):
            start = [
                x.take(range(end), token_axes[index]) if x is not None and index in token_axes else x
                for index, x in enumerate(inputs)
            ]
            start[3] = past[-1]
            output, states[end - tokens - 1] = by_oracle(case.operator, start, 2, **case.attributes)
        return [output, states]

    attributes = {**case.attributes, "state_window": slots}
    return Case(case.operator, case.variant, case.inputs, attributes, WITH_STATE, reference=reference)


def linear_attention() -> Cases:
    state = floats(2, 4, DEPTH, WIDTH)
    yield linear("decode", (2, 2, 4), 1, state, logarithms(2, 1, 4), rates(2, 1, 4))
    yield linear("prompt", (2, 2, 4), 9, None, logarithms(2, 9, 4), rates(2, 9, 1), scale=0.5)
    yield linear("gated_rows", (8, 4, 4), 3, state, logarithms(2, 3, 4 * DEPTH), update_rule="gated")
    yield linear("delta", (2, 1, 4), 3, state, None, rates(2, 3, 4), update_rule="delta")
    yield linear(
        "unused_gates", (1, 1, 1), 3, None, logarithms(2, 3, 1), rates(2, 3, 1), update_rule="linear"
    )
    yield linear("several_dispatches", (7, 1, 1), 520, None, logarithms(2, 520, 1), rates(2, 520, 1))
    for steps in (2, 5):
        gates = [logarithms(2, steps, 2), rates(2, steps, 2)]
        windowed = linear(
            f"window_of_{steps}_tokens", (2, 2, 2), steps, floats(3, 2, 2, DEPTH, WIDTH), *gates
        )
        yield with_window(windowed, 3, dict.fromkeys([0, 1, 2, 4, 5], 1))


def gated_delta_net() -> Cases:
    case = partial(Case, "GatedDeltaNet", outputs=WITH_STATE)
    state = floats(2, 4, WIDTH, DEPTH)
    qkv = [floats(6, 2, DEPTH), keys(6, 2, DEPTH), floats(6, 4, WIDTH)]
    yield case("uniform", [*qkv, None, logarithms(6, 4), rates(6, 4), state])
    yield case("ragged", [*qkv, i32([0, 4, 6]), logarithms(6, 4, DEPTH), rates(6, 4)])
    short = floats(2, 3, 2, DEPTH, low=-1e-3, high=1e-3)
    raw = [
        short,
        short,
        floats(2, 3, 4, WIDTH),
        None,
        floats(2, 3, 4),
        floats(2, 3, 4),
        state,
        floats(4),
        floats(4),
    ]
    yield case(
        "activations", raw, {"qk_l2_norm": 1, "gate_activation": "softplus", "beta_activation": "sigmoid"}
    )
    packed = [keys(6, 4 * DEPTH + 4 * WIDTH), None, None, None, floats(6, 4, DEPTH), rates(6, 4), state]
    yield case(
        "packed",
        [*packed, floats(4), floats(4 * DEPTH)],
        {"gate_activation": "kda", "gate_lower_bound": -2.0},
    )


def convolutions() -> Cases:
    case = partial(Case, "CausalConvWithState", outputs=WITH_STATE)
    weights = [floats(6, 1, 3), floats(6)]
    yield case("prompt", [floats(2, 6, 5), weights[0]], {"ndim": 1})
    yield case("decode", [floats(2, 6, 1), *weights, floats(2, 6, 2)], {"activation": "silu"})
    yield case("dilated", [floats(2, 6, 3), *weights, floats(2, 6, 4)], {"dilation": 2})
    yield case("channels_last", [floats(2, 5, 2, 3), *weights, floats(2, 2, 2, 3)], {"channels_last": 1})
    yield with_window(case("window", [floats(2, 6, 2), *weights, floats(3, 2, 6, 2)]), 3, {0: 2})
    packed: list[Input] = [floats(7, 6), weights[0], i32([0, 1, 7]), weights[1], floats(2, 6, 4)]
    yield Case(
        "VarlenCausalConvWithState", "plain", packed, {"dilation": 2, "activation": "silu"}, WITH_STATE
    )


def opset_29() -> Cases:
    """The standard's forms that are newer than ONNX's pinned suite. Microsoft's compute the same."""

    def with_states(q: Array, k: Array, v: Array, past: Array, *gates: Array) -> Sequence[Array]:
        states = []
        for end in range(1, q.shape[1] + 1):
            inputs = [q[:, :end], k[:, :end], v[:, :end], past, *(gate[:, :end] for gate in gates)]
            output, state = by_oracle("LinearAttention", inputs, 2, q_num_heads=2, kv_num_heads=4)
            states.append(state)
        return [output, state, np.stack(states, axis=1)]

    def dilated(*inputs: Array) -> Sequence[Array]:
        return by_oracle("CausalConvWithState", inputs, 2, dilation=2)

    def unchanged(x: Array, _: Array, __: Array, past: Array) -> Sequence[Array]:
        return [x, past]

    standard = partial(Case, domain="", opset=29)
    rest = [floats(2, 4, DEPTH, WIDTH), logarithms(2, 3, 4), rates(2, 3, 4)]
    inputs = linear("states", (2, 2, 4), 3, *rest).inputs
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    yield standard("LinearAttention", "states", inputs, heads, [True] * 3, reference=with_states)
    for tokens, reference in ((3, dilated), (0, unchanged)):
        inputs = [floats(2, 6, tokens), floats(6, 1, 3), floats(6), floats(2, 6, 4)]
        variant = f"{tokens}_tokens"
        yield standard(
            "CausalConvWithState", variant, inputs, {"dilation": 2}, WITH_STATE, reference=reference
        )


def cases() -> Cases:
    yield from linear_attention()
    yield from gated_delta_net()
    yield from convolutions()
    yield from opset_29()
