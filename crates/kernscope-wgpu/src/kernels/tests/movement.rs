use kernscope_graph::Op;
use kernscope_tensor::{DType, Scalar, Shape};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, gpu};
use super::tensors::{ALL, shape, size, storage};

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
    fn bitcast(portable: bool, dtype in select(ALL), shape in shape(0..=3), stored in storage()) {
        let alike = |to: &&DType| to.size() == dtype.size() && to.is_integer() && **to != dtype;
        check(gpu(portable), Op::Bitcast(*ALL.iter().find(alike).unwrap()), &[stored.tensor(dtype, &shape)]);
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
