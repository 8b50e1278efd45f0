//! 64-bit integers on the portable device, which holds them as pairs of words.

use kernscope_graph::{Arg, Expr, Function, Op, Reduction, ops};
use kernscope_tensor::{DType, HostTensor, Scalar};
use proptest::prelude::*;
use proptest::sample::select;

use super::elementwise::{BINARY, UNARY, vector};
use super::harness::{cases, check, gpu, run_map};
use super::rows::{REDUCTIONS, rows};
use super::tensors::{ALL, TestStorage, Viewed, storage};

const TYPES: &[DType] = &[DType::I64, DType::U64];

/// A number of any length and sign, most often one next to a power of two, where carries and borrows run far.
fn extreme(random: &mut fastrand::Rng) -> Scalar {
    let places = random.u32(..64);
    let size = match random.u8(..3) {
        0 => random.i64(..) >> places,
        _ => (1_i64 << places).wrapping_add(random.i64(-1..=1)),
    };
    if random.bool() {
        size.wrapping_neg().into()
    } else {
        size.into()
    }
}

/// The ends of both types and of their words, the counts at which a shift changes its form, and other extremes.
fn edge_values() -> Vec<Scalar> {
    let mut values = Vec::new();
    for power in [0, 1, 5, 6, 16, 31, 32, 33, 62, 63] {
        for distance in -1..=1 {
            let size = (1_i128 << power) + distance;
            values.extend([Scalar::Int(size), Scalar::Int(-size)]);
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    values.extend((0..140).map(|_| extreme(&mut random)));
    values
}

/// Checks the bits of an elementwise op's result, since a tolerance would hide a wrong rounding.
fn check_exactly(expr: Expr, inputs: &[Viewed]) {
    let op = Op::Map(expr);
    let stored: Vec<_> = inputs.iter().map(|input| input.storage.clone()).collect();
    let expected = kernscope_cpu::evaluate(&op, &stored).unwrap().remove(0);
    let actual = run_map(op.clone(), inputs);
    assert!(actual == expected, "{op:?} of {}", stored[0].dtype());
}

#[test]
fn every_function_is_exact() {
    let values = edge_values();
    for &dtype in TYPES {
        let row = vector(dtype, &values, &[values.len()]);
        let column = vector(dtype, &values, &[values.len(), 1]);
        for &function in UNARY {
            if function.result_type(&[dtype]).is_ok() {
                check_exactly(Expr::unary(function), std::slice::from_ref(&row));
            }
        }
        for &function in BINARY {
            let expr = Expr::IDENTITY.then(function, Arg::Input(1));
            check_exactly(expr, &[column.clone(), row.clone()]);
        }
        let constant = Arg::Constant(Scalar::Int(0x1234_5678_9abc_def0), dtype);
        let plus_constant = Expr::IDENTITY.then(Function::Add, constant);
        check_exactly(plus_constant, std::slice::from_ref(&row));
    }
}

#[test]
fn casts_from_pairs_wrap_or_round_once() {
    let mut values = edge_values();
    // Halfway between two floats, with an even and an odd one below, and the least bit to either side.
    for last_place in 1..=40 {
        for digits in [1_i128 << 23, (1 << 23) + 1, (1 << 24) - 1] {
            let tie = (digits << last_place) + (1 << (last_place - 1));
            for size in [tie - 1, tie, tie + 1] {
                values.extend([Scalar::Int(size), Scalar::Int(-size)]);
            }
        }
    }
    for &from in TYPES {
        let x = [vector(from, &values, &[values.len()])];
        for &to in ALL {
            let cast = Expr::unary(Function::Cast(to));
            match to {
                DType::F64 => {}
                // On every device these are rounded from `f32`, as ONNX Runtime rounds them.
                DType::BF16 => check(gpu(true), Op::Map(cast), &x),
                _ => check_exactly(cast, &x),
            }
        }
    }
}

#[test]
fn casts_to_pairs_extend_or_saturate() {
    let mut values = edge_values();
    let below = |power: i32| 2.0_f32.powi(power).next_down();
    let sizes = [1e-40, 0.99, 2.5, below(23), below(63), below(64), 3e38];
    for size in sizes.into_iter().chain([f32::INFINITY, f32::NAN]) {
        values.extend([Scalar::from(size), Scalar::from(-size)]);
    }
    for &from in ALL.iter().filter(|from| from.size() < 8) {
        let x = [vector(from, &values, &[values.len()])];
        for &to in TYPES {
            check_exactly(Expr::unary(Function::Cast(to)), &x);
        }
    }
}

#[test]
fn long_rows_and_columns_take_several_stages() {
    let x = |shape: &[usize]| [TestStorage::dense(1).tensor_of(DType::I64, shape, extreme)];
    for reduction in [Reduction::Sum, Reduction::Max] {
        let reduce = Op::Reduce(ops::Reduce {
            reduction,
            axes: vec![0],
            keep_dims: false,
        });
        check(gpu(true), reduce.clone(), &x(&[17_001]));
        check(gpu(true), reduce, &x(&[515, 37]));
        let scan = Op::Scan(ops::Scan { reduction, axis: 0 });
        check(gpu(true), scan, &x(&[4200]));
    }
}

#[test]
fn a_scatter_combines_its_updates() {
    let indices: Vec<_> = (0..600_i64).map(|at| at / 280 - 1).collect();
    for reduction in [Reduction::Sum, Reduction::Prod, Reduction::Min] {
        let inputs = [
            TestStorage::dense(1).tensor_of(DType::I64, &[4, 3], extreme),
            HostTensor::new(&indices, [600]).unwrap().into(),
            // Odd factors keep a product from ending as zero.
            TestStorage::dense(2)
                .tensor_of(DType::I64, &[600, 3], |random| (random.i64(..) | 1).into()),
        ];
        let scatter = Op::Scatter(ops::Scatter {
            axis: 0,
            reduction: Some(reduction),
        });
        check(gpu(true), scatter, &inputs);
    }
}

#[test]
fn a_float_kernel_takes_pairs_in_its_epilogue() {
    let epilogue = Expr::unary(Function::Cast(DType::I64)).then(Function::Mul, Arg::Input(1));
    let op = Op::MatMul(ops::MatMul).with_epilogue(epilogue).unwrap();
    let whole_numbers = |shape: &[usize]| {
        TestStorage::dense(1).tensor_of(DType::F32, shape, |random| random.i64(-9..9).into())
    };
    // The first takes the kernel for a few rows, and the second takes tiles.
    for rows in [2, 37] {
        let factors = TestStorage::dense(2).tensor_of(DType::I64, &[13], extreme);
        let inputs = [whole_numbers(&[rows, 8]), whole_numbers(&[8, 13]), factors];
        check(gpu(true), op.clone(), &inputs);
    }
}

proptest! {
    #![proptest_config(cases(10))]

    #[test]
    fn ops_along_an_axis(
        dtype in select(TYPES),
        reduction in select(REDUCTIONS),
        (shape, axis) in rows(),
        greatest: bool,
        stored in storage(),
    ) {
        let x = [stored.tensor_of(dtype, &shape, extreme)];
        check(gpu(true), ops::Reduce { reduction, axes: vec![axis], keep_dims: false }.into(), &x);
        if reduction != Reduction::Mean {
            check(gpu(true), ops::Scan { reduction, axis }.into(), &x);
        }
        if shape[axis] > 0 {
            check(gpu(true), ops::ArgReduce { axis, greatest }.into(), &x);
            check(gpu(true), ops::TopK { axis, k: shape[axis].min(3), descending: greatest }.into(), &x);
        }
    }

    #[test]
    fn range(dtype in select(TYPES), count in 1..700_usize, seed in 0..1000_u64) {
        let end = |seed| TestStorage::dense(seed).tensor_of(dtype, &[], extreme);
        check(gpu(true), Op::Range(ops::Range { count }), &[end(seed), end(seed + 1)]);
    }
}
