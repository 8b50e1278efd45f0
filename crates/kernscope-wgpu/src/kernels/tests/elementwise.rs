use kernscope_graph::Function::{self, *};
use kernscope_graph::{Arg, Expr, Op};
use kernscope_tensor::{DType, HostTensor, Scalar, TensorType};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, gpu};
use super::tensors::{ALL, NUMBERS, Viewed, collapsed, shape, storage};

const UNARY: &[Function] = &[
    Abs, Neg, Sign, Relu, Floor, Ceil, Round, Sqrt, Exp, Log, Sin, Cos, Tanh, Sigmoid, Erf, Gelu, IsNan,
    IsInf, Not,
];
const BINARY: &[Function] = &[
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
];

/// The ends of a type, and the arguments at which drivers' functions go wrong.
fn edge_values(dtype: DType) -> Vec<Scalar> {
    let sizes =
        [0.0, 1e-5, 0.24, 0.5, 0.79, 1.0, 1.1, 1.5, 2.0, 2.5, 3.0, 7.0, 11.5, 33.0, 80.0, 100.0, 255.9];
    let large = [12345.678, 65519.0, 65520.0, 2147483648.0, 5e9, 1e19, f64::INFINITY, f64::NAN];
    let floats = sizes.into_iter().chain(large).flat_map(|size| [size, -size]).map(Scalar::Float);
    let mut values: Vec<_> = floats.map(|value| value.cast(dtype)).collect();
    values.dedup();
    values
}

fn vector(dtype: DType, values: &[Scalar], shape: &[usize]) -> Viewed {
    HostTensor::from_scalars(TensorType::new(dtype, shape), values.iter().copied()).unwrap().into()
}

#[test]
fn every_function_at_the_edges_of_its_domain() {
    for dtype in [DType::F32, DType::I32, DType::U32, DType::I64, DType::I8, DType::Bool] {
        let (values, count) = (edge_values(dtype), edge_values(dtype).len());
        let (row, column) = (vector(dtype, &values, &[count]), vector(dtype, &values, &[count, 1]));
        for &function in UNARY.iter().filter(|function| function.result_type(&[dtype]).is_ok()) {
            check(gpu(false), Op::Map(Expr::unary(function)), std::slice::from_ref(&row));
        }
        for &function in BINARY.iter().filter(|function| function.result_type(&[dtype; 2]).is_ok()) {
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
    for from in [DType::F32, DType::I64, DType::I8, DType::U32] {
        let values = edge_values(from);
        for &to in ALL.iter().filter(|&&to| to != DType::F64) {
            check(gpu(false), Op::Map(Expr::unary(Cast(to))), &[vector(from, &values, &[values.len()])]);
        }
    }
}

#[test]
fn halves_round_to_nearest_even_bit_for_bit() {
    // Every half, with the ties and near-ties around it.
    let around =
        |half: u32| [0, 0xfff, 0x1000, 0x1001].map(|low| Scalar::from(f32::from_bits(half << 13 | low)));
    let values: Vec<_> = (100 << 10..144 << 10).flat_map(around).collect();
    let x = vector(DType::F32, &values, &[values.len()]);
    for to in [DType::F16, DType::BF16] {
        let op = Op::Map(Expr::unary(Cast(to)));
        let call = kernscope_registry::Call::new(op, vec![x.view.clone()]).unwrap();
        let recipe = crate::kernels::map::map(&gpu(true).capabilities, &call).unwrap();
        let actual = super::harness::run(gpu(true), &call, recipe, std::slice::from_ref(&x)).unwrap();
        assert!(actual == x.storage.cast(to).unwrap(), "{to} differs");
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
