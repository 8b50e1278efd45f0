"""Quantisation, and matmuls of quantised operands."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from contrib.case import Array, Case, Cases, Input, floats, halves, i8s, integers, scales, stored, u8s

standard = partial(Case, domain="")


def conversions() -> Cases:
    x = floats(2, 3, 5, low=-2, high=2)
    yield Case("QuantizeLinear", "per_tensor", [x, scales(), u8s()])
    yield Case("QuantizeLinear", "per_axis", [x, scales(5), i8s(5)], {"axis": -1})
    yield Case("QuantizeLinear", "u16", [x, scales(), integers(0, 300, np.uint16)])
    yield Case("QuantizeLinear", "f16_opset_23", [halves(200), scales(dtype=np.float16), i8s()], opset=23)
    yield Case("DequantizeLinear", "per_tensor", [u8s(2, 3), scales(), u8s()])
    yield Case("DequantizeLinear", "per_axis", [i8s(2, 3), scales(2), i8s(2)], {"axis": 0})
    ties = (np.arange(-20, 20, dtype=np.float32) + 0.5) * 3
    yield standard("QuantizeLinear", "ties", [ties, np.array(3, np.float32), np.array(7, np.int8)], opset=10)
    yield standard("QuantizeLinear", "no_zero_point", [x, scales(3)], opset=13)
    ragged = {"axis": 2, "block_size": 2}
    yield standard("QuantizeLinear", "ragged_blocks", [x, scales(2, 3, 3), i8s(2, 3, 3)], ragged)
    yield standard("DequantizeLinear", "ragged_blocks", [u8s(2, 3, 5), scales(2, 3, 3), u8s(2, 3, 3)], ragged)
    bias = integers(-(2**30), 2**30, np.int32, 4)
    yield standard("DequantizeLinear", "bias", [bias, scales(4)], {"axis": 0}, opset=13)
    yield standard("DequantizeLinear", "f16", [i8s(2, 3), scales(dtype=np.float16), i8s()], opset=19)
    for variant, values in (("mixed", x), ("zeros", np.zeros(3, np.float32))):
        yield standard("DynamicQuantizeLinear", variant, [values], outputs=[True] * 3)


def integer_matmuls() -> Cases:
    yield standard("MatMulInteger", "per_column", [u8s(2, 3, 9), i8s(9, 5), u8s(), i8s(5)])
    # These sums are past 2^24, where an f32 can no longer count.
    large = partial(integers, 200, 256, np.uint8)
    yield standard("MatMulInteger", "large_sums", [large(2, 999), large(999, 3)])
    yield standard("MatMulInteger", "vector", [u8s(9), u8s(9, 5), u8s(1), u8s(1)])
    y = [floats(low=0.02, high=0.03), u8s()]
    a = [u8s(2, 3, 9), scales(), u8s()]
    b = [i8s(9, 5), scales(5), i8s(5)]
    yield standard("QLinearMatMul", "per_column", [*a, *b, *y])
    window = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    x = u8s(2, 4, 6, 7)
    filters = u8s(6, 2, 3, 2)
    yield standard("ConvInteger", "grouped", [x, filters, u8s(), u8s()], window)
    yield standard("ConvInteger", "same", [u8s(1, 3, 9), u8s(2, 3, 4), u8s()], {"auto_pad": "SAME_LOWER"})
    w: list[Input] = [i8s(6, 2, 3, 2), scales(6), np.zeros(6, np.int8)]
    bias = integers(-999, 999, np.int32, 6)
    yield standard("QLinearConv", "per_filter", [x, scales(), u8s(), *w, *y, bias], window)

    a_floats = floats(2, 3, 9)
    yield Case("DynamicQuantizeMatMul", "plain", [a_floats, i8s(9, 5), scales()], weights=[1])
    yield Case("DynamicQuantizeMatMul", "per_column", [a_floats, u8s(9, 5), scales(5), u8s(5), floats(5)])
    yield Case("MatMulIntegerToFloat", "plain", [u8s(3, 9), i8s(9, 5), scales(1), scales(1)])
    operands = [u8s(2, 3, 9), u8s(9, 5), scales(), scales(5), u8s(), u8s(5), floats(5)]
    yield Case("MatMulIntegerToFloat", "per_column", operands)
    yield Case("MatMulIntegerToFloat", "a_scale_per_column", [u8s(5, 9), u8s(9, 5), scales(5), scales()])


def static_layers() -> Cases:
    x: list[Input] = [u8s(2, 3, 5, 4), scales(), u8s()]
    y: list[Input] = [floats(low=0.01, high=0.02), integers(100, 150, np.uint8)]
    yield Case("QLinearAdd", "broadcast", [*x, u8s(3, 1, 1), scales(), u8s(), *y])
    yield Case("QLinearMul", "signed", [i8s(7), scales(), i8s(), i8s(7), scales(), i8s(), scales(), i8s()])
    yield Case("QLinearSigmoid", "plain", [*x, *y])
    yield Case("QLinearLeakyRelu", "plain", [*x, *y], {"alpha": 0.3})
    yield Case("QLinearGlobalAveragePool", "plain", [*x, *y])
    yield Case("QLinearAveragePool", "padded", [*x, *y], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]})
    yield Case("QLinearConcat", "plain", [*y, *x, u8s(2, 1, 5, 4), scales(), u8s()], {"axis": 1})
    chances: list[Input] = [np.array(1 / 256, np.float32), np.array(0, np.uint8)]
    for opset in (11, 13):
        attributes = {"axis": 2, "opset": opset}
        yield Case("QLinearSoftmax", f"opset_{opset}", [*x, *chances], attributes, weights=[1, 2, 3, 4])
    yield Case("QLinearSoftmax", "default_axis", [*x, *chances], {"opset": 11}, weights=[1, 2, 3, 4])
    yield Case("QLinearWhere", "broadcast", [integers(0, 2, np.bool_, 5, 1), *x, u8s(4), scales(), u8s(), *y])
    a: list[Input] = [u8s(3, 9), scales(), u8s()]
    bias = integers(-999, 999, np.int32, 5)
    yield Case("QGemm", "codes", [*a, i8s(5, 9), scales(5), i8s(5), bias, *y], {"transB": 1})
    yield Case("QGemm", "floats", [*a, i8s(3, 5), scales(), i8s()], {"transA": 1, "alpha": 0.5})


def ties() -> Cases:
    """Scales that are powers of two put many results halfway between two codes, and the zero point is odd."""
    x: list[Input] = [u8s(2, 3, 6, 6), np.array(0.5, np.float32), np.array(128, np.uint8)]
    y: list[Input] = [np.array(1, np.float32), np.array(127, np.uint8)]
    yield Case("QLinearAdd", "ties", [*x, *x, *y])
    yield Case("QLinearAveragePool", "ties", [*x, *y], {"kernel_shape": [2, 2]})
    past_the_end = {"kernel_shape": [4, 4], "strides": [3, 3], "ceil_mode": 1, "count_include_pad": 1}
    yield Case("QLinearAveragePool", "past_the_end", [*x, *y], past_the_end)


def low_bit_matmul(variant: str, k: int, bits: int, block: int, *extra: Input, flat: bool = False) -> Case:
    n = 7
    blocks = -(-k // block)
    factors = scales(n * blocks) if flat else scales(n, blocks)
    inputs = [floats(2, 3, k), u8s(n, blocks, block * bits // 8), factors, *extra]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": 0}
    return Case("MatMulNBits", variant, inputs, attributes, weights=stored(inputs, 1))


def low_bit_weights() -> Cases:
    yield low_bit_matmul("symmetric", 64, 4, 32)
    yield low_bit_matmul("flat_parameters", 96, 4, 32, u8s(14), flat=True)
    yield low_bit_matmul("odd_blocks", 48, 4, 16, u8s(7, 2))
    yield low_bit_matmul("ragged", 41, 4, 16, u8s(7, 2), None, floats(7))
    yield low_bit_matmul("float_zero_points", 64, 4, 32, floats(7, 2, low=0, high=15))
    yield low_bit_matmul("8_bits", 70, 8, 32, u8s(7, 3))
    yield low_bit_matmul("8_bits_symmetric", 128, 8, 128)
    yield low_bit_matmul("2_bits", 80, 2, 16, u8s(7, 2))
    inputs = [halves(1, 64), u8s(5, 2, 16), scales(5, 2, dtype=np.float16), None, None, halves(5)]
    yield Case("MatMulNBits", "f16", inputs, {"K": 64, "N": 5, "block_size": 32}, weights=[1, 2, 5])
    omitted = [floats(2, 64), u8s(0, 2, 16), scales(0), None, None, floats(5)]
    yield Case("MatMulNBits", "omitted", omitted, {"K": 64, "N": 5, "block_size": 32})

    ids = integers(-9, 9, np.int64, 2, 3)
    for bits in (2, 4, 8):
        table = [u8s(9, 6 * bits), ids, scales(9, 3)]
        attributes = {"bits": bits, "block_size": 16}
        yield Case("GatherBlockQuantized", f"{bits}_bits", table, attributes)
        zero_points = u8s(9, -(-3 * bits // 8))
        yield Case("GatherBlockQuantized", f"{bits}_bits_zero_points", [*table, zero_points], attributes)
    outside: list[Input] = [u8s(4, 10), np.array([1, 4, -5], np.int32), scales(4, 2)]
    yield Case("GatherBlockQuantized", "outside", outside, {"block_size": 16})


def nibbles(packed: Array) -> Array:
    """The two codes of each byte along the last axis, low bits first."""
    return np.stack([packed & 15, packed >> 4], axis=-1).reshape(*packed.shape[:-1], -1).astype(np.float32)


def indexed_product(
    a: Array, codes: Array, factors: Array, zero_points: Array, blocks: Array
) -> Sequence[Array]:
    """ONNX Runtime's CPU provider overlooks packed zero points when there is a `g_idx`."""
    levels = nibbles(codes.reshape(len(codes), -1)) - nibbles(zero_points)[:, blocks]
    return [a @ (levels * factors[:, blocks]).T]


def indexed_blocks() -> Cases:
    blocks = integers(0, 3, np.int32, 48)
    yield low_bit_matmul("indexed", 48, 4, 16, None, blocks, floats(7))
    yield low_bit_matmul(
        "indexed_ragged", 41, 4, 16, floats(7, 3, low=0, high=15), integers(0, 3, np.int32, 41)
    )
    yield replace(
        low_bit_matmul("indexed_zero_points", 48, 4, 16, u8s(7, 2), blocks), reference=indexed_product
    )


def codebooks() -> Cases:
    for variant, rows, k, quant_type in (
        ("nf4", 12, 64, 1),
        ("fp4_decode", 1, 64, 0),
        ("blocks_across_columns", 3, 40, 1),
        ("short_parts", 3, 22, 0),
        ("bytes_across_columns", 3, 21, 1),
        ("blocks_across_columns_decode", 1, 72, 1),
    ):
        n = 7
        inputs = [floats(rows, k), u8s(-(-n * k // 2)), floats(-(-n * k // 16), low=0.1, high=0.5)]
        attributes = {"K": k, "N": n, "block_size": 16, "quant_type": quant_type}
        yield Case("MatMulBnb4", variant, inputs, attributes, weights=[1, 2])


def narrow_tables() -> Cases:
    ids = integers(-5, 5, np.int64, 2, 3)
    case = partial(Case, "GatherBlockQuantized")
    for name, code, low in (("int4", TensorProto.INT4, -8), ("uint4", TensorProto.UINT4, 0)):
        codes = partial(integers, low, low + 16, helper.tensor_dtype_to_np_dtype(code))
        rows: list[Input] = [codes(5, 41), ids, scales(5, 3)]
        yield case(name, rows, {"block_size": 16}, weights=[0, 2])
        yield case(f"{name}_zero_points", [*rows, codes(5, 3)], {"block_size": 16}, weights=[0, 2, 3])
        inputs = [codes(35, 5, 3), ids, scales(3, 5, 3, dtype=np.float16), codes(3, 5, 3)]
        axes = {"block_size": 16, "gather_axis": 1, "quantize_axis": 0}
        yield case(f"{name}_later_axis", inputs, axes, weights=[0, 2, 3])
        inputs = [codes(35, 4), integers(-35, 35, np.int32, 6), scales(3, 4), codes(3, 4)]
        yield case(f"{name}_one_axis", inputs, {"block_size": 16, "quantize_axis": 0}, weights=[0, 2, 3])
    table = floats(5, 20, dtype=helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN))
    yield case("float8", [table, ids, scales(1, 1)], {"block_size": 0}, weights=[0, 2])


def gguf_table(rows: int, block_bytes: int, scale_at: int, random: np.random.Generator) -> Array:
    """Rows of two blocks of any bytes, but with a small `f16` from `scale_at` on, and another after it."""
    blocks = random.integers(0, 256, (rows, 2, block_bytes), np.uint8)
    blocks[:, :, scale_at + 1 : scale_at + 4 : 2] = random.integers(0x10, 0x20, (rows, 2, 1), np.uint8)
    return blocks.reshape(rows, -1)


def gguf_tables() -> Cases:
    ids = np.array([[4, -1, 2], [5, 1, 1]])
    bfloat16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    for name, number, dtype in (("f32", 0, np.float32), ("f16", 1, np.float16), ("bf16", 30, bfloat16)):
        plain = np.linspace(-1, 2, 15).reshape(5, 3).astype(dtype).view(np.uint8)
        attributes = {"packed_type": number, "K": 3, "output_dtype": TensorProto.FLOAT}
        yield Case("GatherPacked", name, [plain, ids], attributes, weights=[0])
    for name, number, block_values, block_bytes, scale_at in (
        ("q2_0", 42, 64, 18, 0),
        ("q4_0", 2, 32, 18, 0),
        ("q5_0", 6, 32, 22, 0),
        ("q8_0", 8, 32, 34, 0),
        ("q5_k", 13, 256, 176, 0),
        ("q6_k", 14, 256, 210, 208),
        ("iq4_nl", 20, 32, 18, 0),
        ("iq4_xs", 23, 256, 136, 0),
    ):
        table = partial(gguf_table, 5, block_bytes, scale_at)
        attributes = {"packed_type": number, "K": 2 * block_values, "output_dtype": TensorProto.FLOAT}
        yield Case("GatherPacked", name, [table, ids], attributes, weights=[0])


def transformer_layers() -> Cases:
    two_heads = {"num_heads": 2}
    projection: list[Input] = [u8s(2, 3, 16), i8s(16, 24), floats(24), scales()]
    yield Case("QAttention", "plain", [*projection, scales()], two_heads, weights=[1, 2, 4])
    no_past = {**two_heads, "past_present_share_buffer": 1}
    yield Case("QAttention", "shared_buffer", [*projection, scales()], no_past, weights=[1, 2, 4])
    inputs = [*projection, scales(24), np.array([3, 2], np.int32), u8s(), i8s(24)]
    yield Case("QAttention", "per_column", inputs, two_heads, weights=[1, 2, 4, 7])
    inputs = [*projection, scales(), integers(0, 2, np.int32, 2, 5), u8s(), None, floats(2, 2, 2, 2, 4)]
    yield Case("QAttention", "past", inputs, {**two_heads, "unidirectional": 1, "scale": 0.3}, [True, True])
    large = [u8s(1, 9, 64), i8s(64, 192), floats(192), scales(), scales(), None, u8s(), i8s()]
    yield Case("QAttention", "packed_weights", large, two_heads, weights=[1, 2, 4, 7])

    ids = integers(0, 9, np.int32, 2, 3)
    for variant, codes, has_segments in (("segments", u8s, True), ("signed", i8s, False)):
        tables: list[Input] = [codes(9, 8), codes(5, 8), codes(9, 8), codes(8), codes(8)]
        mask = np.array([[1, 1, 1], [1, 0, 0]], np.int32)
        inputs = [ids, ids, *tables, mask if has_segments else None, *[scales()] * 5, *[codes()] * 5]
        if not has_segments:
            inputs = [None if index in (1, 4, 10, 15) else x for index, x in enumerate(inputs)]
        yield Case("QEmbedLayerNormalization", variant, inputs, outputs=[True, True])


def cases() -> Cases:
    yield from conversions()
    yield from integer_matmuls()
    yield from static_layers()
    yield from ties()
    yield from low_bit_weights()
    yield from indexed_blocks()
    yield from codebooks()
    yield from transformer_layers()
    yield from narrow_tables()
    yield from gguf_tables()
