"""Nodes with spatial axes: convolution, pooling and resampling."""

from random_graphs.graph import Graph, require
from random_graphs.values import F32, Error, Value


def image(g: Graph) -> Value:
    x = g.pick("f", range(3, 6), tame=True)
    if g.chance(0.5) and all(x.shape[1:]):
        return x
    return g.fresh(
        g.float, [g.between(1, 2), g.between(1, 9), *g.each_between(1, 11, g.choose([1, 2, 2, 3]))]
    )


def window(g: Graph, x: Value, dilates: bool) -> tuple[list[int], dict[str, object]]:
    """The size of a window that fits the image, and its other attributes."""
    spatial = x.shape[2:]
    kernel = [g.between(1, min(size, 4)) for size in spatial]
    strides = g.each_between(1, 3, len(spatial))
    attributes: dict[str, object] = {"strides": g.maybe(strides)}
    # ONNX Runtime lets automatic padding go negative if a stride passes the window by more than one.
    if g.chance(0.3) and all(stride <= k + 1 for stride, k in zip(strides, kernel, strict=True)):
        return kernel, attributes | {"auto_pad": g.choose(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    dilations = [g.between(1, 2 if 2 * k - 1 <= size else 1) for k, size in zip(kernel, spatial, strict=True)]
    pads = [g.between(0, k - 1) for k in kernel * 2]
    return kernel, attributes | {"pads": g.maybe(pads), "dilations": g.maybe(dilations) if dilates else None}


def convolution(g: Graph) -> None:
    x = image(g)
    kernel, attributes = window(g, x, dilates=True)
    channels = x.shape[1]
    groups = g.choose([count for count in range(1, channels + 1) if channels % count == 0])
    per_group = g.choose([1, 2, 3, 5, 9])
    bias = g.maybe(g.operand(x.dtype, [groups * per_group]))
    if g.chance(0.7):
        weights = g.operand(x.dtype, [groups * per_group, channels // groups, *kernel])
        g.add("Conv", [x, weights, bias], Error.SUM, group=groups, **attributes)
    else:
        weights = g.operand(x.dtype, [channels, per_group, *kernel])
        extra = g.maybe(g.each_between(0, 1, len(kernel)))
        g.add(
            "ConvTranspose", [x, weights, bias], Error.SUM, group=groups, output_padding=extra, **attributes
        )


def pool(g: Graph) -> None:
    x = image(g)
    op, dilates_since, rounds_since = g.choose(
        [("MaxPool", 10, 10), ("AveragePool", 19, 10), ("LpPool", 18, 18)]
    )
    kernel, attributes = window(g, x, dilates=g.opset >= dilates_since)
    attributes |= {"kernel_shape": kernel}
    if "auto_pad" not in attributes:
        attributes |= {"ceil_mode": g.maybe(1, since=rounds_since)}
    if op == "MaxPool":
        g.add_many(op, [x], g.between(1, 2), Error.NONE, **attributes)
    elif op == "AveragePool":
        g.add(op, [x], Error.SUM, count_include_pad=g.maybe(1), **attributes)
    else:
        g.add(op, [x], Error.SUM, p=g.maybe(g.between(1, 3)), **attributes)


def global_pool(g: Graph) -> None:
    g.add(g.choose(["GlobalAveragePool", "GlobalMaxPool"]), [image(g)], Error.SUM)


def resize(g: Graph) -> None:
    x = image(g)
    mode = g.choose(["nearest", "nearest", "linear", "cubic"])
    require(x.array.size > 0)
    error = Error.NONE if mode == "nearest" else Error.SUM
    scales = [1, 1, *(g.choose([0.5, 0.75, 1, 1.5, 2, 3]) for _ in x.shape[2:])]
    if g.opset < 9:
        g.add("Upsample", [x], error, mode=mode, scales=list(map(float, scales)))
    elif g.opset < 11:
        g.add("Upsample" if g.opset == 9 else "Resize", [x, g.given(scales, F32)], error, mode=mode)
    else:
        unused = g.given([], F32) if g.opset < 13 else None
        sizes = g.given(x.shape[:2] + g.each_between(1, 14, x.rank - 2))
        coordinates = g.choose(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
        # If a scaled size is no whole number, the suite's cases of opset 19 align corners before rounding it.
        # Later releases of ONNX, and ONNX Runtime, do so after.
        is_whole = all(size * scale % 1 == 0 for size, scale in zip(x.shape, scales, strict=True))
        by_scales = g.chance(0.5) and (is_whole or g.opset < 19 or coordinates != "align_corners")
        g.add(
            "Resize",
            [x, unused, g.given(scales, F32)] if by_scales else [x, unused, unused, sizes],
            error,
            mode=mode,
            coordinate_transformation_mode=coordinates,
            nearest_mode=g.maybe(g.choose(["floor", "ceil", "round_prefer_ceil"])),
            exclude_outside=g.maybe(1) if mode == "cubic" else None,
        )


def grid_sample(g: Graph) -> None:
    x = image(g)
    grid = g.given(
        g.random.uniform(-1.3, 1.3, [x.shape[0], *g.each_between(1, 5, x.rank - 2), x.rank - 2]), F32
    )
    prefix = "bi" if g.opset < 20 else ""
    g.add(
        "GridSample",
        [x, grid],
        Error.SUM,
        mode=g.choose(["nearest", f"{prefix}linear", f"{prefix}cubic"]),
        padding_mode=g.choose(["zeros", "border", "reflection"]),
        align_corners=g.maybe(1),
    )


GENERATORS = [convolution] * 3 + [pool, resize] * 2 + [global_pool, grid_sample]
