//! Operators whose results mark or keep the elements at certain positions.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::LoweringFn::One;
use super::creation::dtype_or;
use super::positions::{filled, index_type, positions, positions_along};
use super::shaping::flatten;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("EyeLike", One(eye_like)),
    ("Hardmax", One(hardmax)),
    ("OneHot", One(one_hot)),
    ("Trilu", One(trilu)),
    ("com.microsoft::Trilu", One(trilu)),
];

fn eye_like(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    ensure!(x.rank() == 2, "{} is not a matrix", x.ty());
    let offset = filled(x, node.int("k")?.unwrap_or(0), DType::I64, [])?;
    let (column, diagonal) = columns_and_diagonal(x, &offset)?;
    column.eq(diagonal)?.cast(dtype_or(node, x.dtype())?)
}

fn trilu(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let offset = match node.optional_scalar(1)? {
        Some(offset) => offset,
        None => filled(x, 0, DType::I64, [])?,
    };
    let (column, diagonal) = columns_and_diagonal(x, &offset)?;
    let kept = if node.flag("upper")?.unwrap_or(true) {
        column.ge(diagonal)?
    } else {
        column.le(diagonal)?
    };
    kept.select(x, 0)
}

/// The columns of a matrix, and for each row the column of the diagonal that is `offset` above the main one.
fn columns_and_diagonal(x: &Tensor, offset: &Tensor) -> Result<(Tensor, Tensor)> {
    let &[.., rows, columns] = &x.shape()[..] else {
        bail!(Invalid, "{} is not a matrix or a batch of them", x.ty());
    };
    let dtype = index_type(rows + columns);
    // All diagonals outside the matrix act alike, and the nearest one overflows nothing.
    let offset = offset.clamp(-(rows as i64), columns as i64)?.cast(dtype)?;
    Ok((
        positions(x, columns, dtype)?,
        positions(x, rows, dtype)?.unsqueeze(1)?.add(offset)?,
    ))
}

/// Before opset 13, the axis and all those after it count as one.
fn hardmax(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    if node.opset() < 13 {
        mark_greatest(&flatten(x, node.axis()?.unwrap_or(1))?, 1)?.reshape(x.shape())
    } else {
        mark_greatest(x, node.axis()?.unwrap_or(-1))
    }
}

fn mark_greatest(x: &Tensor, axis: isize) -> Result<Tensor> {
    let position = positions_along(x, x.shape().axis(axis)?, DType::I64)?;
    if x.shape().elements() == 0 {
        return Ok(x.clone());
    }
    x.argmax(axis)?
        .unsqueeze(axis)?
        .eq(position)?
        .cast(x.dtype())
}

/// An index outside the depth marks nothing. A negative one counts from the end, which opset 11 wrote down
/// and ONNX Runtime does in every opset.
fn one_hot(node: &OnnxNode) -> Result<Tensor> {
    let indices = node.input(0)?;
    let values = node.input(2)?;
    let axis = node.axis()?.unwrap_or(-1);
    ensure!(
        *values.shape() == [2],
        "the values {} are not a pair of off and on",
        values.ty()
    );
    let depth = node
        .scalar(1)?
        .to_host()?
        .cast(DType::I64)?
        .to_vec::<i64>()?[0];
    ensure!(depth > 0, "the depth is {depth}, but must be positive");

    let index = indices.unsqueeze(axis)?.cast(DType::I64)?;
    let axis = index.shape().axis(axis)?;
    let depth_size = usize::try_from(depth).unwrap_or(usize::MAX);
    let spread = index.broadcast_to(index.shape().with(axis, depth_size))?;
    let position = positions_along(&spread, axis, DType::I64)?;
    let is_on = index.eq(&position)?.or(index.eq(position.sub(depth)?)?)?;
    is_on.select(values.slice(0, 1..)?, values.slice(0, ..1)?)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "EyeLike-9 k=-1 dtype=9",
                "f32[2,2] 5 5 5 5",
                "bool[2,2] 0 0 1 0",
            ),
            ("Hardmax-11", "f32[1,2,2] 1 2 4 4", "f32[1,2,2] 0 0 1 0"),
            ("Hardmax-13", "f16[1,2,2] 1 2 4 4", "f16[1,2,2] 0 1 1 0"),
            ("Hardmax-13", "f32[2,0]", "f32[2,0]"),
            (
                "OneHot-9",
                "i32[3] -1 2 -3, i64[1] 2, u8[2] 5 7",
                "u8[3,2] 5 7 5 5 5 5",
            ),
            (
                "OneHot-11 axis=0",
                "f32[] 1.5, f32[] 3.5, bool[2] 0 1",
                "bool[3] 0 1 0",
            ),
            ("Trilu-14", "f32[2,2] 1 2 NaN 4", "f32[2,2] 1 2 0 4"),
            (
                "Trilu-14 upper=0",
                "bool[2,1] 1 1, i64[] 9223372036854775807",
                "bool[2,1] 1 1",
            ),
            (
                "Trilu-14 upper=0",
                "u8[2,1] 1 2, i64[1] -9223372036854775808",
                "u8[2,1] 0 0",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            ("EyeLike-9", "f32[1] 1", "f32[1] is not a matrix"),
            (
                "OneHot-11",
                "i64[] 0, i64[] -2, u8[2] 0 1",
                "the depth is -2, but must be positive",
            ),
            (
                "OneHot-11",
                "i64[] 0, i64[] 2, u8[1] 1",
                "the values u8[1] are not a pair",
            ),
            (
                "Trilu-14",
                "u8[1] 1",
                "u8[1] is not a matrix or a batch of them",
            ),
        ]);
    }
}
