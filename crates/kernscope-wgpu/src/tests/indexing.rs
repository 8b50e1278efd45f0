//! Gather and scatter.

use kernscope_graph::{Op, Reduction, ops};
use kernscope_tensor::{DType, HostTensor, Shape};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, gpu};
use super::tensors::{ALL, NUMBERS, TestStorage, Viewed, shape, storage};

/// A table's shape and axis, and indices into it.
#[derive(Debug)]
struct IndexingCase {
    shape: Shape,
    axis: usize,
    indices: (DType, Vec<usize>, TestStorage),
}

impl IndexingCase {
    fn indices(&self) -> Viewed {
        let (dtype, shape, stored) = &self.indices;
        let entries = self.shape[self.axis] as i64;
        let least = if dtype.is_signed() { -entries } else { 0 };
        stored.tensor_of(*dtype, shape, |random| random.i64(least..entries).into())
    }

    fn scatter(
        &self,
        portable: bool,
        dtype: DType,
        reduction: Option<Reduction>,
        stored: [TestStorage; 2],
    ) {
        let Self {
            shape,
            axis,
            indices,
        } = self;
        let picked = [&shape[..*axis], &indices.1, &shape[axis + 1..]].concat();
        let inputs = [
            stored[0].tensor(dtype, shape),
            self.indices(),
            stored[1].tensor(dtype, &picked),
        ];
        check(
            gpu(portable),
            Op::Scatter(ops::Scatter {
                axis: *axis,
                reduction,
            }),
            &inputs,
        );
    }
}

prop_compose! {
    fn indexing_case()(
        shape in shape(1..=3),
        axis in 0..6_usize,
        indices in (select(&[DType::I32, DType::I64, DType::U32][..]), shape(0..=2), storage()),
    ) -> IndexingCase {
        let axis = axis % shape.len();
        IndexingCase { shape: Shape::from(&shape[..]).with(axis, shape[axis].max(1)), axis, indices }
    }
}

proptest! {
    #![proptest_config(cases(28))]

    #[test]
    fn take_along(
        portable: bool,
        dtype in select(ALL),
        shape in shape(1..=4),
        (axis, places) in (0..12_usize, 0..7_usize),
        stored in [storage(), storage()],
    ) {
        let axis = axis % shape.len();
        let shape = Shape::from(shape);
        prop_assume!(shape[axis] > 0);
        let position = |random: &mut fastrand::Rng| random.i64(-1..=shape[axis] as i64).into();
        let positions = stored[1].tensor_of(DType::I64, &shape.with(axis, places), position);
        check(gpu(portable), ops::TakeAlong { axis }.into(), &[stored[0].tensor(dtype, &shape), positions]);
    }

    #[test]
    fn gather(portable: bool, dtype in select(ALL), case in indexing_case(), stored in storage()) {
        check(gpu(portable), Op::Gather(ops::Gather { axis: case.axis }), &[stored.tensor(dtype, &case.shape), case.indices()]);
    }

    #[test]
    fn scatter(portable: bool, dtype in select(ALL), case in indexing_case(), stored in [storage(), storage()]) {
        case.scatter(portable, dtype, None, stored);
    }

    #[test]
    fn scatter_with_a_reduction(
        portable: bool,
        dtype in select(NUMBERS),
        reduction in select(&[Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min][..]),
        case in indexing_case(),
        stored in [storage(), storage()],
    ) {
        case.scatter(portable, dtype, Some(reduction), stored);
    }
}

#[test]
fn any_number_of_updates_may_go_to_few_entries_or_to_many() {
    for (entries, count) in [(3, 0), (1, 256), (3, 200_003), (50_000, 100_000)] {
        let indices = (DType::I64, vec![count], TestStorage::dense(0));
        let case = IndexingCase {
            shape: [2, entries, 2].into(),
            axis: 1,
            indices,
        };
        for reduction in [None, Some(Reduction::Sum)] {
            case.scatter(true, DType::I16, reduction, [1, 2].map(TestStorage::dense));
        }
    }
}

#[test]
fn an_index_out_of_range_gives_the_references_error() {
    let tensor = |shape: &[usize]| TestStorage::dense(0).tensor(DType::F32, shape);
    let wide =
        [5, -6, 1 << 32, -(1 << 32), i64::MIN].map(|index| HostTensor::new(&[0, index, 1], [3]));
    let narrow = [
        HostTensor::new(&[-6_i32], []),
        HostTensor::new(&[u32::MAX], []),
    ];
    for indices in wide.into_iter().chain(narrow).map(Result::unwrap) {
        let updates = tensor(&[&[2], &indices.shape()[..], &[9]].concat());
        let inputs = [tensor(&[2, 5, 9]), indices.into(), updates];
        check(gpu(true), Op::Gather(ops::Gather { axis: 1 }), &inputs[..2]);
        for reduction in [None, Some(Reduction::Max)] {
            check(
                gpu(true),
                Op::Scatter(ops::Scatter { axis: 1, reduction }),
                &inputs,
            );
        }
    }
}
