"""Microsoft's operators on any tensors. Several are early forms of standard ones."""

import numpy as np

from contrib.case import Array, Case, Cases, floats, i32, integers


def well_conditioned(random: np.random.Generator) -> Array:
    """The large element of each row is off the diagonal, so elimination must exchange rows."""
    return (random.uniform(-1, 1, (2, 3, 6, 6)) + 6 * np.roll(np.eye(6), 2, axis=0)).astype(np.float32)


def cases() -> Cases:
    yield Case("Inverse", "batch", [well_conditioned])
    yield Case("Inverse", "f16", [np.array([[0, 2], [4, 1]], np.float16)])
    yield Case("Trilu", "upper", [floats(2, 3, 4)])
    yield Case("Trilu", "lower", [floats(3, 4), np.array(-1)], {"upper": 0})
    for metric in ("sqeuclidean", "euclidean"):
        yield Case("CDist", metric, [floats(4, 3), floats(5, 3)], {"metric": metric})
    yield Case(
        "TransposeMatMul", "plain", [floats(2, 4, 3), floats(5, 4)], {"transA": 1, "transB": 1, "alpha": 0.5}
    )
    vector = [floats(4, 3), floats(4)]
    yield Case("FusedMatMul", "transposed_by_vector", vector, {"transA": 1}, reference=lambda a, b: [a.T @ b])
    yield Case(
        "MatMulInteger16", "plain", [integers(-999, 999, np.int16, 3, 4), integers(-999, 999, np.int16, 4, 2)]
    )
    yield Case("GatherND", "plain", [floats(3, 4, 2), integers(0, 3, np.int32, 5, 2)])
    yield Case("ExpandDims", "from_the_end", [floats(2, 3), i32(-2)], weights=[1])
    yield Case("Pad", "value", [floats(2, 3), np.array([[1, 0, 2, -1]]), floats(1)], weights=[1])
    yield Case(
        "Pad", "reflect", [floats(2, 3), np.array([1, 0, 0, 2])], {"mode": "reflect"}, weights=[1], opset=10
    )
    yield Case("Range", "no_step", [i32([2]), i32([7])])
    yield Case("UnfoldTensor", "overlapping", [floats(2, 9, 3)], {"dim": 1, "size": 4, "step": 2})
    yield Case("Unique", "plain", [integers(0, 5, np.float32, 12)], outputs=[True] * 3)
