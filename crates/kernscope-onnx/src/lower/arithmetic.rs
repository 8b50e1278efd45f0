//! Elementwise arithmetic, comparisons and logic.

use kernscope_graph::{Function, Tensor};
use kernscope_tensor::Result;

use super::LoweringFn::{Map, One};
use super::node::required;
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("Abs", Map(Function::Abs)),
    ("Acos", Map(Function::Acos)),
    ("Acosh", Map(Function::Acosh)),
    ("Add", Map(Function::Add)),
    ("And", Map(Function::And)),
    ("Asin", Map(Function::Asin)),
    ("Asinh", Map(Function::Asinh)),
    ("Atan", Map(Function::Atan)),
    ("Atanh", Map(Function::Atanh)),
    ("BitShift", One(bit_shift)),
    ("BitwiseAnd", Map(Function::And)),
    ("BitwiseNot", Map(Function::Not)),
    ("BitwiseOr", Map(Function::Or)),
    ("BitwiseXor", Map(Function::Xor)),
    ("Ceil", Map(Function::Ceil)),
    ("Cos", Map(Function::Cos)),
    ("Cosh", Map(Function::Cosh)),
    ("Div", Map(Function::Div)),
    ("Equal", Map(Function::Equal)),
    ("Erf", Map(Function::Erf)),
    ("Exp", Map(Function::Exp)),
    ("Expm1", Map(Function::Expm1)),
    ("Floor", Map(Function::Floor)),
    ("Greater", Map(Function::Greater)),
    ("GreaterOrEqual", Map(Function::GreaterEqual)),
    ("IsInf", One(is_inf)),
    ("IsNaN", Map(Function::IsNan)),
    ("Less", Map(Function::Less)),
    ("LessOrEqual", Map(Function::LessEqual)),
    ("Log", Map(Function::Log)),
    ("Log1p", Map(Function::Log1p)),
    ("Max", One(|node| combine(node, Function::Maximum))),
    ("Mean", One(mean)),
    ("Min", One(|node| combine(node, Function::Minimum))),
    ("Mod", One(modulo)),
    ("Mul", Map(Function::Mul)),
    ("Neg", Map(Function::Neg)),
    ("Not", Map(Function::Not)),
    ("Or", Map(Function::Or)),
    ("Pow", One(pow)),
    ("Reciprocal", One(|node| 1.0 / node.input(0)?)),
    ("Round", Map(Function::Round)),
    ("Sign", Map(Function::Sign)),
    ("Sin", Map(Function::Sin)),
    ("Sinh", Map(Function::Sinh)),
    ("Sqrt", Map(Function::Sqrt)),
    ("Sub", Map(Function::Sub)),
    ("Sum", One(|node| combine(node, Function::Add))),
    (
        "Tan",
        One(|node| in_wide_floats(node.input(0)?, |x| x.sin()?.div(x.cos()?))),
    ),
    ("Where", Map(Function::Select)),
    ("Xor", Map(Function::Xor)),
];

fn bit_shift(node: &OnnxNode) -> Result<Tensor> {
    required("direction", node.text("direction")?)?;
    let shifts = [
        ("LEFT", Function::ShiftLeft),
        ("RIGHT", Function::ShiftRight),
    ];
    combine(node, node.choice("direction", &shifts)?)
}

/// Folds any number of inputs with a function of two.
fn combine(node: &OnnxNode, function: Function) -> Result<Tensor> {
    let inputs = node.inputs()?;
    let mut result = inputs[0].clone();
    for &next in &inputs[1..] {
        result = function.apply(&[result.into(), next.into()])?;
    }
    Ok(result)
}

fn mean(node: &OnnxNode) -> Result<Tensor> {
    let inputs = node.inputs()?;
    in_wide_floats(node.input(0)?, |first| {
        let mut sum = first.clone();
        for next in &inputs[1..] {
            sum = sum.add(next.cast(first.dtype())?)?;
        }
        sum.div(inputs.len() as f64)
    })
}

fn is_inf(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let negative = node.flag("detect_negative")?.unwrap_or(true);
    let positive = node.flag("detect_positive")?.unwrap_or(true);
    match (negative, positive) {
        (true, true) => x.is_inf(),
        (true, false) => x.eq(f64::NEG_INFINITY),
        (false, true) => x.eq(f64::INFINITY),
        (false, false) => x.is_inf()?.and(false),
    }
}

/// The remainder has the divisor's sign, as in Python, unless `fmod` asks for the dividend's, as in C.
fn modulo(node: &OnnxNode) -> Result<Tensor> {
    let divisor = node.input(1)?;
    let mut remainder = node.input(0)?.rem(divisor)?;
    if node.flag("fmod")?.unwrap_or(false) || !divisor.dtype().is_signed() {
        return Ok(remainder);
    }
    if divisor.dtype().is_float() {
        // Even a zero takes the divisor's sign.
        let zero = remainder.abs()?;
        let signed_zero = divisor.lt(0)?.select(zero.neg()?, &zero)?;
        remainder = remainder.eq(0)?.select(signed_zero, &remainder)?;
    }
    let has_wrong_sign = remainder
        .ne(0)?
        .and(remainder.lt(0)?.xor(divisor.lt(0)?)?)?;
    has_wrong_sign.select(remainder.add(divisor)?, &remainder)
}

/// The exponent may have any type, and the result has the base's.
fn pow(node: &OnnxNode) -> Result<Tensor> {
    let base = node.input(0)?;
    let exponent = node.input(1)?;
    let power = |base: &Tensor| base.pow(exponent.cast(base.dtype())?);
    let integers = base.dtype().is_integer() && exponent.dtype().is_integer();
    if integers || base.dtype() == exponent.dtype() {
        power(base)
    } else {
        in_wide_floats(base, power)
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            ("Sub-7", "f32[2,1] 10 20, f32[2] 1 2", "f32[2,2] 9 8 19 18"),
            (
                "Add-14",
                "i64[] 9007199254740992, i64[] 1",
                "i64[] 9007199254740993",
            ),
            ("Div-14", "i32[2] -7 7, i32[] 2", "i32[2] -3 3"),
            (
                "Where-16",
                "bool[2,1] 1 0, i32[2] 1 2, i32[] 9",
                "i32[2,2] 1 2 9 9",
            ),
            ("Cast-19 to=6 saturate=1", "f32[2] -1.9 2.5", "i32[2] -1 2"),
            ("CastLike-15", "i64[2] 0 5, bool[0]", "bool[2] 0 1"),
            (
                "BitCast-26 to=6",
                "f32[2] 1 -0.0",
                "i32[2] 1065353216 -2147483648",
            ),
            (
                "BitShift-11 direction=LEFT",
                "u8[] 129, u8[3] 1 8 200",
                "u8[3] 2 0 0",
            ),
            (
                "BitShift-11 direction=RIGHT",
                "u64[] 18446744073709551615, u64[2] 63 64",
                "u64[2] 1 0",
            ),
            ("Max-13", "f32[2] 1 5, f32[2] 4 2, f32[] 3", "f32[2] 4 5"),
            ("Sum-13", "f32[1] 4", "f32[1] 4"),
            ("Mean-13", "f16[1] 60000, f16[1] 60000", "f16[1] 60000"),
            (
                "IsInf-10 detect_negative=0",
                "f32[3] inf -inf NaN",
                "bool[3] 1 0 0",
            ),
            (
                "Mod-13",
                "i32[4] -4 7 -6 5, i32[4] 3 -3 3 8",
                "i32[4] 2 -2 0 5",
            ),
            ("Mod-13 fmod=1", "f32[2] -4 7, f32[2] 3 -3", "f32[2] -1 1"),
            (
                "Mod-28",
                "f32[3] -4 7 1, f32[3] 3 -3 -inf",
                "f32[3] 2 -2 -inf",
            ),
            (
                "BitShift-28 direction=RIGHT",
                "i8[3] -8 -8 8, i8[3] 1 -1 8",
                "i8[3] -4 -1 0",
            ),
            ("Expm1-29", "f32[] 1e-8", "f32[] 1e-8"),
            ("Log1p-29", "f32[2] 1e-8 -1", "f32[2] 1e-8 -inf"),
            ("Pow-15", "f32[2] -2 3, i64[] 3", "f32[2] -8 27"),
            ("Pow-15", "i32[2] 9 16, f32[] 0.5", "i32[2] 3 4"),
            ("Pow-15", "f16[] -1, i32[] 2049", "f16[] -1"),
            ("Pow-15", "i64[] 3, i32[] 39", "i64[] 4052555153018976267"),
            ("Reciprocal-13", "f32[2] 4 0", "f32[2] 0.25 inf"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "Add-14",
                "f32[2] 1 2, f32[3] 1 2 3",
                "shapes [2] and [3] do not broadcast",
            ),
            (
                "Cast-13 to=8",
                "f32[] 1",
                "the element type string is not supported",
            ),
            ("Cast-13", "f32[] 1", "it needs 'to', which is missing"),
            (
                "BitCast-26 to=7",
                "f32[] 1",
                "i64 and the elements of f32[] differ in size",
            ),
            (
                "BitShift-11 direction=UP",
                "u8[] 1, u8[] 1",
                "direction = 'UP' is not one of LEFT, RIGHT",
            ),
            ("Max-13", "", "input 0 is missing"),
        ]);
    }
}
