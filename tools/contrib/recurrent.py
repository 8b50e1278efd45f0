"""Recurrent layers."""

from typing import Any

import numpy as np

from contrib.case import Case, Cases, Input, floats, i8s, i32, scales, u8s

STEPS = 5
BATCH = 3
FEATURES = 4
HIDDEN = 6
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LENGTHS = i32([5, 2, 3])


def layer(operator: str, variant: str, lengths: Input = None, **attributes: object) -> Case:
    """A layer with every optional input."""
    sides = 2 if attributes.get("direction") == "bidirectional" else 1
    width = GATES[operator] * HIDDEN
    state = floats(sides, BATCH, HIDDEN)
    weights = [floats(sides, width, FEATURES), floats(sides, width, HIDDEN), floats(sides, 2 * width)]
    inputs = [floats(STEPS, BATCH, FEATURES), *weights, lengths, state]
    if operator == "LSTM":
        inputs += [state, floats(sides, 3 * HIDDEN)]
    outputs = [True] * (3 if operator == "LSTM" else 2)
    return Case(operator, variant, inputs, {"hidden_size": HIDDEN, **attributes}, outputs, "", opset=14)


def standard_layers() -> Cases:
    for operator in GATES:
        for direction in ("forward", "reverse", "bidirectional"):
            yield layer(operator, direction, direction=direction)
            yield layer(operator, f"{direction}_lengths", LENGTHS, direction=direction)
        yield layer(operator, "clip", clip=0.4)
        yield layer(operator, "empty_sequence", i32([0, 4, 1]), direction="bidirectional")
    yield layer("GRU", "linear_before_reset", LENGTHS, linear_before_reset=1, direction="bidirectional")
    yield layer("LSTM", "input_forget", input_forget=1)
    yield layer("RNN", "activations", activations=["Relu", "Softsign"], direction="bidirectional")
    yield layer("GRU", "activations", activations=["HardSigmoid", "Softplus"], **factors([0.3], [0.4]))
    names = ["Sigmoid", "LeakyRelu", "ScaledTanh", "HardSigmoid", "Elu", "Affine"]
    settings = factors([0.1, 0.9, 0.25, 0.7, 0.5], [1.2, 0.45, 0.1])
    yield layer("LSTM", "activations", activations=names, direction="bidirectional", **settings)


def factors(alphas: list[float], betas: list[float]) -> dict[str, Any]:
    return {"activation_alpha": alphas, "activation_beta": betas}


def quantised_lstm(variant: str, direction: str, signed: bool, per_column: bool, length: int = STEPS) -> Case:
    """One sequence, since ONNX Runtime quantises the states of a batch in a group for each thread."""
    sides = 2 if direction == "bidirectional" else 1
    width = 4 * HIDDEN
    codes = i8s if signed else u8s
    state = floats(sides, 1, HIDDEN)
    shape = (sides, width) if per_column else (sides,)
    # ONNX Runtime takes one zero point for all columns, and only 0 if it is signed.
    zero = np.zeros(shape, np.int8) if signed else np.full(shape, 120, np.uint8)
    x = floats(STEPS, 1, FEATURES)
    weights = [codes(sides, FEATURES, width), codes(sides, HIDDEN, width), floats(sides, 2 * width)]
    lengths = i32([length])
    inputs = [x, *weights, lengths, state, state, None, scales(*shape), zero, scales(*shape), zero]
    attributes = {"hidden_size": HIDDEN, "direction": direction}
    return Case("DynamicQuantizeLSTM", variant, inputs, attributes, [True] * 3, weights=[1, 2, 8, 9, 10, 11])


def cases() -> Cases:
    yield from standard_layers()
    yield quantised_lstm("unsigned", "forward", signed=False, per_column=False)
    yield quantised_lstm("bidirectional", "bidirectional", signed=True, per_column=False)
    yield quantised_lstm("per_column", "bidirectional", signed=True, per_column=True)
    yield quantised_lstm("reverse", "reverse", signed=False, per_column=True)
    yield quantised_lstm("short", "bidirectional", signed=False, per_column=False, length=1)
