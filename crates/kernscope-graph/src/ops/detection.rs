//! The selection of boxes that ends an object detector.

use kernscope_tensor::{DType, Result, TensorType, bail, ensure};

use super::attributes::Attributes;
use super::checks::exactly;
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};

/// Keeps the boxes that overlap no better one. See [`Tensor::non_max_suppression`](crate::Tensor::non_max_suppression).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NonMaxSuppression {
    /// The most boxes that are kept from each row of candidates.
    pub limit: usize,
}

impl Definition for NonMaxSuppression {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["NonMaxSuppression"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new(
            "NonMaxSuppression",
            OpKind::Other,
            &["boxes", "candidates", "threshold"],
        )
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [boxes, candidates, threshold] = exactly("NonMaxSuppression", inputs)?;
        let (DType::F32, &[batch, _, 4]) = (boxes.dtype, &boxes.shape[..]) else {
            bail!(Invalid, "the boxes {boxes} are not f32[batch, count, 4]");
        };
        let candidates_fit = candidates.dtype == DType::I32
            && candidates.shape.rank() == 3
            && candidates.shape[0] == batch;
        ensure!(
            candidates_fit,
            "the candidates {candidates} are not i32[{batch}, classes, length]"
        );
        let is_number = threshold.dtype == DType::F32 && threshold.shape.elements() == 1;
        ensure!(is_number, "the threshold {threshold} is not one f32");
        Ok(vec![TensorType::new(
            DType::I32,
            candidates.shape.with(2, self.limit),
        )])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        // At worst, a dozen operations for each pair of a candidate and a box that is kept.
        let candidates = inputs[1].shape[2];
        let flops = cost::per_element(&outputs[0], 12 * candidates);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::PerElement
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        None
    }
}
