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
        Signature::new("MatMul", OpKind::Contraction, &["a", "b"]).fusable(2)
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
    /// What the codes stand for.
    pub coding: WeightCoding,
}

/// How a packed code becomes a weight. All but [`WeightCoding::Uniform`] take a table as the op's last input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WeightCoding {
    /// `(code - zero point) × scale`, by the block in which the code lies.
    Uniform,
    /// The same, by the block that a table of `i32[k]` names for the code's row, as GPTQ's reordering needs. A block
    /// that is out of range stands for the nearest one.
    Indexed,
    /// `table[code] × scale`, with a table of `f32[16]`. As in bitsandbytes, the codes have four bits, and the first of
    /// a byte has its high bits.
    Codebook {
        /// If this is more than 1, the scales are a flat list. Each is then for that many blocks in turn, which may
        /// reach from one column into the next.
        blocks_per_scale: usize,
    },
}

impl WeightCoding {
    /// How many blocks share a scale.
    pub fn blocks_per_scale(self) -> usize {
        match self {
            Self::Codebook { blocks_per_scale } => blocks_per_scale,
            Self::Uniform | Self::Indexed => 1,
        }
    }
}

impl QuantisedMatMul {
    fn input_names(&self) -> &'static [&'static str] {
        match (self.coding, self.zero_points) {
            (WeightCoding::Uniform, false) => &["a", "weights", "scales"],
            (WeightCoding::Uniform, true) => &["a", "weights", "scales", "zero_points"],
            (_, false) => &["a", "weights", "scales", "table"],
            (_, true) => &["a", "weights", "scales", "zero_points", "table"],
        }
    }

    fn check_table(&self, table: &TensorType, k: usize, block_bytes: usize) -> Result<()> {
        let expected = match self.coding {
            WeightCoding::Uniform => return Ok(()),
            WeightCoding::Indexed => {
                ensure!(
                    block_bytes.is_multiple_of(4),
                    "indexed blocks must be whole words, but have {block_bytes} bytes"
                );
                TensorType::new(DType::I32, [k])
            }
            WeightCoding::Codebook { .. } => {
                ensure!(
                    self.bits == 4 && !self.zero_points,
                    "a codebook takes codes of 4 bits, and no zero points"
                );
                TensorType::new(DType::F32, [16])
            }
        };
        ensure!(*table == expected, "the table is {table}, not {expected}");
        Ok(())
    }
}

/// Checks that `weights` holds `k` codes of `bits` for each entry of its leading axes, and gives the shape of its scales.
pub(super) fn packed_blocks(a: &TensorType, weights: &TensorType, bits: usize) -> Result<Shape> {
    let Some(k) = a.shape.last() else {
        bail!(Invalid, "{a} has no axis to sum over");
    };
    let (DType::U8, &[.., _, blocks, bytes @ (1..)]) = (weights.dtype, &weights.shape[..]) else {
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
    Ok(weights.shape[..weights.shape.rank() - 1].into())
}

/// Zero points are like the scales, or packed like the weights.
pub(super) fn check_zero_points(
    zeros: &TensorType,
    scales: &TensorType,
    bits: usize,
) -> Result<()> {
    let last = scales.shape.rank() - 1;
    let bytes = (scales.shape[last] * bits).div_ceil(8);
    let packed = TensorType::new(DType::U8, scales.shape.with(last, bytes));
    ensure!(
        *zeros == packed || zeros == scales,
        "the zero points are {zeros}, not {packed} or {scales}"
    );
    Ok(())
}

impl Definition for QuantisedMatMul {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["QuantisedMatMul"]
    }

    fn signature(&self) -> Signature<'_> {
        // A user's kernel for `QuantisedMatMul` knows only the uniform coding, so the others have names of their own.
        let name = match self.coding {
            WeightCoding::Uniform => "QuantisedMatMul",
            WeightCoding::Indexed => "IndexedMatMul",
            WeightCoding::Codebook { .. } => "CodebookMatMul",
        };
        Signature::new(name, OpKind::Contraction, self.input_names())
            .fusable(self.input_names().len())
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
        ensure_floats(a)?;
        ensure!(
            [2, 4, 8].contains(&self.bits),
            "weights have 2, 4 or 8 bits, not {}",
            self.bits
        );
        let per_block = TensorType::new(a.dtype, packed_blocks(a, weights, self.bits)?);
        let &[n, _, block_bytes] = &weights.shape[..] else {
            bail!(
                Invalid,
                "the weights {weights} are not u8[columns, blocks, bytes]"
            );
        };
        let expected_scales = match self.coding.blocks_per_scale() {
            0 => bail!(Invalid, "a scale is for no block"),
            1 => per_block,
            blocks => TensorType::new(a.dtype, [per_block.shape.elements().div_ceil(blocks)]),
        };
        ensure!(
            *scales == expected_scales,
            "the scales are {scales}, not {expected_scales}"
        );
        if self.zero_points {
            check_zero_points(&inputs[3], scales, self.bits)?;
        }
        let k_axis = a.shape.rank() - 1;
        self.check_table(&inputs[inputs.len() - 1], a.shape[k_axis], block_bytes)?;
        Ok(vec![TensorType::new(a.dtype, a.shape.with(k_axis, n))])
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
        if self.coding.blocks_per_scale() > 1 {
            return None;
        }
        // The columns are the first axis of the weights, the scales and the zero points.
        let mut axes = vec![Some(0); inputs.len()];
        axes[0] = None;
        if self.coding != WeightCoding::Uniform {
            axes[inputs.len() - 1] = None;
        }
        Some(axes)
    }
}
