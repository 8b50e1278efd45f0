//! Operators on quantised tensors. Their integers, the "codes", stand for `(code - zero point) × scale`.

mod codebook;
mod conversion;
mod layers;
mod matmul;
mod packed;
mod tables;

pub(super) use conversion::Quantised;
use kernscope_graph::{Function, Tensor};
pub(super) use matmul::attention_projection;
pub(super) use packed::{bit_width, unpack};

use super::LoweringFn::{Many, One};
use super::Table;
use super::channels_last::in_declared_layout;

pub(super) const OPERATORS: Table = &[
    ("ConvInteger", One(matmul::conv_integer)),
    ("DequantizeLinear", One(conversion::dequantize_linear)),
    (
        "DynamicQuantizeLinear",
        Many(conversion::dynamic_quantize_linear),
    ),
    ("MatMulInteger", One(matmul::matmul_integer)),
    ("QLinearConv", One(matmul::qlinear_conv)),
    ("QLinearMatMul", One(matmul::qlinear_matmul)),
    ("QuantizeLinear", One(conversion::quantize_linear)),
    (
        "com.microsoft::DequantizeLinear",
        One(conversion::dequantize_linear),
    ),
    (
        "com.microsoft::DynamicQuantizeMatMul",
        One(matmul::dynamic_quantize_matmul),
    ),
    (
        "com.microsoft::GatherBlockQuantized",
        One(tables::gather_block_quantized),
    ),
    ("com.microsoft::MatMulBnb4", One(codebook::matmul_bnb4)),
    (
        "com.microsoft::MatMulInteger16",
        One(matmul::matmul_integer_16),
    ),
    (
        "com.microsoft::MatMulIntegerToFloat",
        One(matmul::matmul_integer_to_float),
    ),
    ("com.microsoft::MatMulNBits", One(packed::matmul_n_bits)),
    (
        "com.microsoft::QEmbedLayerNormalization",
        Many(tables::embed_layer_norm),
    ),
    ("com.microsoft::QGemm", One(matmul::qgemm)),
    (
        "com.microsoft::QLinearAdd",
        One(|node| layers::binary(node, Function::Add)),
    ),
    (
        "com.microsoft::QLinearAveragePool",
        One(|node| in_declared_layout(node, layers::average_pool)),
    ),
    ("com.microsoft::QLinearConcat", One(layers::concat)),
    (
        "com.microsoft::QLinearConv",
        One(|node| in_declared_layout(node, matmul::qlinear_conv)),
    ),
    (
        "com.microsoft::QLinearGlobalAveragePool",
        One(|node| in_declared_layout(node, layers::global_average_pool)),
    ),
    ("com.microsoft::QLinearLeakyRelu", One(layers::leaky_relu)),
    (
        "com.microsoft::QLinearMul",
        One(|node| layers::binary(node, Function::Mul)),
    ),
    (
        "com.microsoft::QLinearSigmoid",
        One(|node| layers::unary(node, Tensor::sigmoid)),
    ),
    ("com.microsoft::QLinearSoftmax", One(layers::softmax)),
    ("com.microsoft::QLinearWhere", One(layers::select)),
    (
        "com.microsoft::QuantizeLinear",
        One(conversion::microsoft_quantize_linear),
    ),
];

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "QuantizeLinear-10",
                "f32[4] 1 3 -inf 1e30, f32[1] 2, i8[1] 1",
                "i8[4] 1 3 -128 127",
            ),
            // The quotient is 401.4, which is 401.5 as an f16.
            (
                "QuantizeLinear-23 output_dtype=5",
                "f16[] 1003.5, f16[] 2.5",
                "i16[] 402",
            ),
            (
                "QuantizeLinear-23 output_dtype=5 precision=1",
                "f16[] 1003.5, f16[] 2.5",
                "i16[] 401",
            ),
            (
                "DequantizeLinear-23 output_dtype=10",
                "u8[2] 0 255, f32[] 0.5, u8[] 255",
                "f16[2] -127.5 0",
            ),
            (
                "DequantizeLinear-21 axis=0 block_size=99",
                "i8[2] 1 2, f32[1] 3",
                "f32[2] 3 6",
            ),
            (
                "DynamicQuantizeLinear-11",
                "f32[0]",
                "u8[0], f32[] 1, u8[] 0",
            ),
            (
                "MatMulInteger-10",
                "u8[2,1] 5 5, i8[1,2] 1 -2, u8[2] 1 7",
                "i32[2,2] 4 -8 -2 4",
            ),
            (
                "ConvInteger-10 pads=[1,0]",
                "u8[1,1,1] 5, u8[2,1,2] 9 3 9 3, u8[] 1, u8[2] 0 1",
                "i32[1,2,1] 12 8",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "QuantizeLinear-13",
                "f32[1,2] 1 2, f32[3] 1 2 3",
                "is f32[3], but must have the shape [2]",
            ),
            (
                "QuantizeLinear-21 output_dtype=3",
                "f32[] 1, f32[] 1, u8[] 0",
                "is u8, but output_dtype is i8",
            ),
            (
                "QuantizeLinear-21 output_dtype=10",
                "f32[] 1, f32[] 1",
                "it cannot quantise to f16",
            ),
            (
                "DequantizeLinear-21 axis=0 block_size=2",
                "i8[3] 1 2 3, f32[3] 1 2 3",
                "the shape [2]",
            ),
            (
                "MatMulInteger-10",
                "f32[1,1] 1, u8[1,1] 1",
                "f32[1, 1] is not quantised",
            ),
            (
                "com.microsoft::MatMulNBits-21 bits=3",
                "f32[1] 1",
                "bits = 3 is not supported",
            ),
            (
                "com.microsoft::DynamicQuantizeMatMul-21",
                "f32[1,1] 1, u8[1,1] 1, f32[2] 1 2",
                "do not suit the product",
            ),
            (
                "com.microsoft::DynamicQuantizeMatMul-21",
                "f32[1,2] 1 1, u8[2,1] 1 1, f32[] 1, u8[2,1] 0 1",
                "b_zero_point is u8[2, 1], but must be one number, or one for each column",
            ),
            (
                "com.microsoft::MatMulIntegerToFloat-21",
                "u8[2,1] 1 1, u8[1,1] 1, f32[2,1] 1 2, f32[] 1, _, _, f32[1] 1",
                "input 2 is f32[2, 1], but must be one number",
            ),
        ]);
    }
}
