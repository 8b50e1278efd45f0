//! The matmul of a mixture of experts.

use kernscope_graph::{Op, ops};
use kernscope_tensor::DType;
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, check_with, gpu};
use super::matrix_units::{check_cooperative, matrix_style};
use super::tensors::{FLOATS, TestStorage, Viewed, storage};
use crate::kernels::matmul::{cooperative_experts, tiled_experts};

#[derive(Clone, Debug)]
struct ExpertCase {
    tokens: usize,
    experts: usize,
    n: usize,
    k: usize,
    /// The bits of a weight, and the weights of a block unless a column is one block.
    packing: Option<(usize, Option<usize>)>,
    /// Whether any zero points are packed.
    zero_points: Option<bool>,
    bias: bool,
    has_wide_scales: bool,
    /// Whether most rows choose one expert.
    is_skewed: bool,
    stored: [TestStorage; 5],
}

prop_compose! {
    fn expert_case(tokens: std::ops::Range<usize>)(
        (tokens, experts) in (tokens, 3..7_usize),
        n in prop_oneof![1..70_usize, Just(132)],
        k in prop_oneof![1..150_usize, Just(128)],
        packing in prop::option::weighted(0.7, (select(&[2, 3, 4, 8][..]), prop::option::of(select(&[16, 32, 64][..])))),
        zero_points: Option<bool>,
        [bias, has_wide_scales, is_skewed] in any::<[bool; 3]>(),
        stored in [storage(), storage(), storage(), storage(), storage()],
    ) -> ExpertCase {
        let zero_points = zero_points.filter(|_| !matches!(packing, Some((3, _))));
        ExpertCase { tokens, experts, n, k, packing, zero_points, bias, has_wide_scales, is_skewed, stored }
    }
}

impl ExpertCase {
    fn call(&self, dtype: DType) -> (Op, Vec<Viewed>) {
        let Self {
            tokens,
            experts,
            n,
            k,
            stored,
            ..
        } = *self;
        let mut inputs = vec![stored[0].tensor(dtype, &[tokens, 2, k])];
        match self.packing {
            None => inputs.push(stored[1].tensor(dtype, &[experts, n, k])),
            Some((bits, block)) => inputs.extend(self.packed_weights(dtype, bits, block)),
        }
        if self.bias {
            inputs.push(stored[4].tensor(dtype, &[experts, n]));
        }
        let choice = |random: &mut fastrand::Rng| {
            let is_favourite = self.is_skewed && random.u8(..8) > 0;
            let any = random.i64(0..experts as i64);
            if is_favourite { 1 } else { any }.into()
        };
        inputs.push(stored[4].tensor_of(DType::I32, &[tokens, 2], choice));
        let op = ops::ExpertMatMul {
            bits: self.packing.map(|(bits, _)| bits),
            zero_points: self.packing.is_some() && self.zero_points.is_some(),
            bias: self.bias,
            first_expert: 0,
            result: if self.bias { dtype } else { DType::F32 },
        };
        (op.into(), inputs)
    }

    fn packed_weights(&self, dtype: DType, bits: usize, block: Option<usize>) -> Vec<Viewed> {
        let block = match (bits, block) {
            (3, Some(block)) => 2 * block,
            (3, None) => self.k.next_multiple_of(8),
            _ => block.unwrap_or(self.k),
        };
        let blocks = self.k.div_ceil(block);
        let shape = |last: &[usize]| [&[self.experts, self.n], last].concat();
        let scale_type = if self.has_wide_scales {
            DType::F32
        } else {
            dtype
        };
        // With so few digits, a weight is the same whether or not a kernel rounds it to 16 bits.
        let scale = |random: &mut fastrand::Rng| {
            (f64::from(random.i8(-3..4)) / f64::from(1 << bits)).into()
        };
        let mut inputs = vec![
            self.stored[1].tensor(DType::U8, &shape(&[blocks, (block * bits).div_ceil(8)])),
            self.stored[2].tensor_of(scale_type, &shape(&[blocks]), scale),
        ];
        let level = |random: &mut fastrand::Rng| f64::from(random.u8(..4)).into();
        inputs.extend(self.zero_points.map(|is_packed| {
            if is_packed {
                self.stored[3].tensor(DType::U8, &shape(&[(blocks * bits).div_ceil(8)]))
            } else {
                self.stored[3].tensor_of(scale_type, &shape(&[blocks]), level)
            }
        }));
        inputs
    }
}

proptest! {
    #![proptest_config(cases(8))]

    #[test]
    fn experts_with_few_rows(portable: bool, dtype in select(FLOATS), case in expert_case(1..4)) {
        let (op, inputs) = case.call(dtype);
        check(gpu(portable), op, &inputs);
    }

    #[test]
    fn experts_in_tiles(portable: bool, dtype in select(FLOATS), case in expert_case(1..200)) {
        let (op, inputs) = case.call(dtype);
        check_with(gpu(portable), op, &inputs, tiled_experts);
    }

    #[test]
    fn experts_in_cooperative_tiles(style in matrix_style(), case in expert_case(1..200)) {
        let (op, inputs) = case.call(DType::F16);
        check_cooperative(style, op, &inputs, cooperative_experts);
    }
}
