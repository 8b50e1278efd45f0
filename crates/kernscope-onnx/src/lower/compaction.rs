//! Operators that keep only the elements where something is true, so that the data decides their shape.

use kernscope_graph::Reduction::Sum;
use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Layout, Result, TensorType, ensure};

use super::LoweringFn::One;
use super::positions::{filled, index_type, positions};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[("Compress", One(compress)), ("NonZero", One(non_zero))];

fn compress(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let condition = node.input(1)?;
    let suits = condition.rank() == 1 && condition.dtype() == DType::Bool;
    ensure!(
        suits,
        "the condition {} is not a vector of booleans",
        condition.ty()
    );
    let (entries, axis) = match node.axis()? {
        Some(axis) => (x.clone(), x.shape().axis(axis)?),
        None => (x.reshape([x.shape().elements()])?, 0),
    };
    // As in ONNX Runtime, a condition's entries past the end of the axis count for nothing.
    let length = entries.shape()[axis].min(condition.shape()[0]);
    let kept = true_positions(&condition.slice(0, ..length)?)?;
    entries.gather(&kept, axis as isize)
}

/// The result has a row for each axis, and so none for a scalar.
fn non_zero(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let found = true_positions(&x.cast(DType::Bool)?)?;
    let column = |values: Vec<i64>| {
        let ty = TensorType::new(found.dtype(), [x.rank(), 1]);
        node.constant(HostTensor::from_scalars(ty, values)?)
    };
    let layout = Layout::contiguous(x.shape());
    let strides = column(
        layout
            .strides()
            .iter()
            .map(|&stride| stride as i64)
            .collect(),
    )?;
    let sizes = column(x.shape().iter().map(|&size| size as i64).collect())?;
    found.div(strides)?.rem(sizes)?.cast(DType::I64)
}

/// The row-major positions of the true elements, in order. Only their number is read on the host.
pub(super) fn true_positions(mask: &Tensor) -> Result<Tensor> {
    let length = mask.shape().elements();
    let dtype = index_type(length);
    if length == 0 {
        return filled(mask, 0, dtype, [0]);
    }
    let running_count = mask.cast(dtype)?.reshape([length])?.scan(Sum, 0)?;
    let count = read_count(&running_count.slice(0, length - 1..)?)?;
    // Each element writes the position after its own to the slot of its running count, and the last write wins.
    // So slot `n` gets the position at which the count rises past `n`, which is that of true element `n`.
    // Only slot 0 can be left unwritten, when the first element is true, and it holds 0 already.
    let next = positions(mask, length, dtype)?.add(1)?;
    filled(mask, 0, dtype, [count + 1])?
        .scatter(&running_count, &next, 0, None)?
        .slice(0, ..count)
}

/// Reads the one integer that says how large a result is.
pub(super) fn read_count(count: &Tensor) -> Result<usize> {
    Ok(count
        .to_host()?
        .get(0)
        .map_or(0, |count| count.to_i128() as usize))
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            ("Compress-11", "u8[2] 1 2, bool[3] 0 1 1", "u8[1] 2"),
            ("Compress-9", "u8[2,2] 1 2 3 4, bool[3] 1 0 1", "u8[2] 1 3"),
            (
                "Compress-11 axis=-1",
                "u8[2,2] 1 2 3 4, bool[2] 0 0",
                "u8[2,0]",
            ),
            ("Compress-11 axis=0", "u8[2] 1 2, bool[0]", "u8[0]"),
            (
                "NonZero-9",
                "f32[2,1,3] 0 0 NaN -0.0 0.5 0",
                "i64[3,2] 0 1 0 0 2 1",
            ),
            ("NonZero-13", "i64[3] 4294967296 1 -1", "i64[1,3] 0 1 2"),
            ("NonZero-13", "bool[2] 0 0", "i64[1,0]"),
            ("NonZero-13", "u8[2,0]", "i64[2,0]"),
            ("NonZero-13", "u8[] 3", "i64[0,1]"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[(
            "Compress-11",
            "u8[1] 1, u8[1] 1",
            "the condition u8[1] is not a vector of booleans",
        )]);
    }
}
