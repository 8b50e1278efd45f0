//! Elementwise expressions, and the functions that they are made of.

use kernscope_graph::Function::{self, *};
use kernscope_graph::{Arg, Expr, Op, ops};
use kernscope_tensor::{DType, HostTensor, Scalar, TensorType, Tolerance};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, gpu, run_map};
use super::tensors::{ALL, NUMBERS, TestStorage, Viewed, collapsed, shape, storage};

pub(super) const UNARY: &[Function] = &[
    Abs, Neg, Sign, Relu, Floor, Ceil, Round, Sqrt, Exp, Log, Sin, Cos, Tanh, Sigmoid, Erf, Gelu,
    IsNan, IsInf, Not, Expm1, Log1p, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh,
];
pub(super) const BINARY: &[Function] = &[
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Pow,
    Minimum,
    Maximum,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
];
/// What the host computes for `f64`.
const NOT_ON_DOUBLES: &[Function] = &[
    Sin, Cos, Tanh, Sigmoid, Erf, Gelu, Expm1, Log1p, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh,
    Atanh,
];

/// The ends of a type, and the arguments at which drivers' functions go wrong.
fn edge_values(dtype: DType) -> Vec<Scalar> {
    let sizes = [
        0.0, 1e-5, 0.24, 0.5, 0.79, 1.0, 1.1, 1.5, 2.0, 2.5, 3.0, 7.0, 11.5, 33.0, 80.0, 100.0,
        255.9,
    ];
    let large = [
        12345.678,
        65519.0,
        65520.0,
        2147483648.0,
        5e9,
        1e19,
        f64::INFINITY,
        f64::NAN,
    ];
    let floats = sizes
        .into_iter()
        .chain(large)
        .flat_map(|size| [size, -size])
        .map(Scalar::Float);
    let mut values: Vec<_> = floats.map(|value| value.cast(dtype)).collect();
    values.dedup();
    values
}

pub(super) fn vector(dtype: DType, values: &[Scalar], shape: &[usize]) -> Viewed {
    HostTensor::from_scalars(TensorType::new(dtype, shape), values.iter().copied())
        .unwrap()
        .into()
}

#[test]
fn every_function_at_the_edges_of_its_domain() {
    for dtype in [
        DType::F32,
        DType::F64,
        DType::I32,
        DType::U32,
        DType::I64,
        DType::I8,
        DType::Bool,
    ] {
        let exists = |function: Function, arity| {
            function.result_type(&vec![dtype; arity]).is_ok()
                && !(dtype == DType::F64 && NOT_ON_DOUBLES.contains(&function))
        };
        let values = edge_values(dtype);
        let count = edge_values(dtype).len();
        let row = vector(dtype, &values, &[count]);
        let column = vector(dtype, &values, &[count, 1]);
        for &function in UNARY.iter().filter(|&&function| exists(function, 1)) {
            check(
                gpu(false),
                Op::Map(Expr::unary(function)),
                std::slice::from_ref(&row),
            );
        }
        for &function in BINARY.iter().filter(|&&function| exists(function, 2)) {
            check(
                gpu(false),
                Op::Map(Expr::IDENTITY.then(function, Arg::Input(1))),
                &[column.clone(), row.clone()],
            );
        }
    }
}

#[test]
fn casts_round_wrap_and_saturate() {
    for from in [DType::F32, DType::F64, DType::I64, DType::I8, DType::U32] {
        let values = edge_values(from);
        for &to in ALL {
            check(
                gpu(false),
                Op::Map(Expr::unary(Cast(to))),
                &[vector(from, &values, &[values.len()])],
            );
        }
    }
}

#[test]
fn halves_round_to_nearest_even_bit_for_bit() {
    // Every half, with the ties and near-ties around it.
    let around = |half: u32| {
        [0, 0xfff, 0x1000, 0x1001].map(|low| Scalar::from(f32::from_bits(half << 13 | low)))
    };
    let values: Vec<_> = (100 << 10..144 << 10).flat_map(around).collect();
    let x = vector(DType::F32, &values, &[values.len()]);
    for to in [DType::F16, DType::BF16] {
        let actual = run_map(Op::Map(Expr::unary(Cast(to))), std::slice::from_ref(&x));
        assert!(actual == x.storage.cast(to).unwrap(), "{to} differs");
    }
}

#[test]
fn functions_keep_their_digits_at_every_scale() {
    let scales = (-1000..1024).map(|eighths| (f64::from(eighths) / 8.0).exp2());
    let near_one = (1..24).flat_map(|place| [1.0 - 0.5_f64.powi(place), 1.0 + 0.5_f64.powi(place)]);
    let quarter_turns = (1..200).map(|count| f64::from(count) * std::f64::consts::FRAC_PI_2);
    let sizes = scales
        .chain(near_one)
        .chain(quarter_turns)
        .chain([88.7, 89.4]);
    let values: Vec<_> = sizes
        .flat_map(|size| [size, -size])
        .map(Scalar::Float)
        .collect();
    let x = [vector(DType::F32, &values, &[values.len()])];
    for function in [
        Exp, Log, Sin, Cos, Expm1, Log1p, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
        Sigmoid, Erf,
    ] {
        let op = Op::Map(Expr::unary(function));
        let expected = kernscope_cpu::evaluate(&op, std::slice::from_ref(&x[0].storage)).unwrap();
        // A GPU may flush what is subnormal.
        let close = Tolerance {
            absolute: 2.0 * f64::from(f32::MIN_POSITIVE),
            relative: 2e-5,
        };
        assert_eq!(
            close.check(&run_map(op, &x), &expected[0]).map(drop),
            Ok(()),
            "{function:?}"
        );
    }
}

#[test]
fn quotients_are_correctly_rounded() {
    let number = |random: &mut fastrand::Rng| match random.u8(..4) {
        0 => random.i32(-50..50).into(),
        1 => (21 * random.i32(0..1 << 19)).into(),
        2 => [f32::INFINITY, f32::MAX, -2e38, f32::NAN][random.usize(..4)].into(),
        _ => f32::from_bits(random.u32(1 << 23..255 << 23)).into(),
    };
    let inputs =
        [1, 2].map(|seed| TestStorage::dense(seed).tensor_of(DType::F32, &[100_000], number));
    let quotients = run_map(Op::Map(Expr::IDENTITY.then(Div, Arg::Input(1))), &inputs)
        .to_vec::<f32>()
        .unwrap();
    let [a, b] = inputs.map(|input| input.storage.to_vec::<f32>().unwrap());
    for ((a, b), actual) in a.into_iter().zip(b).zip(quotients) {
        let expected = a / b;
        let flushed = expected.abs() <= f32::MIN_POSITIVE && actual.abs() <= f32::MIN_POSITIVE;
        assert!(
            actual == expected || actual.is_nan() && expected.is_nan() || flushed,
            "{a} / {b} gave {actual}"
        );
    }
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn fused_expressions_on_broadcast_views(
        portable: bool,
        dtype in select(NUMBERS),
        shape in shape(0..=4),
        ones: [u8; 2],
        stored in [storage(), storage(), storage()],
    ) {
        let mut expr = Expr::IDENTITY.then(Mul, Arg::Constant(Scalar::Int(-3), dtype)).then(Maximum, Arg::Input(1));
        let chosen = expr.result();
        let args = [Arg::Input(2), chosen, Arg::Input(0)];
        expr.append(&Expr::new(Select, [Arg::Input(0), Arg::Input(1), Arg::Input(2)]), |input| args[input]);
        let inputs = [
            stored[0].tensor(dtype, &collapsed(&shape, ones[0])),
            stored[1].tensor(dtype, &shape),
            stored[2].tensor(DType::Bool, &collapsed(&shape, ones[1])),
        ];
        check(gpu(portable), Op::Map(expr), &inputs);
    }
}

proptest! {
    #![proptest_config(cases(12))]

    #[test]
    fn range(portable: bool, dtype in select(NUMBERS), count in 0..700_usize, seed in 0..1000_u64) {
        // Quarters, so that a sum which passes through zero is exact.
        let end = |seed| TestStorage::dense(seed).tensor_of(dtype, &[], |random| match dtype.is_float() {
            true => (f64::from(random.i8(..)) / 4.0).into(),
            false => random.i64(..).into(),
        });
        check(gpu(portable), Op::Range(ops::Range { count }), &[end(seed), end(seed + 1)]);
    }
}
