//! Softmax and its logarithm.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::Result;

use super::LoweringFn::One;
use super::shaping::flatten;
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("LogSoftmax", One(|node| standard(node, log_softmax))),
    ("Softmax", One(|node| standard(node, Tensor::softmax))),
];

type Normalise = fn(&Tensor, isize) -> Result<Tensor>;

fn standard(node: &OnnxNode, normalise: Normalise) -> Result<Tensor> {
    let default_axis = if node.opset() < 13 { 1 } else { -1 };
    let axis = node.axis()?.unwrap_or(default_axis);
    along_axis(node.input(0)?, axis, node.opset(), normalise)
}

/// Before opset 13, the axis and all those after it count as one.
pub(super) fn along_axis(
    x: &Tensor,
    axis: isize,
    opset: i64,
    normalise: Normalise,
) -> Result<Tensor> {
    if opset < 13 && x.shape().axis(axis)? + 1 < x.rank() {
        normalise(&flatten(x, axis)?, 1)?.reshape(x.shape())
    } else {
        normalise(x, axis)
    }
}

/// The logarithm of a softmax would be `-inf` wherever the softmax underflows, so this never forms one.
pub(super) fn log_softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    in_wide_floats(x, |x| {
        let shifted = x.sub(x.reduce(Reduction::Max, axis, true)?)?;
        // The greatest element adds exactly 1 to the sum, beside which the others may be lost. They are all that its
        // own result consists of, so they are summed apart.
        let is_greatest = shifted.eq(0)?;
        let sum = |terms: Tensor| terms.reduce(Reduction::Sum, axis, true);
        let ties = sum(is_greatest.cast(x.dtype())?)?.sub(1)?;
        let others = sum(is_greatest.select(0, shifted.exp()?)?)?;
        shifted.sub(others.add(ties)?.log1p()?)
    })
}

#[cfg(test)]
mod tests {
    use crate::fixture::assert_results;

    #[test]
    fn results() {
        assert_results(&[
            (
                "Softmax-11",
                "f32[1,2,2] 7 7 7 7",
                "f32[1,2,2] 0.25 0.25 0.25 0.25",
            ),
            (
                "Softmax-13 axis=1",
                "f32[1,2,2] 7 0 7 -inf",
                "f32[1,2,2] 0.5 1 0.5 0",
            ),
            (
                "Softmax-13",
                "f32[1,2,2] 7 7 0 -inf",
                "f32[1,2,2] 0.5 0.5 1 0",
            ),
            ("LogSoftmax-13", "f32[2] 0 1000", "f32[2] -1000 0"),
            ("LogSoftmax-13", "f32[2] 0 20", "f32[2] -20 -2.0611537e-9"),
        ]);
    }
}
