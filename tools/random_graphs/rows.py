"""Nodes that combine the elements along axes: reductions, norms and matmuls."""

from random_graphs.graph import Graph, require
from random_graphs.values import F32, I8, I32, U8, Error, random_array

RANKED = range(1, 9)


def reduce(g: Graph) -> None:
    kind = g.choose(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"])
    x = g.pick("fiu" if kind in ("Sum", "Max", "Min", "L1", "SumSquare") else "f", RANKED, tame=True)
    axes = g.axes(x.rank) if g.chance(0.85) else None
    require(kind != "Prod" or x.array.size < 100)
    # ONNX does not say what the mean of nothing is.
    require(kind != "Mean" or x.array.size > 0)
    g.add_with_list(f"Reduce{kind}", x, "axes", axes, 13 if kind == "Sum" else 18, keepdims=g.maybe(0))


def integer_mean(g: Graph) -> None:
    """The sum of these is past the limits of their type."""
    shape = g.pick(ranks=RANKED).shape
    require(all(shape))
    x = g.given(random_array(g.random, I32, shape, extreme=True), I32)
    g.add_with_list("ReduceMean", x, "axes", g.axes(x.rank), 18, keepdims=g.maybe(0))


def arg_reduce(g: Graph) -> None:
    x = g.pick("fiu", RANKED, tame=True)
    axis = g.axis(x.rank)
    last = g.maybe(1, since=12)
    require(x.shape[axis] > 0)
    g.add(g.choose(["ArgMax", "ArgMin"]), [x], axis=axis, keepdims=g.maybe(0), select_last_index=last)


def cumulative_sum(g: Graph) -> None:
    x = g.pick("fi", RANKED, tame=True)
    g.add("CumSum", [x, g.given(g.axis(x.rank))], Error.SUM, exclusive=g.maybe(1), reverse=g.maybe(1))


def top_k(g: Graph) -> None:
    x = g.pick("fi", RANKED, tame=True)
    axis = g.axis(x.rank)
    k = g.between(1, x.shape[axis])
    if g.opset < 10:
        g.add_many("TopK", [x], 2, Error.NONE, axis=axis, k=k)
    else:
        g.add_many("TopK", [x, g.given([k])], 2, Error.NONE, axis=axis, largest=g.maybe(0, since=11))


def softmax(g: Graph) -> None:
    x = g.pick("f", range(2, 9), tame=True)
    g.add(
        g.choose(["Softmax", "Softmax", "LogSoftmax", "Hardmax"]),
        [x],
        Error.SUM,
        axis=g.maybe(g.axis(x.rank)),
    )


def layer_norm(g: Graph) -> None:
    x = g.pick("f", RANKED, tame=True)
    axis = g.axis(x.rank)
    scale = g.operand(x.dtype, x.shape[axis:])
    bias = g.maybe(g.operand(x.dtype, x.shape[axis:]))
    op, bias = ("RMSNormalization", None) if g.chance(0.3) else ("LayerNormalization", bias)
    # A row of equal values divides rounding by the root of epsilon.
    g.add(op, [x, scale, bias], Error.SUM, axis=axis, epsilon=g.choose([1e-2, 0.5]))


def channel_norm(g: Graph) -> None:
    x = g.pick("f", range(3, 6), tame=True)
    scale, bias, mean = (g.operand(x.dtype, x.shape[1:2]) for _ in range(3))
    match g.between(0, 3):
        case 0:
            variance = g.given(g.random.uniform(0.1, 2, x.shape[1]), x.dtype)
            g.add("BatchNormalization", [x, scale, bias, mean, variance], Error.SUM, epsilon=g.maybe(0.1))
        case 1:
            g.add("InstanceNormalization", [x, scale, bias], Error.SUM, epsilon=0.1)
        case 2:
            g.add("LRN", [x], Error.SUM, size=g.choose([1, 3, 5]), alpha=g.maybe(0.5), beta=g.maybe(0.5))
        case _:
            g.add("LpNormalization", [x], Error.SUM, axis=g.axis(x.rank), p=g.maybe(1))


def matmul(g: Graph) -> None:
    x = g.pick("fi", range(1, 7), tame=True)
    batch = [g.choose([1, size if size != 1 else 2]) for size in x.shape[:-2]][g.between(0, 3) :]
    if g.chance(0.7):
        shape = [*batch, x.shape[-1], g.size()] if g.chance(0.9) else x.shape[-1:]
        g.add("MatMul", [x, g.operand(x.dtype, shape)], Error.SUM)
    else:
        g.add("MatMul", [g.operand(x.dtype, [*batch, g.size(), x.shape[-2:][0]]), x], Error.SUM)


def gemm(g: Graph) -> None:
    x = g.pick("f", range(2, 3), tame=True)
    flip_a = g.maybe(1)
    flip_b = g.maybe(1)
    columns = g.size()
    rows, inner = x.shape[::-1] if flip_a else x.shape
    weights = g.operand(x.dtype, [columns, inner] if flip_b else [inner, columns])
    bias = g.operand(x.dtype, g.choose([[], [columns], [rows, 1], [rows, columns]]))
    inputs = [x, weights, g.maybe(bias) if g.opset >= 11 else bias]
    g.add("Gemm", inputs, Error.SUM, transA=flip_a, transB=flip_b, alpha=g.maybe(0.5), beta=g.maybe(-2.0))


def einsum(g: Graph) -> None:
    x = g.pick("f", range(1, 5), tame=True)
    require(x.array.size > 0)
    sizes = dict(zip("abcd", x.shape, strict=False))
    terms = ["".join(sizes)]
    operands = [x]
    sizes |= {"y": g.between(1, 5), "z": g.between(1, 5)}
    for _ in range(g.between(0, 2)):
        terms.append("".join(g.choose(list(sizes)) for _ in range(g.between(1, 3))))
        operands.append(g.operand(x.dtype, [sizes[letter] for letter in terms[-1]]))
    kept = "".join(letter for letter in g.random.permutation(sorted(set("".join(terms)))) if g.chance(0.6))
    g.add("Einsum", operands, Error.SUM, equation=",".join(terms) + (f"->{kept}" if g.chance(0.8) else ""))


def quantise(g: Graph) -> None:
    x = g.pick("f", RANKED, tame=True)
    dtype = g.choose([I8, U8])
    axis = g.maybe(g.axis(x.rank), since=13)
    shape = [] if axis is None else [x.shape[axis]]
    # Dividing by a power of two is exact, so ties are ties in every runtime.
    scale = g.given(2.0 ** g.random.integers(-6, 1, shape), x.dtype)
    zero = g.fresh(dtype, shape)
    rounded = g.add("QuantizeLinear", [x, scale, zero], axis=axis)
    g.add("DequantizeLinear", [rounded, scale, g.maybe(zero)], Error.RELATIVE, axis=axis)


def integer_matmul(g: Graph) -> None:
    rows = g.size()
    inner = g.choose([1, 3, 4, 17, 64])
    columns = g.size()
    a = g.given(g.random.integers(0, 256, [rows, inner]), U8)
    # On processors that lack VNNI, ONNX Runtime's matmuls saturate if signed weights have more than 7 bits.
    dtype, low, high = g.choose([(U8, 0, 256), (I8, -64, 64)])
    b = g.given(g.random.integers(low, high, [inner, columns]), dtype)
    zeros = [g.maybe(g.fresh(U8, [])), g.maybe(g.fresh(b.dtype, g.choose([[], [columns]])))]
    g.add("MatMulInteger", [a, b, *zeros])


def recurrent(g: Graph) -> None:
    op, gates = g.choose([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    x = g.pick("f", range(3, 4), tame=True)
    hidden = g.between(1, 5)
    steps, batch, width = x.shape
    require(x.dtype == F32 and x.array.size > 0 and steps < 10)
    direction, ways = g.choose([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    shapes = [[gates * hidden, width], [gates * hidden, hidden], [2 * gates * hidden], [batch, hidden]]
    w, r, bias, start = (g.given(g.random.normal(0, 0.3, [ways, *shape]), F32) for shape in shapes)
    lengths = g.given(g.each_between(1, steps, batch), I32)
    inputs = [x, w, r, g.maybe(bias), g.maybe(lengths), g.maybe(start)]
    reset = g.maybe(1) if op == "GRU" else None
    g.add_many(op, inputs, 2, Error.SUM, hidden_size=hidden, direction=direction, linear_before_reset=reset)


GENERATORS = [reduce, matmul] * 3 + [softmax, layer_norm, channel_norm] * 2
GENERATORS += [
    integer_mean,
    arg_reduce,
    cumulative_sum,
    top_k,
    gemm,
    einsum,
    quantise,
    integer_matmul,
    recurrent,
]
