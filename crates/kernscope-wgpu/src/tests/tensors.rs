//! Strategies for awkward tensors.

use kernscope_registry::Input;
use kernscope_tensor::DType::{self, *};
use kernscope_tensor::{HostTensor, Layout, Scalar, Shape, TensorType};
use proptest::prelude::*;
use proptest::sample::select;

pub(super) const FLOATS: &[DType] = &[F32, F32, F16, BF16];
pub(super) const NUMBERS: &[DType] = &[
    F32, F32, F16, BF16, F64, I32, I64, U32, U64, I8, U8, I16, U16,
];
pub(super) const ALL: &[DType] = &[
    F32, F16, BF16, F64, I32, I64, U32, U64, I8, U8, I16, U16, Bool,
];

/// A view, and the data that it looks at.
#[derive(Clone)]
pub(super) struct Viewed {
    pub(super) storage: HostTensor,
    pub(super) view: Input,
}

impl From<HostTensor> for Viewed {
    fn from(storage: HostTensor) -> Self {
        Self {
            view: Input::dense(storage.ty()),
            storage,
        }
    }
}

/// How a tensor lies in its buffer, and the seed of its values.
#[derive(Clone, Copy, Debug)]
pub(super) struct TestStorage {
    arrangement: Arrangement,
    /// The axis that the arrangement concerns, modulo the rank.
    axis: usize,
    seed: u64,
}

#[derive(Clone, Copy, Debug)]
enum Arrangement {
    Dense,
    Innermost,
    Slice { start: usize, step: isize },
    Broadcast,
}

pub(super) fn storage() -> impl Strategy<Value = TestStorage> {
    let slice = (select(&[0, 1, 4][..]), select(&[1, 1, 2, -1][..]));
    let arrangement = prop_oneof![
        3 => Just(Arrangement::Dense),
        2 => Just(Arrangement::Innermost),
        2 => slice.prop_map(|(start, step)| Arrangement::Slice { start, step }),
        1 => Just(Arrangement::Broadcast),
    ];
    (arrangement, 0..12_usize, 0..1000_u64).prop_map(|(arrangement, axis, seed)| TestStorage {
        arrangement,
        axis,
        seed,
    })
}

/// Sizes around the widths that kernels work in, and now and then none.
pub(super) fn size() -> impl Strategy<Value = usize> {
    prop_oneof![1 => Just(0), 12 => 1..6_usize, 8 => select(&[4, 8, 12, 16, 17][..])]
}

pub(super) fn shape(ranks: std::ops::RangeInclusive<usize>) -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(size(), ranks)
}

impl TestStorage {
    pub(super) fn dense(seed: u64) -> Self {
        Self {
            arrangement: Arrangement::Dense,
            axis: 0,
            seed,
        }
    }

    /// Floats lie in ±2. Integers cover their type, but half are small, so that there are ties.
    pub(super) fn tensor(self, dtype: DType, shape: &[usize]) -> Viewed {
        self.tensor_of(dtype, shape, |random| match dtype {
            _ if dtype.is_float() => (4.0 * random.f64() - 2.0).into(),
            Bool => random.bool().into(),
            _ if random.bool() => random.i64(-3..4).into(),
            _ => random.i64(..).into(),
        })
    }

    pub(super) fn tensor_of(
        self,
        dtype: DType,
        shape: &[usize],
        value: impl Fn(&mut fastrand::Rng) -> Scalar,
    ) -> Viewed {
        let layout = self.layout(&shape.into());
        let mut random = fastrand::Rng::with_seed(self.seed);
        let values = (0..layout.span()).map(|_| value(&mut random));
        let storage =
            HostTensor::from_scalars(TensorType::new(dtype, [layout.span()]), values).unwrap();
        Viewed {
            storage,
            view: Input::new(dtype, layout),
        }
    }

    fn layout(self, shape: &Shape) -> Layout {
        let rank = shape.rank();
        let axis = self.axis % shape.rank().max(1);
        match self.arrangement {
            _ if rank == 0 => Ok(Layout::contiguous(shape)),
            Arrangement::Dense => Ok(Layout::contiguous(shape)),
            Arrangement::Innermost => {
                let stored = Layout::contiguous(
                    Layout::contiguous(shape)
                        .move_to_end(&[axis])
                        .unwrap()
                        .shape(),
                );
                stored.move_to_end(&(axis..rank - 1).collect::<Vec<_>>())
            }
            Arrangement::Slice { start, step } => {
                let length = start + shape[axis] * step.unsigned_abs() + 4;
                let first = if step > 0 { start } else { length - 1 - start };
                Layout::contiguous(shape.with(axis, length)).slice(axis, first, shape[axis], step)
            }
            Arrangement::Broadcast => Layout::contiguous(shape.with(axis, 1)).broadcast(shape),
        }
        .unwrap()
    }
}

/// A shape that broadcasts to `shape`: each bit of `ones` collapses an axis, and leading ones are dropped.
pub(super) fn collapsed(shape: &[usize], ones: u8) -> Vec<usize> {
    let sizes = shape
        .iter()
        .enumerate()
        .map(|(axis, &size)| if ones >> axis & 1 == 1 { 1 } else { size });
    sizes.skip_while(|&size| size == 1).collect()
}
