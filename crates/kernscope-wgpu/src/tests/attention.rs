//! The three attention kernels.

use kernscope_graph::{Arg, Expr, Function, Op, Scoring, ops};
use kernscope_registry::Call;
use kernscope_tensor::{DType, HostTensor, Result, Scalar};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, check_with, gpu};
use super::matrix_units::{MatrixStyle, check_cooperative, matrix_style};
use super::tensors::{FLOATS, TestStorage, Viewed, collapsed, storage};
use crate::codegen::LaunchPlan;
use crate::device::Capabilities;
use crate::kernels::attention::{
    MATRIX_TILES, TILES, attention_by_rows, cooperative_among, smallest_cooperative, tiled_among,
    tiled_attention,
};

/// Two heads of keys, each shared by `members` heads of queries.
#[derive(Clone, Debug)]
struct AttentionCase {
    members: usize,
    /// The numbers of queries and of keys, the size of a head, and the size of a value.
    sizes: [usize; 4],
    heads: usize,
    causal: bool,
    zero_nan: bool,
    /// Whether the mask is boolean, and which of its axes are collapsed.
    mask: Option<(bool, u8)>,
    /// For each head of keys, the end of query 0's range and the length of every range. They replace `causal` and
    /// the mask.
    ranges: Option<[(i32, i32); 2]>,
    stored: [TestStorage; 4],
}

fn case(queries: &'static [usize], keys: &'static [usize]) -> impl Strategy<Value = AttentionCase> {
    let features = || select(&[1, 6, 16, 32, 40][..]);
    let sizes = [select(queries), select(keys), features(), features()];
    let stored = [(); 4].map(|()| storage());
    let range = || {
        (
            select(&[-40, 0, 1, 30, 100, 1000][..]),
            select(&[0, 1, 20, 70, 2000, 2000][..]),
        )
    };
    (
        select(&[1, 2, 2, 7][..]),
        sizes,
        0..3_usize,
        any::<(bool, bool, Option<(bool, u8)>)>(),
        prop::option::weighted(0.4, [range(), range()]),
        stored,
    )
        .prop_map(
            |(members, sizes, heads, (causal, zero_nan, mask), ranges, stored)| AttentionCase {
                members,
                sizes,
                heads,
                causal,
                zero_nan,
                mask,
                ranges,
                stored,
            },
        )
}

impl AttentionCase {
    fn call(&self, dtype: DType) -> (Op, Vec<Viewed>) {
        let Self {
            members,
            sizes: [queries, keys, head_size, value_size],
            heads,
            stored,
            ..
        } = *self;
        let shapes = [
            [2, members, queries, head_size],
            [2, 1, keys, head_size],
            [2, 1, keys, value_size],
        ];
        let mut inputs: Vec<_> = stored
            .iter()
            .zip(shapes)
            .map(|(stored, shape)| stored.tensor(dtype, &shape))
            .collect();
        let mut scoring = Scoring::scaled(0.3);
        // The planner merges these into the scale only for `f16`.
        if dtype != DType::F16 {
            scoring.query_scale = 0.25.into();
            scoring.key_scale = 3.0.into();
        }
        scoring.causal = self.causal;
        scoring.zero_nan = self.zero_nan;
        if let Some((is_boolean, ones)) = self.mask {
            let hidden = Arg::Constant(f32::NEG_INFINITY.into(), dtype);
            let (mask_type, adjustment) = match is_boolean {
                true => (
                    DType::Bool,
                    Expr::new(Function::Select, [Arg::Input(1), Arg::Input(0), hidden]),
                ),
                false => (dtype, plus_mask()),
            };
            scoring.adjustment = adjustment;
            inputs
                .push(stored[3].tensor(mask_type, &collapsed(&[2, members, queries, keys], ones)));
        }
        if let Some(ranges) = self.ranges {
            scoring.causal = false;
            scoring.has_ranges = true;
            let mut bounds = Vec::new();
            for (first_end, length) in ranges {
                for end in (first_end..).take(queries) {
                    bounds.extend([end - length, end]);
                }
            }
            inputs.push(HostTensor::new(&bounds, [2, 1, queries, 2]).unwrap().into());
        }
        (
            Op::Attention(ops::Attention { scoring, heads })
                .with_epilogue(Expr::unary(Function::Neg))
                .unwrap(),
            inputs,
        )
    }
}

/// Checks the cooperative kernel with one of its tiles, or with the last if that one does not fit.
fn check_on_matrices(style: MatrixStyle, tile: usize, op: Op, inputs: &[Viewed]) {
    check_cooperative(style, op, inputs, |device, call| {
        cooperative_among(&MATRIX_TILES[tile..=tile], 0, device, call)
            .or_else(|_| smallest_cooperative(device, call))
    });
}

fn plus_mask() -> Expr {
    Expr::IDENTITY.then(Function::Add, Arg::Input(1))
}

proptest! {
    #![proptest_config(cases(12))]

    #[test]
    fn tiled(portable: bool, dtype in select(FLOATS), tile in select(TILES), case in case(&[5, 33, 70], &[1, 31, 64, 133])) {
        let (op, inputs) = case.call(dtype);
        // The last tile fits any device.
        let plan = |device: &Capabilities, call: &Call| {
            tiled_among(&[tile], device, call).or_else(|_| tiled_among(&TILES[TILES.len() - 1..], device, call))
        };
        check_with(gpu(portable), op, &inputs, plan);
    }

    #[test]
    fn by_rows(portable: bool, compute_units in select(&[2, 100][..]), dtype in select(FLOATS), case in case(&[1, 1, 3], &[0, 1, 50, 257, 1100])) {
        let (op, inputs) = case.call(dtype);
        // The size of the device decides whether queries share a workgroup.
        let plan = |device: &Capabilities, call: &Call| {
            let mut device = device.clone();
            device.compute_units = compute_units;
            attention_by_rows(&device, call)
        };
        check_with(gpu(portable), op, &inputs, plan);
    }

    #[test]
    fn cooperative(style in matrix_style(), tile in 0..MATRIX_TILES.len(), case in case(&[5, 64, 70, 200], &[1, 31, 64, 133])) {
        let (op, inputs) = case.call(DType::F16);
        check_on_matrices(style, tile, op, &inputs);
    }
}

#[test]
fn hidden_rows_nan_and_infinity_give_what_they_give_on_the_cpu() {
    let nan = f32::NAN;
    let inf = f32::INFINITY;
    for (dtype, queries, keys) in [
        (DType::F32, 6, 70),
        (DType::F16, 6, 70),
        (DType::F32, 3, 900),
    ] {
        // Each row has one value in its first and last key, and another in the rest.
        let rows = [
            [-inf, -inf],
            [nan, 0.0],
            [inf, 0.0],
            [f32::MIN; 2],
            [0.0, -inf],
            [-inf, 0.0],
        ];
        let mask = rows
            .iter()
            .flat_map(|row| (0..keys).map(move |key| row[usize::from(key % (keys - 1) > 0)]));
        let mask =
            HostTensor::new(&mask.collect::<Vec<_>>(), [6 / queries, queries, keys]).unwrap();
        let tensor = |seed, rows| TestStorage::dense(seed).tensor(dtype, &[6 / queries, rows, 8]);
        let mut v = tensor(3, keys);
        let spoilt = v
            .storage
            .scalars()
            .enumerate()
            .map(|(at, x)| if at == 10 { Scalar::from(nan) } else { x });
        v.storage = HostTensor::from_scalars(v.storage.ty().clone(), spoilt).unwrap();
        let inputs = [
            tensor(1, queries),
            tensor(2, keys),
            v,
            mask.cast(dtype).unwrap().into(),
        ];
        for zero_nan in [false, true] {
            let mut scoring = Scoring::scaled(0.5);
            scoring.adjustment = plus_mask();
            scoring.zero_nan = zero_nan;
            let op = Op::Attention(ops::Attention { scoring, heads: 0 });
            if dtype == DType::F16 {
                check_on_matrices(MatrixStyle::NATIVE, 0, op.clone(), &inputs);
            }
            check(gpu(false), op, &inputs);
        }
    }
}

#[test]
fn scores_that_keep_rising_rescale_the_sums() {
    let (queries, keys) = (70, 300);
    // Each row rises at its own pace, from not at all to past the range of `f16` weights within a step.
    let mask: Vec<_> = (0..queries * keys)
        .map(|at| (at / keys * (at % keys)) as f32 / 128.0)
        .collect();
    for (size, style) in [(48, MatrixStyle::GENERAL), (128, MatrixStyle::NATIVE)] {
        let case = AttentionCase {
            sizes: [queries, keys, size, size],
            ..plain()
        };
        let (op, mut inputs) = case.call(DType::F16);
        let mask = HostTensor::new(&mask, [queries, keys]).unwrap();
        inputs[3] = mask.cast(DType::F16).unwrap().into();
        check_on_matrices(style, 1, op.clone(), &inputs);
        check(gpu(false), op, &inputs);
    }
}

#[test]
fn values_near_the_limit_of_f32_do_not_overflow() {
    for queries in [1, 40] {
        let case = AttentionCase {
            sizes: [queries, 300, 8, 8],
            mask: None,
            ..plain()
        };
        let (op, mut inputs) = case.call(DType::F32);
        let shape = [2, 1, 300, 8];
        let values = vec![2e38f32; shape.iter().product()];
        inputs[2] = HostTensor::new(&values, shape).unwrap().into();
        check(gpu(false), op, &inputs);
    }
}

#[test]
fn heads_too_deep_for_a_tile_go_by_rows() {
    let case = AttentionCase {
        members: 1,
        sizes: [5, 9, 700, 300],
        ..plain()
    };
    let (op, inputs) = case.call(DType::F32);
    check(gpu(false), op, &inputs);
}

#[test]
fn a_new_length_is_the_same_shader() {
    let text = |kernel: fn(&Capabilities, &Call) -> Result<LaunchPlan>, queries, keys| {
        let (op, inputs) = AttentionCase {
            sizes: [queries, keys, 32, 32],
            ..plain()
        }
        .call(DType::F32);
        let call = Call::new(op, inputs.into_iter().map(|input| input.view).collect()).unwrap();
        kernel(gpu(false).capabilities(), &call)
            .unwrap()
            .shaders
            .remove(0)
            .text
    };
    assert!(text(tiled_attention, 3, 3) == text(tiled_attention, 15, 15));
    assert!(text(attention_by_rows, 1, 16) == text(attention_by_rows, 1, 301));
}

fn plain() -> AttentionCase {
    let stored = [1, 2, 3, 4].map(TestStorage::dense);
    AttentionCase {
        members: 2,
        sizes: [1; 4],
        heads: 2,
        causal: false,
        zero_nan: false,
        mask: Some((false, 2)),
        ranges: None,
        stored,
    }
}
