//! Operators that give the same elements another shape or another order of axes.

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, Shape, ensure, error};

use super::LoweringFn::One;
use super::checks::dims;
use super::node::{required, sizes};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("DepthToSpace", One(depth_to_space)),
    ("Expand", One(expand)),
    (
        "Flatten",
        One(|node| flatten(node.input(0)?, node.axis()?.unwrap_or(1))),
    ),
    ("Reshape", One(reshape)),
    ("SpaceToDepth", One(space_to_depth)),
    ("Squeeze", One(squeeze)),
    ("Transpose", One(transpose)),
    ("Unsqueeze", One(unsqueeze)),
    ("com.microsoft::ExpandDims", One(expand_dims)),
];

/// In mode DCR the position within a block varies slowest along the old channels, and in CRD the new channel does.
fn depth_to_space(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let ([batch, depth, height, width], block) = images_and_block(node)?;
    let area = block.saturating_mul(block);
    ensure!(
        depth.is_multiple_of(area),
        "the channels of {} do not fill blocks of {block} × {block}",
        x.ty()
    );
    let channels = depth / area;
    let is_dcr = node.choice("mode", &[("DCR", true), ("CRD", false)])?;
    let blocks = if is_dcr {
        x.reshape([batch, block, block, channels, height, width])?
            .permute([0, 3, 4, 1, 5, 2])?
    } else {
        x.reshape([batch, channels, block, block, height, width])?
            .permute([0, 1, 4, 2, 5, 3])?
    };
    blocks.reshape([batch, channels, height * block, width * block])
}

fn space_to_depth(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let ([batch, channels, height, width], block) = images_and_block(node)?;
    let whole = height.is_multiple_of(block) && width.is_multiple_of(block);
    ensure!(
        whole,
        "{} does not split into blocks of {block} × {block}",
        x.ty()
    );
    let rows = height / block;
    let columns = width / block;
    let orders = [("DCR", [0, 3, 5, 1, 2, 4]), ("CRD", [0, 1, 3, 5, 2, 4])];
    let blocks = x
        .reshape([batch, channels, rows, block, columns, block])?
        .permute(node.choice("mode", &orders)?)?;
    blocks.reshape([batch, block * block * channels, rows, columns])
}

fn images_and_block(node: &OnnxNode) -> Result<([usize; 4], usize)> {
    let x = node.input(0)?;
    let block = required("blocksize", node.int("blocksize")?)?;
    ensure!(block > 0, "the block size is {block}, but must be positive");
    Ok((dims("the input", x)?, block as usize))
}

/// The broadcast goes both ways: where the given shape has a one, the input keeps its size.
fn expand(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let given = Shape::from(sizes("shape", &node.input_ints(1)?)?);
    x.broadcast_to(x.shape().broadcast(&given)?)
}

/// A matrix whose rows run over the axes before `axis`, which may be the rank.
pub(super) fn flatten(x: &Tensor, axis: isize) -> Result<Tensor> {
    let axis = if axis == x.rank() as isize {
        x.rank()
    } else {
        x.shape().axis(axis)?
    };
    let (outer, inner) = x.shape().split_at(axis);
    x.reshape([outer.iter().product(), inner.iter().product()])
}

/// A size of 0 copies the input's unless `allowzero` is set, and one size of -1 takes what is left.
fn reshape(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let wanted = required("shape", node.attribute_or_input_ints("shape", 1, 5)?)?;
    let zero_copies = !node.flag("allowzero")?.unwrap_or(false);
    let impossible = || error!(Invalid, "cannot reshape {} to {wanted:?}", x.ty());
    let inferred_axis = wanted.iter().position(|&size| size == -1);
    let size = |(axis, &size): (usize, &i64)| match size {
        _ if inferred_axis == Some(axis) => Some(1),
        0 if zero_copies => x.shape().get(axis).copied(),
        _ => usize::try_from(size).ok(),
    };
    let shape: Shape = wanted
        .iter()
        .enumerate()
        .map(size)
        .collect::<Option<_>>()
        .ok_or_else(impossible)?;
    let Some(inferred_axis) = inferred_axis else {
        return x.reshape(shape);
    };
    // With `allowzero`, an empty tensor fits any size. ONNX Runtime then infers it from the sizes that are not zero.
    let skips_zeros = !zero_copies && x.shape().elements() == 0 && shape.elements() == 0;
    let product = |shape: &Shape| {
        let sizes = shape.iter().filter(|&&size| size > 0 || !skips_zeros);
        sizes.fold(1_usize, |product, &size| product.saturating_mul(size))
    };
    let total = product(x.shape());
    let known = product(&shape);
    let inferred = total
        .checked_div(known)
        .filter(|inferred| inferred * known == total)
        .ok_or_else(impossible)?;
    x.reshape(shape.with(inferred_axis, inferred))
}

/// An empty list of axes is the same as none, as in ONNX Runtime.
fn squeeze(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let shape = x.shape();
    let dropped = match node
        .attribute_or_input_ints("axes", 1, 13)?
        .filter(|axes| !axes.is_empty())
    {
        Some(axes) => named_axes(&axes, shape.rank())?,
        None => (0..shape.rank()).filter(|&axis| shape[axis] == 1).collect(),
    };
    ensure!(
        dropped.iter().all(|&axis| shape[axis] == 1),
        "the axes {dropped:?} of {shape} must have size one"
    );
    x.reshape(
        (0..shape.rank())
            .filter(|axis| !dropped.contains(axis))
            .map(|axis| shape[axis])
            .collect::<Shape>(),
    )
}

fn transpose(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    x.permute(match node.ints("perm")? {
        Some(order) => sizes("perm", order)?,
        None => (0..x.rank()).rev().collect(),
    })
}

/// The axes are those of the result, in any order.
fn unsqueeze(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let axes = required("axes", node.attribute_or_input_ints("axes", 1, 13)?)?;
    let mut shape = x.shape().to_vec();
    for axis in distinct_axes(&axes, x.rank() + axes.len())? {
        shape.insert(axis, 1);
    }
    x.reshape(shape)
}

fn expand_dims(node: &OnnxNode) -> Result<Tensor> {
    let axis = required("axis", node.input_int(1)?)?;
    node.input(0)?.unsqueeze(axis as isize)
}

/// Like [`named_axes`], where naming an axis twice is an error.
pub(super) fn distinct_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let resolved = named_axes(axes, rank)?;
    ensure!(resolved.len() == axes.len(), "the axes {axes:?} repeat");
    Ok(resolved)
}

/// The axes counted from the start, in increasing order, and each once.
pub(super) fn named_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let rank = rank as i64;
    let in_range = axes.iter().all(|axis| (-rank..rank).contains(axis));
    ensure!(
        in_range,
        "the axes {axes:?} are out of range for rank {rank}"
    );
    let mut resolved: Vec<_> = axes
        .iter()
        .map(|axis| axis.rem_euclid(rank) as usize)
        .collect();
    resolved.sort_unstable();
    resolved.dedup();
    Ok(resolved)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "Reshape-14 allowzero=1",
                "u8[2,0,6], i64[3] 4 0 -1",
                "u8[4,0,3]",
            ),
            ("Reshape-1 shape=[-1,1]", "u8[2] 1 2", "u8[2,1] 1 2"),
            ("Squeeze-11 axes=[0,-2]", "u8[1,1] 7", "u8[1] 7"),
            (
                "DepthToSpace-7 blocksize=2",
                "u8[1,8,1,1] 1 2 3 4 5 6 7 8",
                "u8[1,2,2,2] 1 3 5 7 2 4 6 8",
            ),
            (
                "Expand-13",
                "u8[2,1] 1 2, i64[3] 1 1 2",
                "u8[1,2,2] 1 1 2 2",
            ),
            ("Flatten-13", "u8[1,2,2] 1 2 3 4", "u8[1,4] 1 2 3 4"),
            ("Flatten-13 axis=3", "u8[1,2,2] 1 2 3 4", "u8[4,1] 1 2 3 4"),
            ("Flatten-13 axis=-1", "u8[3,0,2]", "u8[0,2]"),
            (
                "Reshape-13",
                "u8[2,2] 1 2 3 4, i64[3] 0 -1 1",
                "u8[2,2,1] 1 2 3 4",
            ),
            ("Reshape-14 allowzero=1", "u8[0,3], i64[2] 5 0", "u8[5,0]"),
            ("Reshape-14", "u8[1] 7, i64[0]", "u8[] 7"),
            (
                "SpaceToDepth-28 blocksize=2 mode=CRD",
                "u8[1,2,2,2] 1 3 5 7 2 4 6 8",
                "u8[1,8,1,1] 1 3 5 7 2 4 6 8",
            ),
            (
                "SpaceToDepth-7 blocksize=2",
                "u8[1,2,2,2] 1 3 5 7 2 4 6 8",
                "u8[1,8,1,1] 1 2 3 4 5 6 7 8",
            ),
            ("Squeeze-11 axes=[-1]", "u8[1,2,1] 1 2", "u8[1,2] 1 2"),
            ("Squeeze-13", "u8[1,2,1] 1 2", "u8[2] 1 2"),
            ("Squeeze-13", "u8[1,2] 1 2, i64[0]", "u8[2] 1 2"),
            ("Transpose-13", "u8[2,3] 1 2 3 4 5 6", "u8[3,2] 1 4 2 5 3 6"),
            (
                "Transpose-13 perm=[1,2,0]",
                "u8[2,1,2] 1 2 3 4",
                "u8[1,2,2] 1 3 2 4",
            ),
            ("Unsqueeze-11 axes=[0]", "u8[] 1", "u8[1] 1"),
            ("Unsqueeze-13", "u8[2] 1 2, i64[2] -1 0", "u8[1,2,1] 1 2"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "DepthToSpace-13 blocksize=2",
                "u8[1,2,1,1] 1 2",
                "do not fill blocks of 2 × 2",
            ),
            (
                "SpaceToDepth-13 blocksize=0",
                "u8[1,1,1,1] 1",
                "the block size is 0, but must be positive",
            ),
            (
                "Reshape-14",
                "u8[2] 1 2, i64[2] -1 -1",
                "cannot reshape u8[2] to [-1, -1]",
            ),
            (
                "Reshape-14",
                "u8[2] 1 2, i64[2] 3 -1",
                "cannot reshape u8[2] to [3, -1]",
            ),
            (
                "Reshape-14",
                "u8[0], i64[2] 0 -1",
                "cannot reshape u8[0] to [0, -1]",
            ),
            (
                "Reshape-14",
                "u8[1] 1, i64[2] 1 0",
                "cannot reshape u8[1] to [1, 0]",
            ),
            (
                "Squeeze-13",
                "u8[2] 1 2, i64[1] 0",
                "the axes [0] of [2] must have size one",
            ),
            (
                "Unsqueeze-13",
                "u8[] 1, i64[2] 0 -2",
                "the axes [0, -2] repeat",
            ),
            (
                "Unsqueeze-13",
                "u8[] 1, i64[1] 1",
                "the axes [1] are out of range for rank 1",
            ),
        ]);
    }
}
