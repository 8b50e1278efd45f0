"""Nodes that move elements about. Many become views, which the next kernel must read through."""

import math

import numpy as np

from random_graphs.graph import Graph, require
from random_graphs.values import BOOL, I32, I64, Error, Value

RANKED = range(1, 9)


def resized(x: Value, axis: int, size: int) -> list[int]:
    shape = x.shape
    shape[axis] = size
    return shape


def indices(g: Graph, size: int, shape: list[int]) -> Value:
    require(size > 0)
    return g.given(g.random.integers(-size if g.opset >= 11 else 0, size, shape), g.choose([I32, I64]))


def transpose(g: Graph) -> None:
    x = g.pick(ranks=range(2, 9))
    g.add("Transpose", [x], perm=g.random.permutation(x.rank).tolist() if g.chance(0.9) else None)


def reshape(g: Graph) -> None:
    x = g.pick()
    shape = []
    rest = x.array.size
    require(rest > 0)
    for _ in range(g.between(0, 5)):
        shape.append(g.choose([size for size in range(1, 34) if rest % size == 0]))
        rest //= shape[-1]
    shape.insert(g.between(0, len(shape)), g.choose([rest, -1]))
    g.add("Reshape", [x, g.given([0, *shape[1:]] if shape[:1] == x.shape[:1] else shape)])


def reshape_by_computed_shape(g: Graph) -> None:
    x = g.pick(ranks=range(2, 9))
    order = g.given(g.random.permutation(x.rank))
    require(x.array.size > 0)
    g.add("Reshape", [x, g.add("Gather", [g.add("Shape", [x]), order])])


def flatten(g: Graph) -> None:
    x = g.pick(ranks=RANKED)
    g.add("Flatten", [x], axis=g.choose([None, x.rank, g.axis(x.rank)]))


def squeeze(g: Graph) -> None:
    x = g.pick()
    ones = [g.spell(axis, x.rank) for axis, size in enumerate(x.shape) if size == 1 and g.chance(0.7)]
    g.add_with_list("Squeeze", x, "axes", ones or None, 13)


def unsqueeze(g: Graph) -> None:
    x = g.pick(ranks=range(7))
    count = g.between(1, 2)
    axes = [g.spell(int(axis), x.rank + count) for axis in g.random.permutation(x.rank + count)[:count]]
    g.add_with_list("Unsqueeze", x, "axes", axes, 13)


def expand(g: Graph) -> None:
    x = g.pick(ranks=range(8))
    shape = [g.between(1, 4) if size == 1 else g.choose([1, size]) for size in [1, *x.shape]]
    g.add("Expand", [x, g.given(shape[g.between(0, x.rank) :])])


def tile(g: Graph) -> None:
    x = g.pick(ranks=range(1, 6))
    g.add("Tile", [x, g.given([g.choose([1, 1, 2, 3]) for _ in x.shape])])


def slicing(g: Graph) -> None:
    x = g.pick(ranks=RANKED)
    axes = g.axes(x.rank)[:3]
    steps = [g.choose([1, 1, 2, 3, -1, -2]) if g.opset >= 10 else 1 for _ in axes]
    bounds = []
    for axis, step in zip(axes, steps, strict=True):
        size = x.shape[axis]
        low = g.choose([0, g.between(0, size // 2), -g.between(size // 2, size + 2)])
        high = g.choose([2**62, g.between(size // 2, size + 2), -1])
        bounds.append((low, high) if step > 0 else (high, g.choose([low, -(2**63)])))
    starts, ends = map(list, zip(*bounds, strict=True))
    if g.opset < 10:
        g.add("Slice", [x], starts=starts, ends=ends, axes=axes)
    else:
        g.add("Slice", [x, *map(g.given, (starts, ends, axes, steps))])


def concat(g: Graph) -> None:
    x = g.pick(ranks=RANKED)
    axis = g.axis(x.rank)
    sizes = [g.choose([x.shape[axis], 0, 1, 3]) for _ in range(g.choose([0, 1, 1, 2, 3, 9, 33]))]
    parts = [g.operand(x.dtype, resized(x, axis, size), tame=False) for size in sizes]
    parts.insert(g.between(0, len(parts)), x)
    g.add("Concat", parts, axis=axis)


def split(g: Graph) -> None:
    x = g.pick(ranks=RANKED)
    count = g.choose([1, 2, 2, 3, 11])
    axis = g.axis(x.rank)
    sizes = np.diff([0, *sorted(g.each_between(0, x.shape[axis], count - 1)), x.shape[axis]]).tolist()
    if g.chance(0.3):
        g.add_many("Split", [x], count, Error.NONE, axis=axis, num_outputs=count if g.opset >= 18 else None)
    elif g.opset < 13:
        g.add_many("Split", [x], count, Error.NONE, axis=axis, split=sizes)
    else:
        g.add_many("Split", [x, g.given(sizes)], count, Error.NONE, axis=axis)


def pad(g: Graph) -> None:
    x = g.pick(ranks=range(1, 6))
    mode = g.choose(["constant", "reflect", "edge", "wrap" if g.opset >= 19 else "constant"])
    require(x.array.size > 0)
    least = -1 if mode == "constant" else 0
    pads = [
        g.choose([0, g.between(least * (size > 2), min(3, size - (mode == "reflect")))])
        for size in x.shape * 2
    ]
    if g.opset < 11:
        g.add("Pad", [x], mode=mode, pads=pads, value=g.maybe(1.5))
    else:
        g.add("Pad", [x, g.given(pads), g.maybe(g.fresh(x.dtype, []))], mode=mode)


def gather(g: Graph) -> None:
    x = g.pick(ranks=range(1, 7))
    axis = g.axis(x.rank)
    g.add("Gather", [x, indices(g, x.shape[axis], g.each_between(1, 4, g.between(0, 2)))], axis=axis)


def gather_elements(g: Graph) -> None:
    x = g.pick(ranks=RANKED)
    axis = g.axis(x.rank)
    shape = [g.between(1, size) for size in x.shape]
    shape[axis] = g.between(1, 5)
    g.add("GatherElements", [x, indices(g, x.shape[axis], shape)], axis=axis)


def gather_nd(g: Graph) -> None:
    x = g.pick(ranks=RANKED)
    require(x.array.size > 0)
    batch = g.between(0, x.rank - 1) if g.opset >= 12 else 0
    sizes = np.array(x.shape[batch : g.between(batch + 1, x.rank)])
    picks = g.random.integers(-sizes, sizes, [*x.shape[:batch], g.between(1, 4), len(sizes)])
    g.add("GatherND", [x, g.given(picks)], batch_dims=batch or None)


def scatter_reduction(g: Graph) -> str | None:
    return g.maybe(g.choose(["add", "mul"] + ["max", "min"] * (g.opset >= 18)), since=16)


def scatter_elements(g: Graph) -> None:
    x = g.pick("fiu", RANKED, tame=True)
    reduction = scatter_reduction(g)
    axis = g.axis(x.rank)
    shape = [g.between(1, size) for size in x.shape]
    # Without a reduction, ONNX leaves open which of two updates to one place wins.
    distinct = g.given(g.random.random(shape).argsort(axis))
    inputs = [x, indices(g, x.shape[axis], shape) if reduction else distinct, g.operand(x.dtype, shape)]
    g.add(
        "ScatterElements" if g.opset >= 11 else "Scatter", inputs, Error.SUM, axis=axis, reduction=reduction
    )


def scatter_nd(g: Graph) -> None:
    x = g.pick("fiu", RANKED, tame=True)
    reduction = scatter_reduction(g)
    depth = g.between(1, x.rank)
    places = math.prod(x.shape[:depth])
    flat = g.random.choice(places, g.between(1, min(places, 6)), replace=reduction is not None)
    picks = g.given(np.stack(np.unravel_index(flat, x.shape[:depth]), -1))
    updates = g.operand(x.dtype, [len(flat), *x.shape[depth:]])
    g.add("ScatterND", [x, picks, updates], Error.SUM, reduction=reduction)


def triangle(g: Graph) -> None:
    g.add("Trilu", [g.pick(ranks=range(2, 9)), g.maybe(g.given(g.between(-4, 4)))], upper=g.maybe(0))


def blocks(g: Graph) -> None:
    block = g.between(2, 3)
    channels, height, width = g.each_between(1, 3, 3)
    x = g.operand(g.float, [g.between(1, 2), channels, height * block, width * block])
    deep = g.add("SpaceToDepth", [x], blocksize=block)
    g.add("DepthToSpace", [deep], blocksize=block, mode=g.maybe("CRD", since=11))


def one_hot(g: Graph) -> None:
    depth = g.between(1, 7)
    shape = g.each_between(1, 4, g.between(1, 3))
    inputs = [indices(g, depth + 1, shape), g.given(depth), g.fresh(g.dtype("fi"), [2])]
    g.add("OneHot", inputs, axis=g.maybe(g.axis(len(shape) + 1)))


def data_dependent(g: Graph) -> None:
    x = g.pick(ranks=RANKED, tame=True)
    axis = g.maybe(g.axis(x.rank))
    match g.choose(["NonZero", "Compress", "Unique"]):
        case "NonZero":
            g.add("NonZero", [x])
        case "Compress":
            length = x.array.size if axis is None else x.shape[axis]
            g.add("Compress", [x, g.operand(BOOL, [g.between(length // 2, length)])], axis=axis)
        case _:
            require(0 < x.array.size < 500)
            g.add_many("Unique", [x], g.between(1, 4), Error.NONE, axis=axis, sorted=g.maybe(0))


GENERATORS = [transpose, slicing] * 3 + [reshape, expand, concat] * 2
GENERATORS += [
    reshape_by_computed_shape,
    flatten,
    squeeze,
    unsqueeze,
    tile,
    split,
    pad,
    gather,
    gather_elements,
]
GENERATORS += [gather_nd, scatter_elements, scatter_nd, triangle, blocks, one_hot, data_dependent]
