//! The selection of a detector's boxes.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure};

use super::LoweringFn::One;
use super::advanced_indexing::take_along;
use super::compaction::true_positions;
use super::positions::filled;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[("NonMaxSuppression", One(non_max_suppression))];

/// Gives a row of image, class and box for each box that is kept. Only their number is read on the host.
fn non_max_suppression(node: &OnnxNode) -> Result<Tensor> {
    let boxes = node.input(0)?;
    let scores = node.input(1)?;
    ensure!(
        scores.rank() == 3 && *boxes.shape() == [scores.shape()[0], scores.shape()[2], 4],
        "{} and {} are not [batch, boxes, 4] and [batch, classes, boxes]",
        boxes.ty(),
        scores.ty()
    );
    let classes = scores.shape()[1] as i64;
    let box_count = scores.shape()[2] as i64;
    let limit = node.input_int(2)?.unwrap_or(0).clamp(0, box_count);
    let iou_threshold = match node.optional_scalar(3)? {
        Some(threshold) => threshold.cast(DType::F32)?,
        None => filled(boxes, 0, DType::F32, [])?,
    };

    // Both the candidates and the boxes that are kept are lists of box numbers, in which -1 stands for none.
    let mut candidates = scores.argsort(2, true)?.cast(DType::I32)?;
    if let Some(score_threshold) = node.optional_scalar(4)? {
        let passes = take_along(scores, &candidates, 2)?.gt(score_threshold)?;
        candidates = passes.select(&candidates, -1)?;
    }
    let corners = corners(node, &boxes.cast(DType::F32)?)?;
    let kept = corners.non_max_suppression(&candidates, &iou_threshold, limit as usize)?;

    let positions = true_positions(&kept.ge(0)?)?.unsqueeze(1)?;
    let lists = positions.div(limit)?;
    let image = lists.div(classes)?;
    let class = lists.rem(classes)?;
    let box_number = kept
        .reshape([kept.shape().elements()])?
        .gather(&positions, 0)?
        .cast(lists.dtype())?;
    Tensor::concat(&[&image, &class, &box_number], 1)?.cast(DType::I64)
}

/// Boxes as their least and their greatest corner, from any two opposite corners or a centre and a size.
fn corners(node: &OnnxNode, boxes: &Tensor) -> Result<Tensor> {
    let first = boxes.slice(2, ..2)?;
    let second = boxes.slice(2, 2..)?;
    if node.flag("center_point_box")?.unwrap_or(false) {
        let half_size = second.mul(0.5)?;
        Tensor::concat(&[&first.sub(&half_size)?, &first.add(&half_size)?], 2)
    } else {
        Tensor::concat(&[&first.minimum(&second)?, &first.maximum(&second)?], 2)
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        // The middle box overlaps both others, so its suppression saves the last.
        const CHAIN: &str = "f32[1,3,4] 0 0 1 4 0 2 1 6 1 8 0 4, f32[1,2,3] 3 2 1 1 3 2";
        assert_results(&[
            (
                "NonMaxSuppression-10",
                &format!("{CHAIN}, i64[] 9"),
                "i64[3,3] 0 0 0 0 0 2 0 1 1",
            ),
            (
                "NonMaxSuppression-11",
                &format!("{CHAIN}, i64[1] 9, f32[1] 0.5, f32[1] 2"),
                "i64[2,3] 0 0 0 0 1 1",
            ),
            ("NonMaxSuppression-11", CHAIN, "i64[0,3]"),
            (
                "NonMaxSuppression-11",
                "f32[1,0,4], f32[1,2,0], i64[] 9, _, f32[] 0",
                "i64[0,3]",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[(
            "NonMaxSuppression-11",
            "f32[1,0,4], f32[1,1,1] 1",
            "are not [batch, boxes, 4]",
        )]);
    }
}
