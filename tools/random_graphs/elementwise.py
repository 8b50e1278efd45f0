"""Nodes that work element by element. They are drawn most often, since they are what gets fused."""

import numpy as np

from random_graphs.graph import Graph, require
from random_graphs.values import BOOL, F32, F64, Error

FUNCTIONS = """Acos Acosh Asin Asinh Atan Atanh Cosh Erf Exp Log Reciprocal Sigmoid Sinh Softplus Softsign
    Sqrt Tanh""".split()  # noqa: SIM905


def function(g: Graph) -> None:
    g.add(g.choose(FUNCTIONS), [g.pick("f")], Error.ABSOLUTE)


def periodic(g: Graph) -> None:
    g.add(g.choose(["Sin", "Cos", "Tan"]), [g.pick("f", tame=True)], Error.ABSOLUTE)


def exact(g: Graph) -> None:
    op = g.choose(["Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Relu", "IsNaN", "IsInf", "Identity"])
    g.add(op, [g.pick("fiu", tame=op in ("Sign", "Relu"))])


def activation(g: Graph) -> None:
    alpha = g.maybe(g.choose([0.1, 0.75, 2.0]))
    options: dict[str, dict[str, object]] = {
        "Celu": {"alpha": alpha},
        "Elu": {"alpha": alpha},
        "Gelu": {"approximate": g.maybe("tanh")},
        "HardSigmoid": {"alpha": alpha, "beta": g.maybe(0.25)},
        "HardSwish": {},
        "LeakyRelu": {"alpha": alpha},
        "Mish": {},
        "Selu": {"alpha": alpha, "gamma": g.maybe(1.5)},
        "Shrink": {"lambd": alpha, "bias": g.maybe(0.25)},
        "ThresholdedRelu": {"alpha": alpha},
    }
    op = g.choose(list(options))
    x = g.pick("f")
    require(np.isfinite(x.array).all())
    g.add(op, [x], Error.ABSOLUTE, **options[op])


def arithmetic(g: Graph) -> None:
    x = g.pick("fiu")
    operands = [x, g.broadcasting(x)]
    g.add(g.choose(["Add", "Sub", "Mul"]), operands[:: g.choose([1, -1])], Error.RELATIVE)


def division(g: Graph) -> None:
    x = g.pick("fiu")
    y = g.broadcasting(x)
    if x.dtype.kind != "f":
        # The processor traps on both of these.
        require(y.array.all() and (x.dtype.kind == "u" or (x.array != np.iinfo(x.dtype).min).all()))
    if g.chance(0.6):
        g.add("Div", [x, y], Error.RELATIVE)
    else:
        require(x.is_tame and y.is_tame)
        g.add("Mod", [x, y], Error.ABSOLUTE, fmod=1 if x.dtype.kind == "f" else g.maybe(1))


def power(g: Graph) -> None:
    x = g.pick("fi")
    if x.dtype.kind == "i":
        require(x.is_tame)
        g.add("Pow", [x, g.given(g.between(0, 3), x.dtype)])
    elif g.chance(0.5):
        g.add("Pow", [x, g.given(g.choose([0, 1, 2, 3, -1, -2, 0.5]), x.dtype)], Error.ABSOLUTE)
    else:
        g.add("Pow", [x, g.broadcasting(x, g.choose([x.dtype, g.dtype("fi")]), tame=True)], Error.ABSOLUTE)


def variadic(g: Graph) -> None:
    op = g.choose(["Min", "Max", "Sum", "Mean"])
    x = g.pick("fiu", tame=True)
    # The longer lists have more inputs than a shader has bindings.
    others = [g.broadcasting(x, tame=True) for _ in range(g.choose([0, 1, 1, 2, 3, 11, 34]))]
    require(op in ("Min", "Max") or x.dtype.itemsize > 2 or len(others) < 3)
    g.add(op, [x, *others], Error.NONE if op in ("Min", "Max") else Error.SUM)


def comparison(g: Graph) -> None:
    x = g.pick("fiu")
    g.add(g.choose(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"]), [x, g.broadcasting(x)])


def logic(g: Graph) -> None:
    op = g.choose(["And", "Or", "Xor", "Not"])
    x = g.pick("biu")
    prefix = "" if x.dtype == BOOL else "Bitwise"
    g.add(prefix + op, [x] if op == "Not" else [x, g.broadcasting(x)])


def shift(g: Graph) -> None:
    x = g.pick("u")
    amounts = g.given(g.random.integers(0, 8 * x.dtype.itemsize, x.shape[-1:]), x.dtype)
    g.add("BitShift", [x, amounts], direction=g.choose(["LEFT", "RIGHT"]))


def where(g: Graph) -> None:
    x = g.pick()
    g.add("Where", [g.broadcasting(x, BOOL), x, g.broadcasting(x)])


def clip(g: Graph) -> None:
    x = g.pick("fiu", tame=True)
    low = g.maybe(g.between(0, 2))
    high = g.maybe(g.between(1, 5))
    if g.opset < 11:
        g.add("Clip", [x], min=None if low is None else float(low), max=None if high is None else float(high))
    else:
        g.add("Clip", [x, *(None if bound is None else g.given(bound, x.dtype) for bound in (low, high))])


def prelu(g: Graph) -> None:
    x = g.pick("f", tame=True)
    slope = [g.choose([1, size]) for size in x.shape][g.between(0, x.rank) :]
    g.add("PRelu", [x, g.operand(x.dtype, slope)], Error.RELATIVE)


def cast(g: Graph) -> None:
    x = g.pick()
    to = g.choose([F32, g.dtype("fiub"), g.dtype("iub")])
    if x.dtype.kind == "f" and to.kind in "iu":
        # A float that is out of the integer's range has no defined result.
        wide = x.array.astype(F64)
        require(np.all((wide >= np.iinfo(to).min) & (wide < np.iinfo(to).max)))
    g.cast(x, to)


GENERATORS = [function, arithmetic] * 4 + [exact, activation, cast, where, comparison, division] * 2
GENERATORS += [periodic, power, variadic, logic, shift, clip, prelu]
