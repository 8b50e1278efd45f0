//! Conversions between floats and codes.

use kernscope_graph::{Op, Tensor, ops};
use kernscope_tensor::{DType, Result, ensure};

use crate::lower::OnnxNode;
use crate::lower::checks::shaped;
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
    let default_precision = if node.opset() >= 23 && scale_type.is_float() {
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
    // Only 8-bit floats can do anything but saturate.
    node.ignore(&["saturate"]);
    let (scale, zero) = parameters(node)?;
    let rounded = |x: &Tensor| x.cast(precision)?.cast(DType::F32);
    let quotient = rounded(node.input(0)?)?.div(rounded(&scale)?)?;
    let multiples = rounded(&quotient)?;

    let declared = type_attribute(node, "output_dtype")?;
    let output = declared
        .or(zero.as_ref().map(Tensor::dtype))
        .unwrap_or(DType::U8);
    ensure!(output.is_integer(), "it cannot quantise to {output}");
    let Some(zero) = zero else {
        return multiples.round()?.cast(output);
    };
    ensure!(
        zero.dtype() == output,
        "the zero point is {}, but output_dtype is {output}",
        zero.dtype()
    );
    encode(&multiples, &zero)
}

pub(super) fn dequantize_linear(node: &OnnxNode) -> Result<Tensor> {
    let (scale, zero) = parameters(node)?;
    let output = type_attribute(node, "output_dtype")?.unwrap_or(scale.dtype());
    Quantised::new(node.input(0)?, &scale, zero.as_ref())?
        .floats()?
        .cast(output)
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

/// The scale and the zero point, shaped to broadcast against input 0.
fn parameters(node: &OnnxNode) -> Result<(Tensor, Option<Tensor>)> {
    let x = node.input(0)?;
    let axis = node.axis()?.unwrap_or(1);
    let block = size("block_size", node.int("block_size")?.unwrap_or(0))?;
    let spread = |name: &str, values: &Tensor| {
        if values.shape().elements() == 1 {
            return values.reshape([]);
        }
        let axis = x.shape().axis(axis)?;
        let size = x.shape()[axis];
        if block == 0 {
            shaped(name, values, &[size])?
                .reshape([vec![size], vec![1; x.rank() - axis - 1]].concat())
        } else {
            let per_block = shaped(name, values, &x.shape().with(axis, size.div_ceil(block)))?;
            repeat(per_block, axis, block, size)
        }
    };
    let zero = node
        .optional_input(2)
        .map(|zero| spread("the zero point", zero));
    Ok((spread("the scale", node.input(1)?)?, zero.transpose()?))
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
