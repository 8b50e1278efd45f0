//! Matrix multiplication.

use kernscope_graph::Tensor;
use kernscope_tensor::{Layout, Result, ensure};

use super::LoweringFn::One;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("Gemm", One(gemm)),
    ("MatMul", One(|node| node.input(0)?.matmul(node.input(1)?))),
    ("com.microsoft::FusedMatMul", One(fused_matmul)),
    ("com.microsoft::TransposeMatMul", One(fused_matmul)),
];

/// `alpha × A B + beta × C`, where either matrix may be transposed first.
pub(super) fn gemm(node: &OnnxNode) -> Result<Tensor> {
    let alpha = node.float("alpha")?.unwrap_or(1.0);
    let beta = node.float("beta")?.unwrap_or(1.0);
    // Since opset 29, A may be a vector or have a batch. Before that, ONNX Runtime takes a vector for one row.
    let mut a = node.input(0)?.clone();
    if node.opset() < 29 {
        if a.rank() == 1 {
            a = a.unsqueeze(0)?;
        }
        a = oriented(node, "transA", &a)?;
    } else if node.flag("transA")?.unwrap_or(false) && a.rank() > 1 {
        a = a.transpose(-2, -1)?;
    }
    let b = oriented(node, "transB", node.input(1)?)?;
    let product = scaled(&a.matmul(&b)?, alpha)?;
    // As in BLAS, a factor of zero means that C is not read, so a NaN in it does not spread.
    let Some(bias) = node.optional_input(2).filter(|_| beta != 0.0) else {
        return Ok(product);
    };
    add_bias(&product, Some(&scaled(bias, beta)?))
}

/// A matrix, or its transpose if the attribute `transposed` is set.
pub(super) fn oriented(node: &OnnxNode, transposed: &str, x: &Tensor) -> Result<Tensor> {
    ensure!(x.rank() == 2, "{} is not a matrix", x.ty());
    if node.flag(transposed)?.unwrap_or(false) {
        x.transpose(0, 1)
    } else {
        Ok(x.clone())
    }
}

/// `alpha × A B`, where each operand may first have its first axis moved behind its batch, and be transposed.
fn fused_matmul(node: &OnnxNode) -> Result<Tensor> {
    let operand = |index: usize, transpose_flag: &str, batch_flag: &str| {
        let mut x = node.input(index)?.clone();
        let rank = x.rank();
        if node.flag(batch_flag)?.unwrap_or(false) {
            ensure!(rank > 2, "{batch_flag} is set, but {} has no batch", x.ty());
            x = x.permute((1..rank - 1).chain([0, rank - 1]).collect::<Vec<_>>())?;
        }
        if node.flag(transpose_flag)?.unwrap_or(false) && rank > 1 {
            x = x.transpose(-1, -2)?;
        }
        Ok(x)
    };
    let a = operand(0, "transA", "transBatchA")?;
    let b = operand(1, "transB", "transBatchB")?;
    scaled(&a.matmul(&b)?, node.float("alpha")?.unwrap_or(1.0))
}

fn scaled(x: &Tensor, factor: f32) -> Result<Tensor> {
    if factor == 1.0 {
        Ok(x.clone())
    } else {
        x.mul(factor)
    }
}

/// Adds a bias, if there is one. It takes the type of `x`, and must broadcast to its shape.
pub(super) fn add_bias(x: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let Some(bias) = bias else {
        return Ok(x.clone());
    };
    Layout::contiguous(bias.shape()).broadcast(x.shape())?;
    x.add(bias.cast(x.dtype())?)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            ("Gemm-13", "f32[2] 1 2, f32[2,1] 3 4", "f32[1,1] 11"),
            (
                "MatMul-13",
                "f32[2,1,2] 1 2 3 4, f32[2] 10 1",
                "f32[2,1] 12 34",
            ),
            (
                "Gemm-13 transB=1",
                "f32[1,2] 1 2, f32[2,2] 1 2 3 4, f32[2] 10 20",
                "f32[1,2] 15 31",
            ),
            (
                "Gemm-13 transA=1 alpha=2.0 beta=0.5",
                "f32[2,1] 1 2, f32[2,1] 3 4, f32[] 8",
                "f32[1,1] 26",
            ),
            ("Gemm-29 transA=1", "f32[2] 1 2, f32[2,1] 3 4", "f32[1] 11"),
            (
                "Gemm-29 transA=1",
                "f32[2,2,1] 1 2 0 1, f32[2,1] 3 4",
                "f32[2,1,1] 11 4",
            ),
            (
                "Gemm-13 beta=0.0",
                "f32[1,1] 2, f32[1,1] 3, f32[1] NaN",
                "f32[1,1] 6",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "MatMul-13",
                "f32[1,2] 1 2, f32[1,1] 1",
                "inner sizes differ: [1, 2] × [1, 1]",
            ),
            ("Gemm-13", "f32[1,1] 1, f32[1] 1", "f32[1] is not a matrix"),
            (
                "Gemm-13",
                "f32[1,1] 1, f32[1,1] 1, f32[2] 1 2",
                "[2] does not broadcast to [1, 1]",
            ),
        ]);
    }
}
