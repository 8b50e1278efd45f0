"""Groups of nodes that a runtime likes to fuse, and near misses of them that it must leave alone."""

import math

import numpy as np

from random_graphs import elementwise, identities, images, rows
from random_graphs.graph import Graph, require
from random_graphs.values import F16, Error, Value


def number(g: Graph, like: Value, usual: float) -> Value:
    """Mostly the constant that the pattern has, and now and then another one, or one with more axes."""
    value = usual if g.chance(0.9) else usual * 1.5
    return g.constant(value if g.chance(0.9) else [[[value]]], like.dtype)


def either_way(g: Graph, op: str, a: Value, b: Value) -> Value:
    return g.add(op, [a, b][:: g.choose([1, -1])], Error.RELATIVE)


def spelled_norm(g: Graph) -> None:
    x = g.pick("f", range(1, 6), tame=True)
    require(x.array.size > 0)
    trailing = list(range(g.between(0, x.rank - 1), x.rank))

    def mean(of: Value) -> Value:
        return g.add_with_list("ReduceMean", of, "axes", trailing if g.chance(0.85) else g.axes(x.rank), 18)

    deviation = g.add("Sub", [x, mean(x)], Error.RELATIVE) if g.chance(0.7) else x
    op, other = g.choose([("Mul", deviation), ("Pow", g.constant(2, x.dtype))])
    variance = mean(g.add(op, [deviation, other], Error.RELATIVE))
    root = g.add("Sqrt", [either_way(g, "Add", variance, number(g, x, 0.01))], Error.RELATIVE)
    if g.chance(0.5):
        normal = g.add("Div", [deviation if g.chance(0.9) else x, root], Error.RELATIVE)
    else:
        normal = either_way(g, "Mul", deviation, g.add("Div", [number(g, x, 1), root], Error.RELATIVE))
    either_way(g, "Mul", normal, g.broadcasting(normal, tame=True))


def spelled_gelu(g: Graph) -> None:
    x = g.pick("f", tame=True)
    op, factor = g.choose([("Div", math.sqrt(2)), ("Mul", math.sqrt(0.5))])
    erf = g.add("Erf", [g.add(op, [x, number(g, x, factor)], Error.RELATIVE)], Error.ABSOLUTE)
    factors = [x, number(g, x, 0.5), either_way(g, "Add", erf, number(g, x, 1))]
    a, b, c = (factors[index] for index in g.random.permutation(3))
    either_way(g, "Mul", either_way(g, "Mul", a, b), c)


def spelled_attention(g: Graph) -> None:
    heads, queries, keys, depth = (g.choose([1, 2, 3, 5, 9, 33]) for _ in range(4))
    # Scaled down only after their product, such queries and keys would overflow.
    size = 1e20 if g.float != F16 and g.chance(0.2) else 1
    q = g.given(g.random.normal(0, size, [heads, queries, depth]), g.float)
    k = g.given(g.random.normal(0, size, [heads, depth, keys]), g.float)
    scale = g.constant(depth**-0.25 / size, g.float)
    scaled = [either_way(g, "Mul", x, scale) for x in (q, k)]
    scores = g.add("MatMul", scaled, Error.SUM)
    if g.chance(0.7):
        hidden = g.choose([-np.inf, float(np.finfo(g.float).min), -1e4])
        mask = np.where(g.random.random([g.choose([1, queries]), keys]) < 0.4, hidden, 0)
        scores = either_way(g, "Add", scores, g.given(mask, g.float))
    weights = g.add("Softmax", [scores], Error.SUM, axis=2)
    g.add("MatMul", [weights, g.fresh(g.float, [heads, keys, depth])], Error.SUM)


def epilogue(g: Graph) -> None:
    g.choose([rows.matmul, rows.gemm, rows.layer_norm, rows.softmax, rows.reduce, images.convolution])(g)
    for _ in range(g.between(1, 5)):
        g.choose(elementwise.GENERATORS + identities.GENERATORS)(g)


GENERATORS = [spelled_norm, spelled_gelu, spelled_attention] * 2 + [epilogue] * 5
