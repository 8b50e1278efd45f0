//! The matmul of a mixture of experts.

use kernscope_tensor::{DType, Result, Shape, TensorType, bail, ensure};

use super::attributes::Attributes;
use super::checks::{ensure_floats, wrong_count};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};
use super::matmul::{check_zero_points, packed_blocks};

/// Multiplies each row of `[..., k]` by the weights of the expert that was chosen for it, and gives `[..., n]`.
///
/// The inputs are, in order:
///
/// | Input | Type |
/// |---|---|
/// | The rows | `[..., k]` |
/// | The weights | `[experts, n, k]` of the rows' type, or if packed `u8[experts, n, blocks, bytes]` |
/// | If packed, the scales | Any floats, `[experts, n, blocks]` |
/// | Any zero points | As for a [`QuantisedMatMul`](super::QuantisedMatMul), with the experts first |
/// | Any bias | Any floats, `[experts, n]` |
/// | The choices | `i32[...]`. A row that chooses none of these experts is left out: a kernel need not write its result. |
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExpertMatMul {
    /// The width of a weight, if the weights are packed: 2, 3, 4 or 8. Eight weights of 3 bits fill three bytes, from
    /// the lowest bit on, and have no zero points.
    pub bits: Option<usize>,
    /// Whether packed weights have zero points.
    pub zero_points: bool,
    /// Whether there is a bias.
    pub bias: bool,
    /// The number by which the choices call the first expert. It is not 0 in a part of a call that was split.
    pub first_expert: usize,
    /// The type of the result, which may be wider than that of the operands.
    pub result: DType,
}

impl ExpertMatMul {
    /// The index of the bias among the inputs, if there is one.
    pub fn bias_input(&self) -> Option<usize> {
        self.bias.then(|| self.choices_input() - 1)
    }

    /// The index of the choices, which are the last input.
    pub fn choices_input(&self) -> usize {
        self.input_names().len() - 1
    }

    /// The index of a chosen expert among this op's `experts`, if it is one of them.
    pub fn expert_index(&self, choice: i128, experts: usize) -> Option<usize> {
        let index = usize::try_from(choice - self.first_expert as i128).ok()?;
        (index < experts).then_some(index)
    }

    fn input_names(&self) -> &'static [&'static str] {
        match (self.bits, self.zero_points, self.bias) {
            (None, _, false) => &["a", "weights", "choices"],
            (None, _, true) => &["a", "weights", "bias", "choices"],
            (Some(_), false, false) => &["a", "weights", "scales", "choices"],
            (Some(_), false, true) => &["a", "weights", "scales", "bias", "choices"],
            (Some(_), true, false) => &["a", "weights", "scales", "zero_points", "choices"],
            (Some(_), true, true) => &["a", "weights", "scales", "zero_points", "bias", "choices"],
        }
    }

    /// Checks the weights with their scales and zero points.
    fn check_weights(&self, inputs: &[TensorType], k: usize) -> Result<()> {
        let a = &inputs[0];
        let weights = &inputs[1];
        let Some(bits) = self.bits else {
            ensure!(!self.zero_points, "only packed weights have zero points");
            let fits = matches!(weights.shape[..], [_, _, length] if length == k);
            ensure!(
                fits && weights.dtype == a.dtype,
                "the weights {weights} are not {}[experts, columns, {k}]",
                a.dtype
            );
            return Ok(());
        };
        ensure!(
            [2, 3, 4, 8].contains(&bits),
            "weights have 2, 3, 4 or 8 bits, not {bits}"
        );
        let per_block = packed_blocks(a, weights, bits)?;
        let &[_, _, blocks, bytes] = &weights.shape[..] else {
            bail!(
                Invalid,
                "the weights {weights} are not u8[experts, columns, blocks, bytes]"
            );
        };
        ensure!(
            blocks == 1 || bytes.is_multiple_of(4),
            "the blocks of the weights {weights} are not whole words"
        );
        ensure!(
            bits != 3 || (bytes.is_multiple_of(3) && !self.zero_points),
            "weights of 3 bits take blocks of a multiple of eight, and no zero points"
        );
        let scales = &inputs[2];
        ensure!(
            scales.dtype.is_float() && scales.shape == per_block,
            "the scales are {scales}, not floats of the shape {per_block}"
        );
        if self.zero_points {
            check_zero_points(&inputs[3], scales, bits)?;
        }
        Ok(())
    }
}

impl Definition for ExpertMatMul {
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("ExpertMatMul", OpKind::Contraction, self.input_names())
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        if inputs.len() != self.choices_input() + 1 {
            return Err(wrong_count("ExpertMatMul", inputs));
        }
        let a = &inputs[0];
        ensure_floats(a)?;
        ensure!(self.result.is_float(), "it cannot give {}", self.result);
        let &[ref rows @ .., k @ (1..)] = &a.shape[..] else {
            bail!(Invalid, "{a} has nothing to sum over");
        };
        self.check_weights(inputs, k)?;
        let experts = inputs[1].shape[0];
        let n = inputs[1].shape[1];
        ensure!(experts > 0, "there are no experts to choose from");
        if let Some(bias) = self.bias_input().map(|index| &inputs[index]) {
            ensure!(
                bias.dtype.is_float() && bias.shape == [experts, n],
                "the bias is {bias}, not floats of the shape [{experts}, {n}]"
            );
        }
        let choices = &inputs[self.choices_input()];
        let per_row = TensorType::new(DType::I32, Shape::from(rows));
        ensure!(
            *choices == per_row,
            "the choices are {choices}, not {per_row}"
        );
        Ok(vec![TensorType::new(self.result, [rows, &[n]].concat())])
    }

    /// Which experts are read is data. The bytes are those of the number that even choices would reach.
    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let choices = self.choices_input();
        let a = &inputs[0].shape;
        let experts = inputs[1].shape[0] as u64;
        let rows = inputs[choices].shape.elements() as u64;
        let per_expert = cost::bytes(&inputs[1..choices]) / experts;
        let flops = cost::per_element(&outputs[0], 2 * a[a.rank() - 1]);
        let activations = [inputs[0].clone(), inputs[choices].clone()];
        let mut cost = cost::touching_all(flops, &activations, outputs);
        cost.bytes = cost.bytes.saturating_add(per_expert * rows.min(experts));
        cost
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::PerElement
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        let (of_rows, of_weights) = if axis + 1 < rank {
            (Some(axis), None)
        } else {
            (None, Some(1))
        };
        let mut axes = vec![of_weights; inputs.len()];
        axes[0] = of_rows;
        axes[self.choices_input()] = of_rows;
        Some(axes)
    }
}
