//! A fused expression must give what its terms give one by one, though algebra would simplify it.

use kernscope_graph::Function::{self, *};
use kernscope_graph::{Arg, Expr, Op, Scoring, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, HostTensor, TensorType};

use super::harness::{check, check_with, fused_norm, gpu};
use super::tensors::{TestStorage, Viewed};
use crate::codegen::LaunchPlanner;
use crate::kernels::{attention, matmul, rows};

const X: Arg = Arg::Input(0);
const M: Arg = Arg::Input(1);
const FIRST: Arg = Arg::Term(0);
const SECOND: Arg = Arg::Term(1);

/// Adding this to an `f32` rounds it to a whole number.
const ROUNDER: f32 = 12_582_912.0;
const EXTREMES: [f32; 11] = [
    0.0,
    1.3,
    -2.6,
    100.0,
    1e-30,
    ROUNDER,
    1e30,
    -3e38,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

fn expression(terms: &[(Function, &[Arg])]) -> Expr {
    let mut expr = Expr::IDENTITY;
    for &(function, args) in terms {
        let placeholders: Vec<_> = (0..args.len()).map(Arg::Input).collect();
        expr.append(&Expr::new(function, placeholders), |index| args[index]);
    }
    expr
}

fn round_by_adding() -> Expr {
    expression(&[(Add, &[X, M]), (Sub, &[FIRST, M])])
}

fn tensor(values: &[f32], shape: &[usize]) -> Viewed {
    HostTensor::new(values, shape).unwrap().into()
}

#[test]
fn maps_of_extreme_values_and_repeated_operands() {
    let large = Arg::Constant(1e30_f32.into(), DType::F32);
    let small = Arg::Constant(1e-30_f32.into(), DType::F32);
    let zero = Arg::Constant(0.0_f32.into(), DType::F32);
    let expressions = [
        round_by_adding(),
        expression(&[(Sub, &[X, X])]),
        expression(&[(Div, &[X, X])]),
        expression(&[(Mul, &[X, zero])]),
        expression(&[(Neg, &[X]), (Add, &[X, FIRST])]),
        expression(&[(Abs, &[X]), (Abs, &[X]), (Sub, &[FIRST, SECOND])]),
        expression(&[(Add, &[X, M]), (Add, &[M, X]), (Sub, &[FIRST, SECOND])]),
        // The error of a sum, as compensated summation finds it.
        expression(&[(Add, &[X, M]), (Sub, &[FIRST, X]), (Sub, &[M, SECOND])]),
        expression(&[(Mul, &[X, large]), (Mul, &[FIRST, small])]),
        expression(&[(Mul, &[X, M]), (Div, &[FIRST, M])]),
        expression(&[(Mul, &[X, M]), (Sub, &[FIRST, X])]),
        expression(&[(Exp, &[X]), (Log, &[FIRST])]),
        expression(&[(Sqrt, &[X]), (Mul, &[FIRST, FIRST])]),
        expression(&[(Cast(DType::F16), &[X]), (Cast(DType::F32), &[FIRST])]),
        expression(&[
            (Less, &[X, M]),
            (Cast(DType::F32), &[FIRST]),
            (Mul, &[SECOND, X]),
        ]),
    ];
    let count = EXTREMES.len();
    let inputs = [tensor(&EXTREMES, &[count, 1]), tensor(&EXTREMES, &[count])];
    for expr in expressions {
        let arity = expr.arity();
        check(gpu(false), Op::Map(expr), &inputs[..arity]);
    }
}

#[test]
fn doubles() {
    let values = [1.3, -2.6, 1e300, f64::INFINITY];
    let inputs = [
        HostTensor::new(&values, [4]),
        HostTensor::new(&[1.5 * 2_f64.powi(52)], []),
    ];
    let inputs = inputs.map(|input| input.unwrap().into());
    check(gpu(false), Op::Map(round_by_adding()), &inputs);
    let down_and_up = expression(&[(Cast(DType::F32), &[X]), (Cast(DType::F64), &[FIRST])]);
    check(gpu(false), Op::Map(down_and_up), &inputs[..1]);
}

#[test]
fn epilogues_prologues_and_scores() {
    // Products of such values are exact, so a sum is near no tie by accident.
    let eighths = |seed, shape: &[usize]| {
        TestStorage::dense(seed).tensor_of(DType::F32, shape, |random| {
            (f64::from(random.i8(-16..16)) / 8.0).into()
        })
    };
    let rounder = tensor(&[ROUNDER], &[]);

    for rows in [1, 20] {
        let inputs = [
            eighths(1, &[rows, 8]),
            eighths(2, &[8, 12]),
            rounder.clone(),
        ];
        check(
            gpu(false),
            Op::MatMul(ops::MatMul)
                .with_epilogue(round_by_adding())
                .unwrap(),
            &inputs,
        );
    }

    let norm = fused_norm(
        round_by_adding(),
        ops::Norm {
            axis: 1,
            centered: true,
            epsilon: 0.01.into(),
        },
        round_by_adding(),
    );
    check(
        gpu(false),
        norm,
        &[eighths(3, &[2, 9]), rounder.clone(), rounder.clone()],
    );

    let mut scoring = Scoring::scaled(0.5);
    scoring.adjustment = round_by_adding();
    let op = Op::Attention(ops::Attention { scoring, heads: 0 });
    let inputs = [
        eighths(4, &[6, 8]),
        eighths(5, &[9, 8]),
        eighths(6, &[9, 8]),
        rounder,
    ];
    check_with(gpu(false), op.clone(), &inputs, attention::tiled_attention);
    check_with(gpu(false), op, &inputs, attention::attention_by_rows);
}

/// These run once for each element of a large tensor, so a barrier that is not needed costs time.
#[test]
fn the_common_fusions_have_few_barriers() {
    let barriers = |planner: LaunchPlanner, op: Op, inputs: usize| {
        let input = Input::dense(&TensorType::new(DType::F32, [64, 64]));
        let call = Call::new(op, vec![input; inputs]).unwrap();
        let plan = planner(gpu(false).capabilities(), &call).unwrap();
        let text = plan.shaders[0].text.specific_parts().unwrap().concat();
        assert!(!text.contains("gradual_"), "{call:?}");
        text.matches("opaque_f32(").count()
    };
    let bias = Expr::IDENTITY.then(Add, M);
    let gelu = Expr::unary(Gelu).after(bias.clone());
    assert_eq!(
        barriers(
            matmul::tiled,
            Op::MatMul(ops::MatMul).with_epilogue(bias).unwrap(),
            3
        ),
        0
    );
    assert_eq!(
        barriers(
            matmul::tiled,
            Op::MatMul(ops::MatMul).with_epilogue(gelu).unwrap(),
            3
        ),
        1
    );

    let layer_norm = Op::Norm(ops::Norm {
        axis: 1,
        centered: true,
        epsilon: 1e-12.into(),
    })
    .with_epilogue(Expr::IDENTITY.then(Mul, M).then(Add, Arg::Input(2)))
    .unwrap();
    assert_eq!(barriers(rows::norm, layer_norm, 3), 1);
}
