//! Conversions between floats and codes.

use kernscope_graph::{Op, Tensor, ops};
use kernscope_tensor::{DType, Result, ensure};

use crate::lower::OnnxNode;
use crate::lower::casting::to_narrow_float;
use crate::lower::checks::{same_type, shaped};
use crate::lower::node::size;
use crate::tensor::dtype;

/// Codes, with a scale and a zero point that broadcast against them.
pub(in crate::lower) struct Quantised {
    /// The codes less the zero point, as `i32`, in which sums of their products are exact.
    pub(in crate::lower) centred: Tensor,
    pub(in crate::lower) scale: Tensor,
}

impl Quantised {
    pub(in crate::lower) fn new(
        codes: &Tensor,
        scale: &Tensor,
        zero: Option<&Tensor>,
    ) -> Result<Self> {
        Ok(Self {
            centred: centre(codes, zero)?,
            scale: scale.cast(DType::F32)?,
        })
    }

    /// Quantises floats to eight bits, by their range.
    pub(in crate::lower) fn dynamic(x: &Tensor) -> Result<Self> {
        let parts = quantise_by_range(x)?;
        Self::new(&parts[0], &parts[1], Some(&parts[2]))
    }

    pub(super) fn floats(&self) -> Result<Tensor> {
        self.centred.cast(DType::F32)?.mul(&self.scale)
    }

    /// The matrix product, as `f32`. Neither scale may vary along the axis that is summed.
    pub(in crate::lower) fn matmul(&self, other: &Self) -> Result<Tensor> {
        let sums = self.centred.matmul(&other.centred)?;
        let scale = self.scale.mul(&other.scale)?;
        let product = sums.cast(DType::F32)?.mul(&scale)?;
        ensure!(
            product.shape() == sums.shape(),
            "the scales {} and {} do not suit the product {}",
            self.scale.ty(),
            other.scale.ty(),
            sums.ty()
        );
        Ok(product)
    }
}

/// The codes less their zero point, as `i32`.
pub(super) fn centre(codes: &Tensor, zero: Option<&Tensor>) -> Result<Tensor> {
    let fits =
        codes.dtype().is_integer() && (codes.dtype().size() < 4 || codes.dtype() == DType::I32);
    ensure!(fits, "{} is not quantised", codes.ty());
    let wide = codes.cast(DType::I32)?;
    let Some(zero) = zero else { return Ok(wide) };
    ensure!(
        zero.dtype() == codes.dtype(),
        "the zero point {} does not suit {}",
        zero.ty(),
        codes.ty()
    );
    let centred = wide.sub(zero.cast(DType::I32)?)?;
    ensure!(
        centred.shape() == codes.shape(),
        "the zero point {} does not suit {}",
        zero.ty(),
        codes.ty()
    );
    Ok(centred)
}

/// The codes for `f32` multiples of the scale. Ties go to even before the shift, and the cast saturates.
pub(super) fn encode(multiples: &Tensor, zero: &Tensor) -> Result<Tensor> {
    multiples
        .round()?
        .add(zero.cast(DType::F32)?)?
        .cast(zero.dtype())
}

/// From opset 23, the division is by default in the precision of the scale.
pub(super) fn quantize_linear(node: &OnnxNode) -> Result<Tensor> {
    let scale_type = node.input(1)?.dtype();
    let default_precision =
        if node.opset() >= 23 && scale_type.is_float() && !scale_type.is_narrow() {
            scale_type
        } else {
            DType::F32
        };
    quantise(
        node,
        type_attribute(node, "precision")?.unwrap_or(default_precision),
    )
}

/// Microsoft's operator divides in `f32`, whatever the opset of the standard ones.
pub(super) fn microsoft_quantize_linear(node: &OnnxNode) -> Result<Tensor> {
    quantise(node, DType::F32)
}

fn quantise(node: &OnnxNode, precision: DType) -> Result<Tensor> {
    let saturates = node.flag("saturate")?.unwrap_or(true);
    let Aligned { x, scale, zero } = align(node)?;
    let rounded = |x: &Tensor| x.cast(precision)?.cast(DType::F32);
    let quotient = rounded(&x)?.div(rounded(&scale)?)?;
    let multiples = rounded(&quotient)?;

    let declared = type_attribute(node, "output_dtype")?;
    let zero_type = zero.as_ref().map(Tensor::dtype);
    let output = declared.or(zero_type).unwrap_or(DType::U8);
    ensure!(
        output.is_integer() || is_float_code(output),
        "it cannot quantise to {output}"
    );
    if let Some(zero_type) = zero_type {
        ensure!(
            zero_type == output,
            "the zero point is {zero_type}, but output_dtype is {output}"
        );
    }
    let codes = match zero {
        Some(zero) if output.is_float() => {
            let shifted = multiples.add(zero.cast(DType::F32)?)?;
            to_narrow_float(&shifted, output, saturates)?
        }
        None if output.is_float() => to_narrow_float(&multiples, output, saturates)?,
        Some(zero) => encode(&multiples, &zero)?,
        None => multiples.round()?.cast(output)?,
    };
    with_shape_of(codes, node.input(0)?)
}

/// Whether floats of this type can be codes. Powers of two serve only as scales.
fn is_float_code(dtype: DType) -> bool {
    dtype.is_float() && dtype.is_narrow() && dtype.is_signed()
}

pub(super) fn dequantize_linear(node: &OnnxNode) -> Result<Tensor> {
    let Aligned { x, scale, zero } = align(node)?;
    let output = type_attribute(node, "output_dtype")?.unwrap_or(scale.dtype());
    ensure!(
        output.is_float() && !output.is_narrow(),
        "it cannot dequantise to {output}"
    );
    let values = if is_float_code(x.dtype()) {
        let mut centred = x.cast(DType::F32)?;
        if let Some(zero) = &zero {
            same_type("the zero point", zero, &x)?;
            centred = centred.sub(zero.cast(DType::F32)?)?;
        }
        centred.mul(scale.cast(DType::F32)?)?
    } else if x.dtype().is_narrow() && output == scale.dtype() {
        // Every float type holds such small integers exactly, so the scales need not be widened.
        centre(&x, zero.as_ref())?.cast(output)?.mul(scale)?
    } else {
        Quantised::new(&x, &scale, zero.as_ref())?.floats()?
    };
    with_shape_of(values.cast(output)?, node.input(0)?)
}

pub(super) fn dynamic_quantize_linear(node: &OnnxNode) -> Result<Vec<Tensor>> {
    quantise_by_range(node.input(0)?)
}

/// The `u8` codes, the scale and the zero point that cover zero and all the values.
fn quantise_by_range(x: &Tensor) -> Result<Vec<Tensor>> {
    Op::from(ops::DynamicQuantise).apply(&[&x.cast(DType::F32)?])
}

fn type_attribute(node: &OnnxNode, name: &str) -> Result<Option<DType>> {
    node.int(name)?
        .filter(|&code| code != 0)
        .map(dtype)
        .transpose()
}

/// Input 0 of a node, with a scale and a zero point that broadcast against it.
struct Aligned {
    /// An axis of whole blocks is split in two, so that no scale has to be repeated in memory.
    x: Tensor,
    scale: Tensor,
    zero: Option<Tensor>,
}

fn align(node: &OnnxNode) -> Result<Aligned> {
    let x = node.input(0)?;
    let scale = node.input(1)?;
    let axis = node.axis()?.unwrap_or(1);
    let block = size("block_size", node.int("block_size")?.unwrap_or(0))?;

    let mut split_x = None;
    if block > 0 && scale.shape().elements() != 1 {
        let axis = x.shape().axis(axis)?;
        let size = x.shape()[axis];
        if size.is_multiple_of(block) {
            let mut split = x.shape().with(axis, size / block).to_vec();
            split.insert(axis + 1, block);
            split_x = Some(x.reshape(split)?);
        }
    }
    let spread = |name: &str, values: &Tensor| {
        if values.shape().elements() == 1 {
            return values.reshape([]);
        }
        let axis = x.shape().axis(axis)?;
        let size = x.shape()[axis];
        if block == 0 {
            let column = [vec![size], vec![1; x.rank() - axis - 1]].concat();
            return shaped(name, values, &[size])?.reshape(column);
        }
        let per_block = shaped(name, values, &x.shape().with(axis, size.div_ceil(block)))?;
        if split_x.is_some() {
            per_block.unsqueeze(axis as isize + 1)
        } else {
            repeat(per_block, axis, block, size)
        }
    };
    let zero = node
        .optional_input(2)
        .map(|zero| spread("the zero point", zero));
    Ok(Aligned {
        scale: spread("the scale", scale)?,
        zero: zero.transpose()?,
        x: split_x.unwrap_or_else(|| x.clone()),
    })
}

/// Undoes any split into blocks.
fn with_shape_of(values: Tensor, x: &Tensor) -> Result<Tensor> {
    if values.shape() == x.shape() {
        Ok(values)
    } else {
        values.reshape(x.shape())
    }
}

/// Repeats each entry along an axis for a block of `block` entries, up to `size` entries in all.
pub(super) fn repeat(values: &Tensor, axis: usize, block: usize, size: usize) -> Result<Tensor> {
    let block = block.min(size);
    let column = values.unsqueeze(axis as isize + 1)?;
    let blocks = column.broadcast_to(column.shape().with(axis + 1, block))?;
    blocks
        .reshape(values.shape().with(axis, values.shape()[axis] * block))?
        .slice(axis as isize, ..size)
}

#[cfg(test)]
mod tests {
    use crate::fixture::assert_results;

    #[test]
    fn narrow_codes() {
        assert_results(&[
            (
                "QuantizeLinear-21",
                "f32[4] 1 3 -99 99, f32[] 2, i4[] 1",
                "i4[4] 1 3 -8 7",
            ),
            (
                "QuantizeLinear-21 axis=0 block_size=2 output_dtype=21",
                "f32[4] 1 2 30 40, f32[2] 1 10",
                "u4[4] 1 2 3 4",
            ),
            (
                "QuantizeLinear-21 output_dtype=19 saturate=0",
                "f32[2] 2.2 1e6, f32[] 2",
                "f8e5m2[2] 1 inf",
            ),
            (
                "QuantizeLinear-24 output_dtype=23",
                "f32[2] 5 -99, f8e8m0[] 4",
                "f4e2m1[2] 1 -6",
            ),
            (
                "DequantizeLinear-24 axis=0 block_size=2 output_dtype=10",
                "f4e2m1[4] 1 6 -0.5 3, f8e8m0[2] 2 0.25",
                "f16[4] 2 12 -0.125 0.75",
            ),
        ]);
    }
}
