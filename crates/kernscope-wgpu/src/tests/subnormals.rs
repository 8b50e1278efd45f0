//! Subnormal numbers, which a GPU's own arithmetic may flush to zero.

use kernscope_graph::Function::*;
use kernscope_graph::{Arg, Expr, Op, ops};
use kernscope_tensor::{DType, HostTensor, Tolerance};

use super::harness::{check, gpu, run_map};
use super::tensors::{TestStorage, Viewed};

const LEAST: f32 = 1e-45;

fn tensor(values: &[f32], shape: &[usize]) -> Viewed {
    HostTensor::new(values, shape).unwrap().into()
}

/// No absolute error is allowed, since even the least number is infinitely far from zero in its logarithm.
fn assert_close_however_small(op: Op, inputs: &[Viewed]) {
    let on_host: Vec<_> = inputs.iter().map(|input| input.storage.clone()).collect();
    let expected = kernscope_cpu::evaluate(&op, &on_host).unwrap().remove(0);
    let rounding = Tolerance {
        absolute: 0.0,
        relative: 2e-5,
    };
    if let Err(difference) = rounding.check(&run_map(op.clone(), inputs), &expected) {
        panic!("{difference}\n{op:?}");
    }
}

#[test]
fn an_elementwise_kernel_reads_and_writes_them() {
    let sizes = [
        0.0,
        LEAST,
        3e-42,
        1e-38,
        1.3e-38,
        1e-31,
        1e-20,
        0.5,
        1.0,
        2.0,
        95.0,
        1e20,
        3e38,
        f32::INFINITY,
        f32::NAN,
    ];
    let values: Vec<f32> = sizes.iter().flat_map(|&size| [size, -size]).collect();
    let inputs = [
        tensor(&values, &[values.len(), 1]),
        tensor(&values, &[values.len()]),
    ];
    let unary = [Abs, Neg, Sign, Relu, Sqrt, Log, Exp, Cast(DType::Bool)].map(Expr::unary);
    let binary = [
        Add,
        Sub,
        Mul,
        Div,
        Minimum,
        Maximum,
        Equal,
        Less,
        GreaterEqual,
    ];
    let binary = binary.map(|function| Expr::IDENTITY.then(function, Arg::Input(1)));
    for expr in unary.into_iter().chain(binary) {
        let inputs = &inputs[..expr.arity()];
        assert_close_however_small(Op::Map(expr), inputs);
    }
}

#[test]
fn a_guard_works_as_a_constant_and_as_a_tensor() {
    let x = tensor(&[0.0, 1.0, 2e-38, 0.0], &[4, 1]);
    let guards = [Arg::Constant(LEAST.into(), DType::F32), Arg::Input(1)];
    for guard in guards {
        let added = Expr::IDENTITY.then(Add, guard);
        let root = Arg::Constant((-0.5_f32).into(), DType::F32);
        let expressions = [
            Expr::unary(Log).after(added.clone()),
            Expr::unary(Log).after(Expr::IDENTITY.then(Maximum, guard)),
            Expr::unary(Log).after(Expr::unary(Sqrt).after(added.clone())),
            added.clone().then(Div, Arg::Term(0)),
            added.clone().then(Pow, root),
        ];
        let inputs = [x.clone(), tensor(&[LEAST, 1e-40], &[2])];
        for expr in expressions {
            let arity = expr.arity();
            check(gpu(false), Op::Map(expr), &inputs[..arity]);
        }

        // As in a spectrogram of silence.
        let epilogue = Expr::unary(Log).after(added);
        let inputs = [
            tensor(&[0.0; 40], &[20, 2]),
            tensor(&[1.0; 4], &[2, 2]),
            inputs[1].clone(),
        ];
        let arity = 1 + epilogue.arity();
        check(
            gpu(false),
            Op::MatMul(ops::MatMul).with_epilogue(epilogue).unwrap(),
            &inputs[..arity],
        );
    }
}

#[test]
fn a_norm_of_zeros_with_a_subnormal_epsilon_is_zero() {
    let norm = Op::Norm(ops::Norm {
        axis: 1,
        centered: false,
        epsilon: LEAST.into(),
    });
    let zeros = TestStorage::dense(0).tensor_of(DType::F32, &[2, 8], |_| 0.0_f32.into());
    check(gpu(false), norm, &[zeros]);
}

#[test]
fn a_factor_brings_back_a_result_that_underflowed() {
    let large = Arg::Constant(1e30_f32.into(), DType::F32);
    let exponentials = [
        tensor(&[-91.0, -90.0, -88.0], &[3]),
        tensor(&[1e35, 1e37, 1e38], &[3]),
    ];
    let squares = [
        tensor(&[1e-20, -3e-20, 1.0], &[3]),
        tensor(&[1e38, 1e38, 2.0], &[3]),
    ];
    let cases = [
        (Expr::unary(Exp).then(Mul, Arg::Input(1)), &exponentials[..]),
        (Expr::unary(Exp).then(Mul, large), &exponentials[..1]),
        (
            Expr::IDENTITY
                .then(Mul, Arg::Input(0))
                .then(Mul, Arg::Input(1)),
            &squares[..],
        ),
    ];
    for (expr, inputs) in cases {
        assert_close_however_small(Op::Map(expr), inputs);
    }
}
