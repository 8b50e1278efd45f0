//! Determinants, by Gaussian elimination with partial pivoting.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail};

use super::LoweringFn::One;
use super::positions::filled;
use super::tabulate::tabulate;
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[("Det", One(determinant))];

/// Each column takes a few steps of the plan, so their number needs a bound.
const MAX_SIZE: usize = 2048;

/// The leading axes of some matrices, and the number of rows in each.
pub(super) fn square_matrices(x: &Tensor) -> Result<(&[usize], usize)> {
    match x.shape()[..] {
        [.., rows, columns] if rows == columns && rows > MAX_SIZE => bail!(
            Unsupported,
            "{} is past the limit of {MAX_SIZE} rows",
            x.ty()
        ),
        [ref batch @ .., rows, columns] if rows == columns => Ok((batch, rows)),
        _ => bail!(Invalid, "{} is not square matrices", x.ty()),
    }
}

fn determinant(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let (batch, size) = square_matrices(x)?;
    in_wide_floats(x, |x| {
        let mut matrices = x.reshape([batch.iter().product(), size, size])?;
        let mut product = filled(x, 1, x.dtype(), batch)?;
        for _ in 0..size {
            let [factor, rest] = eliminate(node, &matrices)?;
            product = product.mul(factor.reshape(batch)?)?;
            matrices = rest;
        }
        Ok(product)
    })
}

/// Splits each determinant into a factor and that of a matrix with one row and one column less.
fn eliminate(node: &OnnxNode, matrices: &Tensor) -> Result<[Tensor; 2]> {
    let count = matrices.shape()[0];
    let size = matrices.shape()[1];
    let pivot_index = matrices.slice(2, ..1)?.abs()?.argmax(1)?.cast(DType::I32)?;
    let first_rows = tabulate(node, DType::I32, [count, 1], |matrix| {
        (matrix * size) as f64
    })?;
    let pivot_row = matrices
        .reshape([count * size, size])?
        .gather(&pivot_index.add(first_rows)?, 0)?;
    // The first row takes the pivot row's place, and that swap changes the sign.
    let pivot_index = pivot_index.unsqueeze(2)?;
    let pivot = pivot_row.slice(2, ..1)?;
    let is_pivot_row =
        tabulate(node, DType::I32, [size - 1, 1], |row| (row + 1) as f64)?.eq(&pivot_index)?;
    let others = is_pivot_row.select(matrices.slice(1, ..1)?, matrices.slice(1, 1..)?)?;
    // A column of zeros has nothing to eliminate, and must not turn the result into NaN.
    let multiples = others
        .slice(2, ..1)?
        .div(pivot.eq(0.0)?.select(1.0, &pivot)?)?;
    let rest = others
        .slice(2, 1..)?
        .sub(multiples.mul(pivot_row.slice(2, 1..)?)?)?;
    Ok([pivot_index.eq(0)?.select(&pivot, pivot.neg()?)?, rest])
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            ("Det-11", "f32[3,3] 0 0 2 0 3 1 4 5 6", "f32[] -24"),
            ("Det-11", "f16[2,2,2] 0 1 0 2 1 2 3 4", "f16[2] 0 -2"),
            ("Det-22", "f32[2,0,0]", "f32[2] 1 1"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[("Det-11", "f32[1,2] 1 2", "is not square matrices")]);
    }
}
