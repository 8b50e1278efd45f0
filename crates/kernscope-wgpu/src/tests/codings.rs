//! Packed weights whose codes go through a table.

use kernscope_graph::Op;
use kernscope_graph::ops::{QuantisedMatMul, WeightCoding};
use kernscope_tensor::DType;
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, check_with, gpu};
use super::matrix_units::{check_cooperative, matrix_style};
use super::tensors::{FLOATS, TestStorage, Viewed, storage};
use crate::kernels::matmul::{cooperative, untiled};

#[derive(Clone, Debug)]
struct CodingCase {
    op: QuantisedMatMul,
    sizes: [usize; 3],
    block: usize,
    stored: [TestStorage; 4],
}

fn op_and_block() -> impl Strategy<Value = (QuantisedMatMul, usize)> {
    let op = |coding, bits, zero_points| QuantisedMatMul {
        bits,
        zero_points,
        coding,
    };
    let indexed = (select(&[2, 4, 8][..]), any::<bool>())
        .prop_map(move |(bits, zero_points)| op(WeightCoding::Indexed, bits, zero_points));
    let codebook = select(&[1, 2, 8][..]).prop_map(move |blocks_per_scale| {
        op(WeightCoding::Codebook { blocks_per_scale }, 4, false)
    });
    prop_oneof![
        (indexed, select(&[16, 32, 64][..])),
        (codebook, select(&[2, 16, 64][..])),
    ]
}

prop_compose! {
    /// The rows reach the kernel for decoding, the tiles, and the unpacking to scratch memory.
    fn coding_case()(
        (op, block) in op_and_block(),
        m in select(&[1, 3, 40, 515][..]),
        [n, k] in [1..40_usize, 1..150],
        stored in [storage(), storage(), storage(), storage()],
    ) -> CodingCase {
        CodingCase { op, sizes: [m, n, k], block, stored }
    }
}

impl CodingCase {
    fn call(&self, dtype: DType) -> (Op, Vec<Viewed>) {
        let [m, n, k] = self.sizes;
        let bits = self.op.bits;
        let blocks = k.div_ceil(self.block);
        // With so few digits, a weight is the same whether or not a kernel rounds it to 16 bits.
        let few_digits = |random: &mut fastrand::Rng| {
            (f64::from(random.i8(-3..4)) / f64::from(1 << bits)).into()
        };
        let scales = match self.op.coding.blocks_per_scale() {
            1 => vec![n, blocks],
            shared => vec![(n * blocks).div_ceil(shared)],
        };
        let mut inputs = vec![
            self.stored[0].tensor(dtype, &[m, k]),
            self.stored[1].tensor(DType::U8, &[n, blocks, self.block * bits / 8]),
            self.stored[2].tensor_of(dtype, &scales, few_digits),
        ];
        if self.op.zero_points {
            inputs.push(self.stored[2].tensor(DType::U8, &[n, (blocks * bits).div_ceil(8)]));
        }
        let table = self.stored[3];
        inputs.push(if self.op.coding == WeightCoding::Indexed {
            table.tensor_of(DType::I32, &[k], |random| {
                random.i64(-1..=blocks as i64).into()
            })
        } else {
            table.tensor_of(DType::F32, &[16], |random| {
                f64::from(random.i8(-20..20)).into()
            })
        });
        (self.op.clone().into(), inputs)
    }
}

proptest! {
    #![proptest_config(cases(6))]

    #[test]
    fn codes_through_a_table(portable: bool, dtype in select(FLOATS), case in coding_case()) {
        let (op, inputs) = case.call(dtype);
        check(gpu(portable), op.clone(), &inputs);
        check_with(gpu(portable), op, &inputs, untiled);
    }

    #[test]
    fn codes_through_a_table_in_cooperative_tiles(style in matrix_style(), case in coding_case()) {
        let (op, inputs) = case.call(DType::F16);
        check_cooperative(style, op, &inputs, cooperative);
    }
}
