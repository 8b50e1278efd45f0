//! Copies, concatenation, and the statistics of a tensor.

use kernscope_graph::{Op, ops};
use kernscope_tensor::{DType, Scalar, Shape};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, check_with, gpu};
use super::tensors::{ALL, FLOATS, TestStorage, Viewed, shape, size, storage};
use crate::kernels::{map, movement};

/// A shape of `[planes, sides..., inner]`, and a new length for each side.
fn images() -> impl Strategy<Value = (Vec<usize>, Vec<usize>)> {
    let sides = prop::collection::vec((1..9_usize, 1..14_usize), 1..=2);
    (
        select(&[1, 3, 9, 37][..]),
        sides,
        select(&[1, 1, 1, 3, 4, 68, 260][..]),
    )
        .prop_map(|(planes, sides, inner)| {
            let (old, new): (Vec<_>, Vec<_>) = sides.into_iter().unzip();
            ([&[planes], &old[..], &[inner]].concat(), new)
        })
}

/// Indices, of which some lie before any axis of [`images`] and some after it.
fn index_table(stored: TestStorage, taps: usize, length: usize) -> Viewed {
    stored.tensor_of(DType::I32, &[taps, length], |random| {
        Scalar::Int(random.i128(-1..9))
    })
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn copy(portable: bool, dtype in select(ALL), shape in shape(0..=4), stored in storage()) {
        check(gpu(portable), Op::COPY, &[stored.tensor(dtype, &shape)]);
    }

    #[test]
    fn concat(
        portable: bool,
        dtype in select(ALL),
        shape in shape(1..=3),
        axis in 0..6_usize,
        parts in prop::collection::vec((size(), storage()), 1..7),
    ) {
        let axis = axis % shape.len();
        let shape = Shape::from(shape);
        let inputs: Vec<_> = parts.iter().map(|(size, stored)| stored.tensor(dtype, &shape.with(axis, *size))).collect();
        check(gpu(portable), Op::Concat(ops::Concat { axis }), &inputs);
    }

    #[test]
    fn resample_by_copying(portable: bool, dtype in select(ALL), (shape, lengths) in images(), stored in [storage(), storage()]) {
        let mut inputs = vec![stored[0].tensor(dtype, &shape)];
        inputs.extend(lengths.iter().map(|&length| index_table(stored[1], 1, length)));
        inputs.push(TestStorage::dense(9).tensor(dtype, &[]));
        let op = ops::Resample { axes: 1..1 + lengths.len(), weighted: false };
        check(gpu(portable), op.into(), &inputs);
    }

    #[test]
    fn resample_by_blending(
        portable: bool,
        dtype in prop_oneof![4 => select(FLOATS), 1 => Just(DType::F64)],
        (shape, lengths) in images(),
        taps in [1..=4_usize, 1..=4_usize],
        stored in [storage(), storage()],
    ) {
        let taps = if lengths.len() == 1 { [taps[0] * taps[1], 1] } else { taps };
        let tables = || taps.into_iter().zip(&lengths);
        let weight = |random: &mut fastrand::Rng| Scalar::Float(random.f64() / 4.0);
        let mut inputs = vec![stored[0].tensor(dtype, &shape)];
        inputs.extend(tables().map(|(taps, &length)| index_table(stored[1], taps, length)));
        inputs.extend(tables().map(|(taps, &length)| stored[1].tensor_of(dtype.arithmetic(), &[taps, length], weight)));
        let op = ops::Resample { axes: 1..1 + lengths.len(), weighted: true };
        check(gpu(portable), op.into(), &inputs);
    }

    #[test]
    fn bitcast(portable: bool, dtype in select(ALL), shape in shape(0..=3), stored in storage()) {
        let alike = |to: &&DType| to.size() == dtype.size() && to.is_integer() && **to != dtype;
        check(gpu(portable), Op::Bitcast(ops::Bitcast { dtype: *ALL.iter().find(alike).unwrap() }), &[stored.tensor(dtype, &shape)]);
    }

    #[test]
    fn tensor_statistics(
        portable: bool,
        dtype in select(&[DType::F16, DType::BF16, DType::F32, DType::F64][..]),
        shape in (1..40_usize, 1..300_usize),
        offset in select(&[-65504.0, -50.0, 0.0][..]),
        rarity in select(&[3, 500, 100_000][..]),
        stored in storage(),
    ) {
        let special = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let value = |random: &mut fastrand::Rng| Scalar::Float(special.get(random.usize(..rarity)).copied().unwrap_or(offset + 100.0 * random.f64()));
        check(gpu(portable), Op::from(ops::ComputeStatistics), &[stored.tensor_of(dtype, &[shape.0, shape.1], value)]);
    }
}

#[test]
fn transposes_cover_ragged_tiles_and_merged_axes() {
    let cases: [(DType, &[usize], &[usize]); 4] = [
        (DType::F32, &[67, 130], &[1, 0]),
        (DType::F16, &[2, 20, 5, 7], &[0, 2, 3, 1]),
        (DType::U8, &[3, 4, 6, 70], &[0, 3, 1, 2]),
        (DType::I32, &[5, 7, 17], &[2, 1, 0]),
    ];
    for (dtype, shape, order) in cases {
        let mut x = TestStorage::dense(6).tensor(dtype, shape);
        x.view.layout = x.view.layout.permute(order).unwrap();
        check_with(gpu(false), Op::COPY, &[x], movement::transpose);
    }
}

#[test]
fn a_large_copy_gives_each_thread_several_vec4s() {
    for dtype in [DType::F32, DType::F16] {
        check_with(
            gpu(false),
            Op::COPY,
            &[TestStorage::dense(7).tensor(dtype, &[21_001])],
            |capabilities, call| {
                let mut capabilities = capabilities.clone();
                capabilities.compute_units = 1;
                map::map(&capabilities, call)
            },
        );
    }
}

#[test]
fn a_large_resampling_gives_each_thread_several_rounds_of_planes() {
    // A plane of the second size is not whole vec4s.
    for length in [4000, 4001] {
        let inputs = [
            TestStorage::dense(3).tensor(DType::F16, &[70, 50]),
            index_table(TestStorage::dense(4), 1, length),
            TestStorage::dense(5).tensor(DType::F16, &[]),
        ];
        let op = ops::Resample {
            axes: 1..2,
            weighted: false,
        };
        check_with(gpu(false), op.into(), &inputs, |capabilities, call| {
            let mut capabilities = capabilities.clone();
            capabilities.compute_units = 1;
            movement::resample(&capabilities, call)
        });
    }
}

#[test]
fn an_enlarged_image_reuses_the_rows_that_a_thread_holds() {
    for (dtype, planes, taps) in [(DType::F16, 37, 2), (DType::F32, 9, 4), (DType::BF16, 3, 1)] {
        let weights = |length| {
            let weight = |random: &mut fastrand::Rng| Scalar::Float(random.f64() / 4.0);
            TestStorage::dense(6).tensor_of(DType::F32, &[taps, length], weight)
        };
        // Random rows often repeat, move down by one, and jump.
        let inputs = [
            TestStorage::dense(3).tensor(dtype, &[planes, 3, 8]),
            index_table(TestStorage::dense(4), taps, 203),
            index_table(TestStorage::dense(5), taps, 200),
            weights(203),
            weights(200),
        ];
        let op = ops::Resample {
            axes: 1..3,
            weighted: true,
        };
        check_with(gpu(false), op.into(), &inputs, |capabilities, call| {
            let mut capabilities = capabilities.clone();
            capabilities.compute_units = 1;
            movement::resample(&capabilities, call)
        });
    }
}
