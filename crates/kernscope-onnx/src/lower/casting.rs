//! Casts, and ONNX's rules for rounding to the types of 8 bits and fewer.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result};

use super::LoweringFn::One;
use super::node::required;
use super::widening::wide_type;
use super::{OnnxNode, Table};
use crate::tensor::dtype;

pub(super) const OPERATORS: Table = &[
    (
        "BitCast",
        One(|node| node.input(0)?.bitcast(target_type(node)?)),
    ),
    ("Cast", One(|node| cast(node, target_type(node)?))),
    ("CastLike", One(|node| cast(node, node.input(1)?.dtype()))),
];

/// Which power of two a number becomes as an `f8e8m0`.
#[derive(Clone, Copy)]
enum PowerRounding {
    Up,
    Down,
    Nearest,
}

/// The element type that the attribute `to` names.
fn target_type(node: &OnnxNode) -> Result<DType> {
    dtype(required("to", node.int("to")?)?)
}

fn cast(node: &OnnxNode, target: DType) -> Result<Tensor> {
    let x = node.input(0)?;
    let saturates = node.flag("saturate")?.unwrap_or(true);
    let roundings = [
        ("up", PowerRounding::Up),
        ("down", PowerRounding::Down),
        ("nearest", PowerRounding::Nearest),
    ];
    let rounding = node.choice("round_mode", &roundings)?;

    if !target.is_narrow() || target == x.dtype() {
        let declared = if node.is_widened() {
            wide_type(target)
        } else {
            target
        };
        x.cast(declared)
    } else if target == DType::F8E8M0 {
        to_power_of_two(x, rounding, saturates)
    } else if target.is_float() {
        to_narrow_float(x, target, saturates)
    } else if x.dtype().is_float() {
        // Unlike wider integers, these take the nearest whole number, and keep its low bits.
        x.round()?.cast(DType::I32)?.cast(target)
    } else {
        x.cast(target)
    }
}

/// Rounds to a float of at most 8 bits. If it saturates, whatever is too large becomes the greatest finite value.
pub(super) fn to_narrow_float(x: &Tensor, target: DType, saturates: bool) -> Result<Tensor> {
    if !saturates {
        return x.cast(target);
    }
    let greatest = target.greatest_finite();
    x.cast(DType::F32)?.clamp(-greatest, greatest)?.cast(target)
}

/// An `f8e8m0` is the exponent of an `f32`, so this works on bits. The sign is ignored.
fn to_power_of_two(x: &Tensor, rounding: PowerRounding, saturates: bool) -> Result<Tensor> {
    const MANTISSA_BITS: u32 = 23;
    const LEAST_NORMAL: u32 = 1 << MANTISSA_BITS;
    /// The bits of 2^-127, which has the code 0.
    const LEAST: u32 = LEAST_NORMAL / 2;
    const GREATEST: u32 = 254 << MANTISSA_BITS;
    const INFINITY: u32 = 255 << MANTISSA_BITS;
    const NAN_CODE: u32 = 255;

    let bits = x.cast(DType::F32)?.bitcast(DType::U32)?.and(u32::MAX / 2)?;
    let in_range = bits.clamp(LEAST, GREATEST)?;
    // Between the two least powers, a subnormal's bits grow half as fast as a normal number's.
    let position = in_range
        .lt(LEAST_NORMAL)?
        .select(in_range.sub(LEAST)?.mul(2)?, &in_range)?;
    let carry = match rounding {
        PowerRounding::Up => LEAST_NORMAL - 1,
        PowerRounding::Down => 0,
        PowerRounding::Nearest => LEAST_NORMAL / 2,
    };
    let codes = position.add(carry)?.shr(MANTISSA_BITS)?;
    let is_nan = if saturates {
        bits.gt(INFINITY)?
    } else {
        bits.ne(&in_range)?
    };
    is_nan
        .select(NAN_CODE, codes)?
        .cast(DType::U8)?
        .bitcast(DType::F8E8M0)
}

#[cfg(test)]
mod tests {
    use crate::fixture::assert_results;

    #[test]
    fn results() {
        assert_results(&[
            (
                "Cast-19 to=17",
                "f32[4] 17 1e9 -inf 0.001",
                "f8e4m3fn[4] 16 448 -448 0.001953125",
            ),
            (
                "Cast-19 to=19 saturate=0",
                "i32[2] 9 70000",
                "f8e5m2[2] 8 inf",
            ),
            ("Cast-21 to=22", "f32[4] 1.6 -2.4 9 -9", "i4[4] 2 -2 -7 7"),
            ("Cast-25 to=25", "i64[2] 7 -2", "u2[2] 3 2"),
            ("Cast-23 to=1", "f4e2m1[3] 0.5 -6 3", "f32[3] 0.5 -6 3"),
            (
                "Cast-24 to=24",
                "f32[4] 0 2 2.1 inf",
                "f8e8m0[4] 5.877472e-39 2 4 1.7014118e38",
            ),
            (
                "Cast-24 to=24 round_mode=down",
                "f32[2] 3.9 1e-38",
                "f8e8m0[2] 2 5.877472e-39",
            ),
            (
                "Cast-24 to=24 round_mode=nearest saturate=0",
                "f32[5] 2.9 3 1e-38 0 inf",
                "f8e8m0[5] 2 4 1.1754944e-38 nan nan",
            ),
        ]);
    }
}
