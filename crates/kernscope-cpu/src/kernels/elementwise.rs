//! Scalar functions, and expressions of them.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use kernscope_graph::{Arg, Expr, Function};
use kernscope_tensor::Scalar::{self, Float, Int};
use kernscope_tensor::{DType, HostTensor, Layout, Result, TensorType};

use super::elements::{element, generate};

pub(super) fn map(expr: &Expr, inputs: &[HostTensor], ty: &TensorType) -> Result<HostTensor> {
    let broadcast = |x: &HostTensor| x.view(&Layout::contiguous(x.shape()).broadcast(&ty.shape)?);
    let inputs = inputs.iter().map(broadcast).collect::<Result<Vec<_>>>()?;
    if expr.terms().is_empty() {
        return inputs[0].cast(ty.dtype);
    }
    let types = &term_types(expr, &inputs)?;
    let inputs = &inputs;
    generate(ty, || {
        let mut values = vec![Int(0); types.len()];
        move |index| {
            for (at, term) in expr.terms().iter().enumerate() {
                let mut args = [Int(0); 3];
                for (value, arg) in args.iter_mut().zip(&term.args) {
                    *value = match *arg {
                        Arg::Input(input) => element(&inputs[input], index),
                        Arg::Term(earlier) => values[earlier],
                        Arg::Constant(value, dtype) => value.cast(dtype.arithmetic()),
                    };
                }
                values[at] = apply(term.function, args, types[at]).cast(types[at]);
            }
            values[values.len() - 1]
        }
    })
}

/// The type to which each term is rounded. Only a cast rounds to a 16-bit float.
fn term_types(expr: &Expr, inputs: &[HostTensor]) -> Result<Vec<DType>> {
    let input_types: Vec<_> = inputs.iter().map(HostTensor::dtype).collect();
    let mut types = Vec::new();
    for term in expr.terms() {
        let mut arg_types = Vec::new();
        for arg in &term.args {
            arg_types.push(arg.dtype(&input_types, &types)?.arithmetic());
        }
        types.push(term.function.result_type(&arg_types)?);
    }
    Ok(types)
}

pub(super) fn range(start: &HostTensor, delta: &HostTensor, ty: &TensorType) -> Result<HostTensor> {
    let start = element(start, 0);
    let delta = element(delta, 0);
    let value = |index: usize| {
        let offset = combine(Function::Mul, delta, Int(index as i128), ty.dtype);
        combine(Function::Add, start, offset, ty.dtype)
    };
    generate(ty, || value)
}

/// Applies a function of two arguments.
#[inline]
pub(super) fn combine(function: Function, a: Scalar, b: Scalar, dtype: DType) -> Scalar {
    apply(function, [a, b, Int(0)], dtype)
}

/// The exact result, or the nearest `f64` to it. Arguments that the function does not take are ignored.
#[inline]
fn apply(function: Function, [a, b, c]: [Scalar; 3], dtype: DType) -> Scalar {
    let is = |wanted: &[Ordering]| {
        Scalar::from(a.compare(b).is_some_and(|order| wanted.contains(&order)))
    };
    let extreme = |wanted: Ordering| match a.compare(b) {
        None => Float(f64::NAN),
        Some(order) if order == wanted => a,
        Some(_) => b,
    };
    match (function, a) {
        (Function::Cast(_), _) => a,
        (Function::Select, _) => {
            if a.is_true() {
                b
            } else {
                c
            }
        }
        (Function::Equal, _) => is(&[Equal]),
        (Function::NotEqual, _) => (a.compare(b) != Some(Equal)).into(),
        (Function::Less, _) => is(&[Less]),
        (Function::LessEqual, _) => is(&[Less, Equal]),
        (Function::Greater, _) => is(&[Greater]),
        (Function::GreaterEqual, _) => is(&[Greater, Equal]),
        (Function::Minimum, _) => extreme(Less),
        (Function::Maximum, _) => extreme(Greater),
        (Function::IsNan, _) => a.to_f64().is_nan().into(),
        (Function::IsInf, _) => a.to_f64().is_infinite().into(),
        (Function::Not, _) if dtype == DType::Bool => (!a.is_true()).into(),
        (_, Float(a)) => Float(on_floats(function, a, b.to_f64())),
        (_, Int(a)) => Int(on_integers(function, a, b.to_i128())),
    }
}

#[inline]
fn on_floats(function: Function, a: f64, b: f64) -> f64 {
    match function {
        Function::Abs => a.abs(),
        Function::Neg => -a,
        Function::Sign if a == 0.0 => 0.0,
        Function::Sign => a.signum(),
        Function::Relu if a < 0.0 => 0.0,
        Function::Relu => a,
        Function::Floor => a.floor(),
        Function::Ceil => a.ceil(),
        Function::Round => a.round_ties_even(),
        Function::Sqrt => a.sqrt(),
        Function::Exp => a.exp(),
        Function::Log => a.ln(),
        Function::Expm1 => a.exp_m1(),
        Function::Log1p => a.ln_1p(),
        Function::Sin => a.sin(),
        Function::Cos => a.cos(),
        Function::Asin => a.asin(),
        Function::Acos => a.acos(),
        Function::Atan => a.atan(),
        Function::Sinh => a.sinh(),
        Function::Cosh => a.cosh(),
        Function::Tanh => a.tanh(),
        Function::Asinh => libm::asinh(a),
        Function::Acosh if a < 1.0 => f64::NAN,
        Function::Acosh => libm::acosh(a),
        Function::Atanh => libm::atanh(a),
        Function::Sigmoid => 1.0 / (1.0 + (-a).exp()),
        Function::Erf => libm::erf(a),
        Function::Gelu => 0.5 * a * libm::erfc(-a * std::f64::consts::FRAC_1_SQRT_2),
        Function::Add => a + b,
        Function::Sub => a - b,
        Function::Mul => a * b,
        Function::Div => a / b,
        Function::Rem => a % b,
        Function::Pow => a.powf(b),
        _ => unreachable!("inference refuses {function:?} of floats"),
    }
}

#[inline]
fn on_integers(function: Function, a: i128, b: i128) -> i128 {
    match function {
        Function::Abs => a.abs(),
        Function::Neg => -a,
        Function::Sign => a.signum(),
        Function::Relu => a.max(0),
        Function::Not => !a,
        Function::Add => a.wrapping_add(b),
        Function::Sub => a.wrapping_sub(b),
        Function::Mul => a.wrapping_mul(b),
        Function::Div => a.checked_div(b).unwrap_or(0),
        Function::Rem => a.checked_rem(b).unwrap_or(0),
        Function::Pow if b < 0 && a.abs() != 1 => 0,
        // `wrapping_pow` takes 32 bits, so the exponent goes in two halves.
        Function::Pow => {
            let high = (b.unsigned_abs() >> 32) as u32;
            let low = b.unsigned_abs() as u32;
            a.wrapping_pow(1 << 16)
                .wrapping_pow(1 << 16)
                .wrapping_pow(high)
                .wrapping_mul(a.wrapping_pow(low))
        }
        Function::And => a & b,
        Function::Or => a | b,
        Function::Xor => a ^ b,
        Function::ShiftLeft => a << (b as u128).min(64),
        Function::ShiftRight => a >> (b as u128).min(64),
        _ => unreachable!("inference refuses {function:?} of integers"),
    }
}
