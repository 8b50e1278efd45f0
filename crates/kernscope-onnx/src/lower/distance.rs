//! The distances between two sets of points.

use kernscope_graph::Tensor;
use kernscope_tensor::Result;

use super::LoweringFn::One;
use super::checks::dims;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[("com.microsoft::CDist", One(distances))];

/// As in ONNX Runtime, `|a - b|²` is `|a|² - 2 a·b + |b|²`, which takes a matmul and no tensor of all the differences.
fn distances(node: &OnnxNode) -> Result<Tensor> {
    let a = node.input(0)?;
    let b = node.input(1)?;
    dims::<2>("A", a)?;
    dims::<2>("B", b)?;
    let takes_root = node.choice("metric", &[("sqeuclidean", false), ("euclidean", true)])?;
    let squared_lengths = |points: &Tensor| points.mul(points)?.sum(1);
    let squares = a
        .matmul(&b.transpose(0, 1)?)?
        .mul(-2)?
        .add(squared_lengths(a)?.unsqueeze(1)?)?
        .add(squared_lengths(b)?)?
        // Rounding can take the square of a short distance below zero.
        .abs()?;
    if takes_root {
        squares.sqrt()
    } else {
        Ok(squares)
    }
}
