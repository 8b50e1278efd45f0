"""Gated activations and norms, and the streams of hyper-connections."""

from collections.abc import Sequence

import numpy as np

from contrib.case import Array, Case, Cases, floats, halves


def swiglu(gate: Array, linear: Array | None = None) -> Sequence[Array]:
    if linear is None:
        gate, linear = np.split(gate, 2, axis=-1)
    gate = np.minimum(gate, 0.5)
    return [gate / (1 + np.exp(-1.5 * gate)) * (linear.clip(-0.5, 0.5) + 1)]


def gates() -> Cases:
    x = floats(2, 3, 8)
    yield Case("GatedAdd", "plain", [x, x, floats(2, 3, 1)])
    yield Case("GatedRMSNorm", "heads", [x, floats(4), x])
    yield Case("GatedRMSNorm", "f16", [halves(2, 8), halves(8), halves(2, 8)], {"activation": "sigmoid"})
    yield Case("LinearAttentionGate", "decay", [halves(2, 3, 8), floats(8), floats(8)])
    yield Case("LinearAttentionGate", "both", [x, floats(8), floats(8), x], outputs=[True, True])
    yield Case("ScaledSiLU", "attribute", [x], {"alpha": 0.3})
    yield Case("ScaledSiLU", "input", [halves(2, 8), floats()])
    limited = {"limit": 0.5, "activation_alpha": 1.5, "activation_beta": 1.0}
    yield Case("SwiGLU", "apart", [x, x], limited, reference=swiglu)
    yield Case("SwiGLU", "halves", [x], limited, reference=swiglu)


def streams() -> Cases:
    grouped = floats(2, 3, 4, 5)
    flat = floats(2, 3, 20)
    four = {"num_branches": 4}
    yield Case("BranchwiseRMSNorm", "grouped", [grouped, floats(5)])
    yield Case("BranchwiseRMSNorm", "flat", [flat, floats(20)], four)
    yield Case("HyperConnectionPreMix", "grouped", [grouped, floats(2, 3, 4)], {"reduction_scale": 0.25})
    yield Case("HyperConnectionPreMix", "flat", [flat, flat], four)
    yield Case("HyperConnectionPostMix", "grouped", [grouped, floats(2, 3, 5), grouped])
    yield Case(
        "HyperConnectionPostMix", "mixed", [flat, floats(2, 3, 5), floats(2, 3, 4), floats(2, 3, 4, 4)], four
    )
    yield Case(
        "EngramGate", "plain", [grouped, grouped, floats(2, 3, 5), *[floats(4, 5)] * 3], outputs=[True, True]
    )


def cases() -> Cases:
    yield from gates()
    yield from streams()
