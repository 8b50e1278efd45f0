//! Kernels that work along an axis: reductions, scans, sorting, softmax and norms.

use kernscope_graph::{Arg, Expr, Function, Op, Reduction, ops};
use kernscope_tensor::{DType, HostTensor, Scalar};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, check_with, fused_norm, gpu};
use super::tensors::{ALL, FLOATS, NUMBERS, TestStorage, collapsed, size, storage};
use crate::kernels::rows::reduce_columns;
use crate::kernels::sort;

pub(super) const REDUCTIONS: &[Reduction] = &[
    Reduction::Sum,
    Reduction::Prod,
    Reduction::Mean,
    Reduction::Max,
    Reduction::Min,
];

/// A shape, and an axis of it that may be long enough for any size of thread group.
pub(super) fn rows() -> impl Strategy<Value = (Vec<usize>, usize)> {
    let length = prop_oneof![size(), 18..200_usize, select(&[384, 1025, 4100][..])];
    let others = prop::collection::vec(select(&[1, 2, 3, 4, 9][..]), 0..=2);
    (others, length, 0..6_usize).prop_map(|(mut shape, length, axis)| {
        let axis = axis % (shape.len() + 1);
        shape.insert(axis, length);
        (shape, axis)
    })
}

proptest! {
    #![proptest_config(cases(28))]

    #[test]
    fn reduce(
        portable: bool,
        (dtype, reduction) in (select(NUMBERS), select(REDUCTIONS)),
        (shape, axis) in rows(),
        (more, keep_dims) in any::<(u8, bool)>(),
        stored in storage(),
    ) {
        let axes = (0..shape.len()).filter(|&at| at == axis || more >> at & 1 == 1).collect();
        let x = match reduction {
            Reduction::Prod if dtype.is_float() => stored.tensor_of(dtype, &shape, |random| {
                Scalar::Float(if random.usize(..shape[axis]) == 0 { -1.25 } else { 1.0 })
            }),
            _ => stored.tensor(dtype, &shape),
        };
        check(gpu(portable), Op::Reduce(ops::Reduce { reduction, axes, keep_dims }), &[x]);
    }

    #[test]
    fn arg_reduce(portable: bool, dtype in select(NUMBERS), (shape, axis) in rows(), greatest: bool, stored in storage()) {
        prop_assume!(shape[axis] > 0);
        check(gpu(portable), Op::ArgReduce(ops::ArgReduce { axis, greatest }), &[stored.tensor(dtype, &shape)]);
    }

    #[test]
    fn scan(
        portable: bool,
        (dtype, reduction) in (select(NUMBERS), select(REDUCTIONS)),
        (shape, axis) in rows(),
        stored in storage(),
    ) {
        prop_assume!(reduction != Reduction::Mean);
        let x = match reduction {
            Reduction::Prod if dtype.is_float() => stored.tensor_of(dtype, &shape, |random| {
                Scalar::Float(if random.usize(..shape[axis]) < 4 { -1.25 } else { 1.0 })
            }),
            _ => stored.tensor(dtype, &shape),
        };
        check(gpu(portable), Op::Scan(ops::Scan { reduction, axis }), &[x]);
    }

    #[test]
    fn arg_sort(dtype in select(ALL), (shape, axis) in rows(), descending: bool, stored in storage()) {
        check(gpu(true), Op::ArgSort(ops::ArgSort { axis, descending }), &[stored.tensor(dtype, &shape)]);
    }

    #[test]
    fn top_k(portable: bool, dtype in select(ALL), (shape, axis) in rows(), k in 0..20_usize, descending: bool, stored in storage()) {
        let op = ops::TopK { axis, k: k.min(shape[axis]), descending };
        check(gpu(portable), op.into(), &[stored.tensor(dtype, &shape)]);
    }

    #[test]
    fn group_norm(
        portable: bool,
        dtype in select(FLOATS),
        (images, pixels) in (1..3_usize, select(&[1, 7, 64, 300, 2100][..])),
        (groups, members) in select(&[(1, 1), (3, 1), (2, 5), (8, 4), (33, 4), (2, 70)][..]),
        (sum, ones) in any::<(bool, u8)>(),
        stored in [storage(), storage()],
    ) {
        let shape = [images, pixels, groups, members];
        let epilogue = Expr::IDENTITY.then(Function::Mul, Arg::Input(1));
        let mut op = Op::from(ops::GroupNorm { epsilon: 0.01.into() }).with_epilogue(epilogue).unwrap();
        if sum {
            op = op.with_prologue(Op::Map(Expr::IDENTITY.then(Function::Add, Arg::Input(1))), 2).unwrap();
        }
        let mut inputs = vec![stored[0].tensor(dtype, &shape)];
        inputs.resize(2 + usize::from(sum), stored[1].tensor(dtype, &collapsed(&shape, ones)));
        check(gpu(portable), op, &inputs);
    }

    #[test]
    fn softmax(portable: bool, dtype in select(FLOATS), (shape, axis) in rows(), stored in storage()) {
        check(gpu(portable), Op::Softmax(ops::Softmax { axis }), &[stored.tensor(dtype, &shape)]);
    }

    #[test]
    fn norm(
        portable: bool,
        dtype in select(FLOATS),
        (shape, axis) in rows(),
        (centered, sum, ones) in any::<(bool, bool, u8)>(),
        stored in [storage(), storage()],
    ) {
        let epilogue = Expr::IDENTITY.then(Function::Mul, Arg::Input(1));
        let prologue = if sum { Expr::IDENTITY.then(Function::Add, Arg::Input(1)) } else { Expr::IDENTITY };
        let mut inputs = vec![stored[0].tensor(dtype, &shape)];
        inputs.resize(2 + usize::from(sum), stored[1].tensor(dtype, &collapsed(&shape, ones)));
        check(gpu(portable), fused_norm(prologue, ops::Norm { axis, centered, epsilon: 0.01.into() }, epilogue), &inputs);
    }
}

#[test]
fn long_rows_are_reduced_in_two_stages() {
    for (dtype, reduction) in [
        (DType::F16, Reduction::Mean),
        (DType::I8, Reduction::Mean),
        (DType::F32, Reduction::Max),
    ] {
        let x = TestStorage::dense(1).tensor(dtype, &[3, 40_001]);
        check(
            gpu(false),
            Op::Reduce(ops::Reduce {
                reduction,
                axes: vec![1],
                keep_dims: false,
            }),
            &[x],
        );
    }
}

#[test]
fn long_rows_are_scanned_and_sorted_in_several_stages() {
    let tensor = |dtype, length| [TestStorage::dense(1).tensor(dtype, &[2, length])];
    check(
        gpu(true),
        Op::Scan(ops::Scan {
            reduction: Reduction::Sum,
            axis: 1,
        }),
        &tensor(DType::I32, 300_001),
    );
    check(
        gpu(true),
        Op::ArgSort(ops::ArgSort {
            axis: 1,
            descending: true,
        }),
        &tensor(DType::F16, 50_257),
    );
}

#[test]
fn a_sort_puts_nan_last_and_holds_the_zeros_equal() {
    let values = [
        0.0,
        f64::NAN,
        f64::INFINITY,
        -0.0,
        -f64::NAN,
        1e-40,
        -1.0,
        f64::NEG_INFINITY,
        0.0,
    ];
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let x = [HostTensor::new(&values, [9])
            .unwrap()
            .cast(dtype)
            .unwrap()
            .into()];
        for descending in [false, true] {
            check(
                gpu(true),
                Op::ArgSort(ops::ArgSort {
                    axis: 0,
                    descending,
                }),
                &x,
            );
            check(
                gpu(true),
                ops::TopK {
                    axis: 0,
                    k: 9,
                    descending,
                }
                .into(),
                &x,
            );
        }
    }
}

#[test]
fn arg_reduce_of_long_rows_takes_the_first_extreme_of_any_part() {
    let rare_nan = |random: &mut fastrand::Rng| match random.u32(..30_000) {
        0 => f64::NAN.into(),
        _ => f64::from(random.i16(-9000..9000)).into(),
    };
    for (dtype, shape, axis) in [(DType::F32, [3, 20_001], 1), (DType::F16, [9000, 2], 0)] {
        let x = [TestStorage::dense(3).tensor_of(dtype, &shape, rare_nan)];
        for greatest in [false, true] {
            check(gpu(greatest), ops::ArgReduce { axis, greatest }.into(), &x);
        }
    }
}

#[test]
fn top_k_of_long_rows_takes_ties_in_order_from_any_block() {
    for (dtype, shape, axis) in [
        (DType::F32, [2, 70_001], 1),
        (DType::U8, [1, 300_000], 1),
        (DType::F16, [2500, 36], 0),
    ] {
        let x = [TestStorage::dense(3).tensor(dtype, &shape)];
        for descending in [false, true] {
            check_with(
                gpu(descending),
                ops::TopK {
                    axis,
                    k: 30,
                    descending,
                }
                .into(),
                &x,
                sort::top_k,
            );
        }
    }
}

#[test]
fn a_split_norm_keeps_its_variance_when_the_mean_is_large() {
    // The squares of these are too coarse in `f32` to show their variance.
    let x = [
        TestStorage::dense(2).tensor_of(DType::F16, &[1, 40_001, 1, 3], |random| {
            (60_000.0 + 32.0 * f64::from(random.u8(..2))).into()
        }),
    ];
    let epsilon = 1e-5.into();
    let ops = [
        Op::from(ops::GroupNorm { epsilon }),
        Op::from(ops::Norm {
            axis: 1,
            centered: true,
            epsilon,
        }),
    ];
    for op in ops {
        // With the mean rounded to `f32`, the results are right to about 1e-3. The offset makes that relative.
        let offset = Expr::IDENTITY.then(Function::Add, Arg::Constant(3.0.into(), DType::F16));
        check(gpu(false), op.with_epilogue(offset).unwrap(), &x);
    }
}

#[test]
fn nan_and_infinity_spread_as_on_the_cpu() {
    let nan = f32::NAN;
    let inf = f32::INFINITY;
    let rows = [
        [1.0, nan, 2.0, nan, 0.0],
        [-inf; 5],
        [-inf, 0.0, -inf, 1e30, -1e30],
        [0.0, inf, 1.0, inf, 2.0],
    ];
    let x = [HostTensor::new(rows.as_flattened(), [4, 5]).unwrap().into()];
    check(gpu(false), Op::Softmax(ops::Softmax { axis: 1 }), &x);
    for greatest in [true, false] {
        check(
            gpu(false),
            Op::ArgReduce(ops::ArgReduce { axis: 1, greatest }),
            &x,
        );
        let reduction = if greatest {
            Reduction::Max
        } else {
            Reduction::Min
        };
        check(
            gpu(false),
            Op::Reduce(ops::Reduce {
                reduction,
                axes: vec![1],
                keep_dims: false,
            }),
            &x,
        );
        check(gpu(false), Op::Scan(ops::Scan { reduction, axis: 1 }), &x);
    }
}

#[test]
fn a_norm_of_large_halves_neither_overflows_nor_cancels() {
    let x = TestStorage::dense(2).tensor_of(DType::F16, &[2, 64], |random| {
        (60_000.0 + 4000.0 * random.f64()).into()
    });
    check(
        gpu(false),
        Op::Norm(ops::Norm {
            axis: 1,
            centered: true,
            epsilon: 1e-5.into(),
        }),
        &[x],
    );
}

#[test]
fn rows_too_long_for_registers_are_read_again() {
    let x = [TestStorage::dense(4).tensor(DType::F32, &[2, 17_001])];
    check(gpu(false), Op::Softmax(ops::Softmax { axis: 1 }), &x);
    for centered in [true, false] {
        check_with(
            gpu(centered),
            Op::Norm(ops::Norm {
                axis: 1,
                centered,
                epsilon: 1e-5.into(),
            }),
            &x,
            crate::kernels::rows::norm,
        );
    }
}

#[test]
fn long_rows_are_normalised_in_parts() {
    let norm = ops::Norm {
        axis: 1,
        centered: true,
        epsilon: 1e-5.into(),
    };
    let sum = Expr::IDENTITY.then(Function::Add, Arg::Input(1));
    let scale = Expr::IDENTITY.then(Function::Mul, Arg::Input(1));
    for (portable, dtype, pixels) in [(false, DType::F32, 17_001), (true, DType::F16, 6000)] {
        let x = TestStorage::dense(4).tensor(dtype, &[2, 3, pixels]);
        let per_channel = TestStorage::dense(5).tensor(dtype, &[3, 1]);
        let op = fused_norm(sum.clone(), norm.clone(), scale.clone());
        check_with(
            gpu(portable),
            op,
            &[x, per_channel.clone(), per_channel],
            crate::kernels::rows::long_norm,
        );
    }
}

#[test]
fn long_columns_are_reduced_in_two_stages() {
    let cases = [
        (DType::F16, Reduction::Mean, [1, 600, 36]),
        (DType::I8, Reduction::Sum, [3, 515, 13]),
        (DType::F32, Reduction::Min, [2, 513, 40]),
    ];
    for (dtype, reduction, shape) in cases {
        let x = [TestStorage::dense(5).tensor(dtype, &shape)];
        check_with(
            gpu(false),
            Op::Reduce(ops::Reduce {
                reduction,
                axes: vec![1],
                keep_dims: true,
            }),
            &x,
            reduce_columns,
        );
    }
}

#[test]
fn the_mean_of_large_integers_does_not_wrap() {
    let mean = Op::Reduce(ops::Reduce {
        reduction: Reduction::Mean,
        axes: vec![0],
        keep_dims: false,
    });
    // One stage, two stages along a row, and two stages down columns.
    let cases: [(DType, &[usize]); 7] = [
        (DType::I64, &[20_000]),
        (DType::U64, &[600, 36]),
        (DType::I64, &[0, 2]),
        (DType::I32, &[3]),
        (DType::U32, &[20_000]),
        (DType::I32, &[600, 36]),
        (DType::U8, &[3, 5]),
    ];
    for (dtype, shape) in cases {
        let (least, greatest) = dtype.range();
        let x = TestStorage::dense(1).tensor_of(dtype, shape, |random| {
            if random.u8(..8) == 0 { least } else { greatest }
        });
        for portable in [false, true] {
            check(gpu(portable), mean.clone(), std::slice::from_ref(&x));
        }
    }
}

#[test]
fn top_k_finds_the_leader_among_any_kinds_of_float() {
    let kinds = [
        f64::NAN,
        -f64::NAN,
        f64::NEG_INFINITY,
        -3.0,
        -2.0,
        0.0,
        2.0,
        f64::INFINITY,
    ];
    // Each row repeats one subset of the kinds, and is long enough for a thread to see them all.
    let mut values = Vec::new();
    for subset in 1..1_usize << kinds.len() {
        let members = (0..kinds.len()).filter(|kind| subset >> kind & 1 == 1);
        values.extend(members.cycle().take(61).map(|kind| kinds[kind]));
    }
    let rows = HostTensor::new(&values, [values.len() / 61, 61]).unwrap();
    for dtype in [DType::F16, DType::F32] {
        let x = [rows.cast(dtype).unwrap().into()];
        for descending in [false, true] {
            let op = ops::TopK {
                axis: 1,
                k: 2,
                descending,
            };
            check_with(gpu(false), op.into(), &x, sort::top_k);
        }
    }
}
