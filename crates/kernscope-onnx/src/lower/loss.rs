//! Losses of a classifier.

use kernscope_graph::Reduction::{Mean, Sum};
use kernscope_graph::Tensor;
use kernscope_tensor::{Result, Scalar, ensure};

use super::LoweringFn::{Many, One};
use super::advanced_indexing::take_along;
use super::positions::filled;
use super::softmax::log_softmax;
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    (
        "NegativeLogLikelihoodLoss",
        One(|node| in_wide_floats(node.input(0)?, |x| loss(node, x))),
    ),
    ("SoftmaxCrossEntropyLoss", Many(softmax_cross_entropy)),
];

fn softmax_cross_entropy(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let scores = node.input(0)?;
    let log_probabilities = log_softmax(&scores.cast(scores.dtype().arithmetic())?, 1)?;
    Ok(vec![
        loss(node, &log_probabilities)?.cast(scores.dtype())?,
        log_probabilities.cast(scores.dtype())?,
    ])
}

/// The negative log-likelihood of the node's labels, where the classes run along axis 1.
fn loss(node: &OnnxNode, log_probabilities: &Tensor) -> Result<Tensor> {
    let labels = node.input(1)?;
    let shape = log_probabilities.shape();
    let dtype = log_probabilities.dtype();
    let suits = shape.rank() >= 2 && labels.shape()[..] == [&shape[..1], &shape[2..]].concat();
    ensure!(
        suits,
        "the labels {} are not one for each sample of {}",
        labels.ty(),
        node.input(0)?.ty()
    );
    let ignored = node
        .int("ignore_index")?
        .filter(|&label| Scalar::from(label).fits(labels.dtype()));
    let is_counted = ignored.map(|ignored| labels.ne(ignored)).transpose()?;
    let zero_ignored = |x: Tensor| match &is_counted {
        Some(is_counted) => is_counted.select(&x, 0),
        None => Ok(x),
    };

    // The ignored label need not be a class.
    let classes = zero_ignored(labels.clone())?;
    let weights = match node.optional_input(2) {
        Some(weights) => {
            ensure!(
                *weights.shape() == [shape[1]],
                "the weights {} are not one for each class",
                weights.ty()
            );
            weights.gather(&classes, 0)?.cast(dtype)?
        }
        None => filled(labels, 1, dtype, labels.shape())?,
    };
    let picked = take_along(log_probabilities, &classes.unsqueeze(1)?, 1)?.squeeze(1)?;
    let losses = zero_ignored(picked.neg()?.mul(&weights)?)?;
    let reductions = [("mean", Some(Mean)), ("sum", Some(Sum)), ("none", None)];
    match node.choice("reduction", &reductions)? {
        Some(Mean) => losses.sum(..)?.div(zero_ignored(weights)?.sum(..)?),
        Some(_) => losses.sum(..),
        None => Ok(losses),
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "NegativeLogLikelihoodLoss-12 ignore_index=-100",
                "f32[2,2] -inf 0 -1 -3, i32[2] -100 1",
                "f32[] 3",
            ),
            (
                "NegativeLogLikelihoodLoss-13",
                "f16[2,1] -60000 -60000, i64[2] 0 0",
                "f16[] 60000",
            ),
            (
                "SoftmaxCrossEntropyLoss-13",
                "f32[1,2] 1000 0, i64[1] 1",
                "f32[] 1000, f32[1,2] 0 -1000",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "NegativeLogLikelihoodLoss-13",
                "f32[2,1] 0 0, i64[2] 1 0",
                "index 1 is out of range for an axis of length 1",
            ),
            (
                "NegativeLogLikelihoodLoss-13",
                "f32[2,1] 0 0, i64[1] 0",
                "not one for each sample of f32[2, 1]",
            ),
        ]);
    }
}
