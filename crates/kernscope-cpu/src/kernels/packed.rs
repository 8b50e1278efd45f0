//! Matmuls of packed weights, and of the weights of chosen experts.

use kernscope_graph::ops::{ExpertMatMul, QuantisedMatMul, WeightCoding};
use kernscope_tensor::{DType, HostTensor, Result, TensorType};

use super::elements::{append_f64s, element, generate, to_f64s};
use super::matmul::{matmul_by_columns, transposed_product};

/// Packed weights as a list of columns, whatever their leading axes are.
struct PackedColumns<'a> {
    codes: &'a HostTensor,
    scales: &'a HostTensor,
    zero_points: Option<&'a HostTensor>,
    bits: usize,
    coding: WeightCoding,
    /// The table of a coding that has one.
    table: Vec<f64>,
}

impl PackedColumns<'_> {
    /// Appends the first `k` weights of a column.
    fn unpack(&self, column: usize, k: usize, weights: &mut Vec<f64>) {
        let rank = self.codes.shape().rank();
        let blocks = self.codes.shape()[rank - 2];
        let block_bytes = self.codes.shape()[rank - 1];
        let block_length = block_bytes * 8 / self.bits;
        let bytes = &self.codes.bytes()[column * blocks * block_bytes..];
        let scale = |block: usize| {
            let index = (column * blocks + block) / self.coding.blocks_per_scale();
            element(self.scales, index).to_f64()
        };
        let zero_point = |block: usize| match self.zero_points {
            None => f64::from(1 << (self.bits - 1)),
            Some(packed) if packed.dtype() == DType::U8 => {
                let first = column * (blocks * self.bits).div_ceil(8);
                f64::from(self.code(&packed.bytes()[first..], block))
            }
            Some(plain) => element(plain, column * blocks + block).to_f64(),
        };
        if self.coding == WeightCoding::Indexed {
            for (at, &block) in self.table.iter().enumerate() {
                let block = (block as usize).min(blocks - 1);
                weights.push((f64::from(self.code(bytes, at)) - zero_point(block)) * scale(block));
            }
            return;
        }
        for block in 0..blocks {
            let rows = block * block_length..k.min((block + 1) * block_length);
            let scale = scale(block);
            if matches!(self.coding, WeightCoding::Codebook { .. }) {
                // The two codes of a byte are the other way round.
                let entry = |at: usize| self.table[usize::from(self.code(bytes, at ^ 1))];
                weights.extend(rows.map(|at| entry(at) * scale));
            } else {
                let zero = zero_point(block);
                weights.extend(rows.map(|at| (f64::from(self.code(bytes, at)) - zero) * scale));
            }
        }
    }

    /// The code at an index, where each byte is filled from its low bits.
    fn code(&self, bytes: &[u8], at: usize) -> u8 {
        let mask = u8::MAX >> (8 - self.bits);
        let byte = at * self.bits / 8;
        let shift = at * self.bits % 8;
        let mut code = bytes[byte] >> shift;
        // Only a code of 3 bits can reach into the next byte.
        if shift + self.bits > 8 {
            code |= bytes[byte + 1] << (8 - shift);
        }
        code & mask
    }
}

pub(super) fn quantised_matmul(
    op: &QuantisedMatMul,
    inputs: &[HostTensor],
    ty: &TensorType,
) -> Result<HostTensor> {
    let a = &inputs[0];
    let columns = PackedColumns {
        codes: &inputs[1],
        scales: &inputs[2],
        zero_points: op.zero_points.then(|| &inputs[3]),
        bits: op.bits,
        coding: op.coding,
        table: match op.coding {
            WeightCoding::Uniform => Vec::new(),
            WeightCoding::Indexed | WeightCoding::Codebook { .. } => {
                to_f64s(&inputs[inputs.len() - 1])?
            }
        },
    };
    let k = a.shape()[a.shape().rank() - 1];
    matmul_by_columns(a, ty, |column, weights| columns.unpack(column, k, weights))
}

/// Each expert multiplies all of its rows at once, and one that has none is not read.
pub(super) fn expert_matmul(
    op: &ExpertMatMul,
    inputs: &[HostTensor],
    ty: &TensorType,
) -> Result<HostTensor> {
    let a = &inputs[0];
    let weights = &inputs[1];
    let experts = weights.shape()[0];
    let n = weights.shape()[1];
    let k = a.shape()[a.shape().rank() - 1];
    let packed = op.bits.map(|bits| PackedColumns {
        codes: weights,
        scales: &inputs[2],
        zero_points: op.zero_points.then(|| &inputs[3]),
        bits,
        coding: WeightCoding::Uniform,
        table: Vec::new(),
    });

    let mut rows_of_experts = vec![Vec::new(); experts];
    // For each row, its expert and its place among that expert's rows.
    let mut places = Vec::new();
    for (row, choice) in inputs[op.choices_input()].scalars().enumerate() {
        let expert = op.expert_index(choice.to_i128(), experts);
        places.push(expert.map(|expert| (expert, rows_of_experts[expert].len())));
        if let Some(expert) = expert {
            rows_of_experts[expert].push(row);
        }
    }

    let mut products = vec![Vec::new(); experts];
    for (expert, rows) in rows_of_experts.iter().enumerate() {
        if rows.is_empty() {
            continue;
        }
        products[expert] = transposed_product(a, rows, n, |column, unpacked| {
            let column = expert * n + column;
            match &packed {
                Some(packed) => packed.unpack(column, k, unpacked),
                None => append_f64s(weights, column * k..(column + 1) * k, unpacked),
            }
        })?;
    }

    let bias = op.bias_input().map(|index| &inputs[index]);
    generate(ty, || {
        |index| {
            let Some((expert, place)) = places[index / n] else {
                return f64::NAN.into();
            };
            let column = index % n;
            let sum = products[expert][column * rows_of_experts[expert].len() + place];
            let bias = bias.map_or(0.0, |bias| element(bias, expert * n + column).to_f64());
            (sum + bias).into()
        }
    })
}
