"""Groups of nodes that algebra would simplify, on values for which floating point breaks the algebra.

IEEE fixes each sum, product and quotient to the bit, so those nodes claim no error of their own.
The last node of a group does, because a runtime may contract it with a later one.
"""

import numpy as np

from random_graphs.graph import Graph, require
from random_graphs.values import F16, F32, F64, Error, Value, random_array


def wide_float(g: Graph) -> Value:
    """A tensor of f32 or f64. A runtime may keep the intermediate results of f16 in more precision."""
    x = g.pick("f")
    if x.dtype == F16 or g.chance(0.6):
        dtype = F64 if g.float == F64 else F32
        x = g.given(random_array(g.random, dtype, x.shape, extreme=True), dtype)
    return x


def spread(g: Graph, value: float, like: Value) -> Value:
    """The value as a scalar, which a kernel may get as a parameter, or as a whole row."""
    return g.given(np.full(g.choose([[], like.shape[-1:]]), value), like.dtype)


def repeated_operand(g: Graph) -> None:
    """Such as x - x, x / x and x + (-x), which are NaN for infinity."""
    x = wide_float(g)
    other = g.add(g.choose(["Neg", "Abs", "Identity"]), [x]) if g.chance(0.6) else x
    op = g.choose(["Add", "Sub", "Sub", "Mul", "Div", "Div", "Equal", "Less", "GreaterOrEqual"])
    g.add(op, [x, other][:: g.choose([1, -1])], Error.RELATIVE)


def there_and_back(g: Graph) -> None:
    """Such as (x + m) - m, which rounds, and (x * a) / a, which may overflow."""
    x = wide_float(g)
    there, back = g.choose([("Add", "Sub"), ("Sub", "Add"), ("Mul", "Div"), ("Div", "Mul")])
    amount = spread(g, g.choose([0, 1.5 * 2**23, 1.5 * 2**52, 1e30, np.inf]), x)
    g.add(back, [g.add(there, [x, amount]), amount], Error.RELATIVE)


def two_scales(g: Graph) -> None:
    """(x * large) * small overflows, though the product of the factors is 1."""
    x = wide_float(g)
    large = 1e30 if x.dtype == F32 else 1e300
    g.add("Mul", [g.add("Mul", [x, spread(g, large, x)]), spread(g, 1 / large, x)], Error.RELATIVE)


def compensated_sum(g: Graph) -> None:
    """The rounding error of a sum, magnified so that it shows."""
    x = wide_float(g)
    y = g.fresh(x.dtype, x.shape)
    added = g.add("Sub", [g.add("Add", [x, y]), x])
    lost = g.add("Sub", [y, added])
    g.add("Mul", [lost, spread(g, 1 / float(np.finfo(x.dtype).eps), x)], Error.RELATIVE)


def function_and_inverse(g: Graph) -> None:
    """These differ from x outside the domain, and where the inner function overflows."""
    x = wide_float(g)
    inner, outer = g.choose([("Exp", "Log"), ("Log", "Exp"), ("Reciprocal", "Reciprocal"), ("Sqrt", "Mul")])
    between = g.add(inner, [x], Error.RELATIVE)
    g.add(outer, [between, between] if outer == "Mul" else [between], Error.ABSOLUTE)


def cast_down_and_up(g: Graph) -> None:
    x = wide_float(g)
    narrow = g.cast(x, g.choose([F16, F32]) if x.dtype == F64 else F16)
    g.add("Sub", [g.cast(narrow, x.dtype), x], Error.RELATIVE)


def zero_from_a_mask(g: Graph) -> None:
    """A product with 0 or 1 is not a selection, since zero times infinity is NaN."""
    x = wide_float(g)
    mask = g.cast(g.add("Less", [x, spread(g, 1, x)]), x.dtype)
    g.add("Mul", [x, mask], Error.RELATIVE)


def subnormal_guard(g: Graph) -> None:
    """A subnormal number keeps a zero from a logarithm or a divisor. GPUs tend to flush it."""
    require(g.float == F32)
    shape = g.pick("f").shape
    x = g.given(np.maximum(g.random.normal(0, 1, shape), 0), F32)
    guarded = g.add(g.choose(["Add", "Max"]), [x, spread(g, g.choose([1e-45, 1e-40]), x)])
    match g.choose(["Log", "Div", "Sqrt"]):
        case "Log":
            g.add("Log", [guarded], Error.ABSOLUTE)
        case "Div":
            g.add("Div", [x, guarded], Error.RELATIVE)
        case _:
            g.add("Div", [x, g.add("Sqrt", [guarded], Error.RELATIVE)], Error.RELATIVE)


GENERATORS = [repeated_operand, there_and_back] * 2
GENERATORS += [two_scales, compensated_sum, function_and_inverse, cast_down_and_up, zero_from_a_mask]
GENERATORS += [subnormal_guard]
