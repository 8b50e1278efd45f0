//! Matrix multiplication.

use kernscope_tensor::{DType, Result, Shape, TensorType, bail, ensure};

use super::attributes::Attributes;
use super::checks::{ensure_floats, exactly, wrong_count};
use super::cost::{self, Cost};
use super::definition::{
    Definition, InputAxes, OpKind, Rounding, Signature, broadcast_axis, cut_first,
};
use super::function::Function;

/// Multiplies `[..., m, k]` by `[..., k, n]`. The leading axes are broadcast.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatMul;

impl Definition for MatMul {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["MatMul"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature {
            name: "MatMul",
            kind: OpKind::Contraction,
            inputs: &["a", "b"],
            fusable_inputs: Some(2),
            expression: None,
        }
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [a, b] = exactly("MatMul", inputs)?;
        Ok(vec![matmul_type(a, b)?])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        matmul_cost(inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::PerElement
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        let is_columns = axis + 1 == rank;
        let is_rows = axis + 2 == rank;
        let left = broadcast_axis(&inputs[0], rank, axis).filter(|_| !is_columns);
        let right = broadcast_axis(&inputs[1], rank, axis).filter(|_| !is_rows);
        Some(vec![left, right])
    }
}

pub(super) fn matmul_type(a: &TensorType, b: &TensorType) -> Result<TensorType> {
    let ([a_batch @ .., m, k], [b_batch @ .., b_k, n]) = (&a.shape[..], &b.shape[..]) else {
        bail!(
            Invalid,
            "both operands need two axes: {} × {}",
            a.shape,
            b.shape
        );
    };
    ensure!(k == b_k, "inner sizes differ: {} × {}", a.shape, b.shape);
    let batch = Shape::from(a_batch)
        .broadcast(&b_batch.into())
        .map_err(|error| error.at(format_args!("the batches of {} × {}", a.shape, b.shape)))?;
    let dtype = Function::Mul.result_type(&[a.dtype, b.dtype])?;
    Ok(TensorType::new(dtype, [&batch[..], &[*m, *n]].concat()))
}

fn matmul_cost(inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
    let left = &inputs[0].shape;
    let k = left[left.rank() - 1];
    cost::touching_all(cost::per_element(&outputs[0], 2 * k), inputs, outputs)
}

/// Multiplies `[..., k]` by packed weights. See [`Tensor::quantised_matmul`](crate::Tensor::quantised_matmul).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QuantisedMatMul {
    /// The width of a weight.
    pub bits: usize,
    /// Whether zero points follow the activations, the weights and the scales.
    pub zero_points: bool,
}

impl QuantisedMatMul {
    fn input_names(&self) -> &'static [&'static str] {
        if self.zero_points {
            &["a", "weights", "scales", "zero_points"]
        } else {
            &["a", "weights", "scales"]
        }
    }
}

impl Definition for QuantisedMatMul {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["QuantisedMatMul"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature {
            name: "QuantisedMatMul",
            kind: OpKind::Contraction,
            inputs: self.input_names(),
            fusable_inputs: Some(self.input_names().len()),
            expression: None,
        }
    }

    fn attributes(&self) -> Attributes {
        Attributes::new().with("bits", self.bits as i64)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        if inputs.len() != self.input_names().len() {
            return Err(wrong_count("QuantisedMatMul", inputs));
        }
        let a = &inputs[0];
        let weights = &inputs[1];
        let scales = &inputs[2];
        let bits = self.bits;
        ensure!(
            [2, 4, 8].contains(&bits),
            "weights have 2, 4 or 8 bits, not {bits}"
        );
        ensure_floats(a)?;
        let [rows @ .., k] = &a.shape[..] else {
            bail!(Invalid, "{a} has no axis to sum over");
        };
        let (DType::U8, &[n, blocks, bytes @ (1..)]) = (weights.dtype, &weights.shape[..]) else {
            bail!(
                Invalid,
                "the weights {weights} are not u8[columns, blocks, bytes]"
            );
        };
        let needed = k.div_ceil(bytes * 8 / bits);
        ensure!(
            blocks == needed,
            "{a} needs {needed} blocks of {bits}-bit weights, but they are {weights}"
        );
        let per_block = TensorType::new(a.dtype, [n, blocks]);
        ensure!(
            *scales == per_block,
            "the scales are {scales}, not {per_block}"
        );
        if let Some(zeros) = inputs.get(3) {
            let packed = TensorType::new(DType::U8, [n, (blocks * bits).div_ceil(8)]);
            ensure!(
                *zeros == packed || zeros == scales,
                "the zero points are {zeros}, not {packed} or {scales}"
            );
        }
        Ok(vec![TensorType::new(a.dtype, [rows, &[n]].concat())])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        matmul_cost(inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::PerElement
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        if axis + 1 < rank {
            return Some(cut_first(inputs, axis));
        }
        // The columns are the first axis of the weights, the scales and the zero points.
        let mut axes = vec![Some(0); inputs.len()];
        axes[0] = None;
        Some(axes)
    }
}
