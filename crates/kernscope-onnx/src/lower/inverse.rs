//! The inverses of matrices, by Gauss-Jordan elimination with partial pivoting.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result};

use super::LoweringFn::One;
use super::determinant::square_matrices;
use super::positions::positions;
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[("com.microsoft::Inverse", One(inverse))];

fn inverse(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let (batch, size) = square_matrices(x)?;
    in_wide_floats(x, |x| {
        let matrices = x.reshape([batch.iter().product(), size, size])?;
        let indices = positions(x, size, DType::I32)?;
        let identity = indices.unsqueeze(1)?.eq(&indices)?.cast(x.dtype())?;
        let identities = identity.broadcast_to(matrices.shape())?;
        let mut augmented = Tensor::concat(&[&matrices, &identities], 2)?;
        for row in 0..size {
            augmented = eliminate(&augmented, row)?;
        }
        augmented.reshape(x.shape())
    })
}

/// Clears the first column of each matrix but for a 1 in `row`, and gives the other columns.
fn eliminate(matrices: &Tensor, row: usize) -> Result<Tensor> {
    let count = matrices.shape()[0];
    let size = matrices.shape()[1];
    let columns = matrices.shape()[2];
    let candidates = matrices.slice(1, row..)?.slice(2, ..1)?;
    let pivot_index = candidates
        .abs()?
        .argmax(1)?
        .cast(DType::I32)?
        .add(row as i64)?;
    let first_rows = positions(matrices, count, DType::I32)?.mul(size as i64)?;
    let pivot_row = matrices
        .reshape([count * size, columns])?
        .gather(&pivot_index.add(first_rows.unsqueeze(1)?)?, 0)?;
    let unit_row = pivot_row.slice(2, 1..)?.div(pivot_row.slice(2, ..1)?)?;

    // `row` and the pivot's row change places.
    let rows = positions(matrices, size, DType::I32)?.unsqueeze(1)?;
    let is_pivot_row = rows.eq(pivot_index.unsqueeze(2)?)?;
    let displaced = matrices.slice(1, row..=row)?;
    let multiples = is_pivot_row.select(displaced.slice(2, ..1)?, matrices.slice(2, ..1)?)?;
    let others = is_pivot_row.select(displaced.slice(2, 1..)?, matrices.slice(2, 1..)?)?;
    let cleared = others.sub(multiples.mul(&unit_row)?)?;
    rows.eq(row as i64)?.select(&unit_row, cleared)
}
