use kernscope_graph::Op;
use kernscope_tensor::{DType, HostTensor, Scalar, Shape};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, gpu};
use super::tensors::{ALL, Storage, shape, size, storage};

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
        parts in prop::collection::vec((size(), storage()), 1..4),
    ) {
        let (axis, shape) = (axis % shape.len(), Shape::from(shape));
        let inputs: Vec<_> = parts.iter().map(|(size, stored)| stored.tensor(dtype, &shape.with(axis, *size))).collect();
        check(gpu(portable), Op::Concat { axis }, &inputs);
    }

    #[test]
    fn gather(
        portable: bool,
        (dtype, index_type) in (select(ALL), select(&[DType::I32, DType::I64, DType::U32][..])),
        (shape, picks) in (shape(1..=3), shape(0..=2)),
        axis in 0..6_usize,
        stored in [storage(), storage()],
    ) {
        let axis = axis % shape.len();
        let shape = Shape::from(&shape[..]).with(axis, shape[axis].max(1));
        let entries = shape[axis] as i64;
        let least = if index_type.is_signed() { -entries } else { 0 };
        let indices = stored[1].tensor_of(index_type, &picks, |random| random.i64(least..entries).into());
        check(gpu(portable), Op::Gather { axis }, &[stored[0].tensor(dtype, &shape), indices]);
    }

    #[test]
    fn find_non_finite(
        portable: bool,
        dtype in select(&[DType::F16, DType::BF16, DType::F32, DType::F64][..]),
        shape in (1..40_usize, 1..300_usize),
        rarity in select(&[3, 500, 100_000][..]),
        stored in storage(),
    ) {
        let special = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let value = |random: &mut fastrand::Rng| Scalar::Float(*special.get(random.usize(..rarity)).unwrap_or(&-65504.0));
        check(gpu(portable), Op::FindNonFinite, &[stored.tensor_of(dtype, &[shape.0, shape.1], value)]);
    }
}

#[test]
fn an_index_out_of_range_gives_the_references_error() {
    let table = Storage::dense(0).tensor(DType::F32, &[2, 5, 9]);
    let wide = [5, -6, 1 << 32, -(1 << 32), i64::MIN].map(|index| HostTensor::new(&[0, index, 1], [3]));
    let narrow = [HostTensor::new(&[-6_i32], []), HostTensor::new(&[u32::MAX], [])];
    for indices in wide.into_iter().chain(narrow) {
        check(gpu(true), Op::Gather { axis: 1 }, &[table.clone(), indices.unwrap().into()]);
    }
}
