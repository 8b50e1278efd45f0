//! Finds in one run in `f32` the nodes whose values come near the end of `f16`'s range.

use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_tensor::{Result, f16};
use parking_lot::Mutex;

use super::groups::{CandidateNode, is_matrix_of_weights};
use crate::case::Case;
use crate::masks::{MASKED, MILDEST_MASK};
use crate::walk::{Held, NodeRun, Observer, WalkNode, walk};

const GREATEST_HALF: f64 = f16::MAX.to_f64_const();
/// A computed value must fit `f16` this many times over, since other inputs may make it larger. In a transformer a few
/// tokens, such as the one that ends a text, get activations many times as large as all others do.
const HEADROOM: f64 = 16.0;

/// Each node that a run reaches, as often as it ran.
pub(super) fn survey(case: &Case<'_>) -> Result<Vec<CandidateNode>> {
    case.progress.set_stage("measuring the range of each value");
    let surveyor = Arc::new(Mutex::new(RangeSurveyor::default()));
    walk(case, &surveyor)?;
    Ok(std::mem::take(&mut surveyor.lock().nodes))
}

#[derive(Default)]
struct RangeSurveyor {
    nodes: Vec<CandidateNode>,
}

/// What is noted of a tensor.
#[derive(Clone, Copy)]
struct Extent {
    /// Its greatest finite magnitude, without any masked elements.
    peak: f64,
    /// Whether it has masked elements. They may overflow, since -Inf masks as well.
    is_masked: bool,
    /// Whether its floats come from constants alone, as an embedding's do, so that no input can make it much larger.
    is_bounded: bool,
    /// Whether it is a matrix of weights, or was computed from constants alone and from such a matrix.
    is_weights: bool,
}

impl Extent {
    /// Elements below `masked_below` count as masked.
    fn of(value: &Held, masked_below: f64) -> Result<Self> {
        let (least, greatest) = value.statistics()?.range.unwrap_or_default();
        let is_masked = least <= masked_below;
        let depth = if is_masked { 0.0 } else { -least };
        Ok(Self {
            peak: greatest.max(depth),
            is_masked,
            is_bounded: value.is_constant(),
            is_weights: is_matrix_of_weights(value),
        })
    }

    fn may_overflow(&self) -> bool {
        let headroom = if self.is_bounded { 1.0 } else { HEADROOM };
        self.peak * headroom > GREATEST_HALF
    }
}

impl Observer for RangeSurveyor {
    type Note = Extent;

    fn given(&mut self, _: &str, value: &Held) -> Result<Extent> {
        Extent::of(value, -MILDEST_MASK)
    }

    fn node(&mut self, node: &WalkNode<'_>, inputs: &[Extent]) -> Result<(NodeRun, Vec<Extent>)> {
        let run = node.run()?;
        let reads_mask = inputs.iter().any(|input| input.is_masked);
        let reads_weights = inputs.iter().any(|input| input.is_weights);
        let pairs = std::iter::zip(&node.inputs, inputs);
        let mut float_inputs = pairs.filter(|(value, _)| value.ty().dtype.is_float());
        let is_bounded = reads_weights && float_inputs.all(|(_, input)| input.is_bounded);
        // A large weight is not folded, so one that is only cast or transposed looks computed.
        let prepares_weights = reads_weights && inputs.len() == 1;

        let mut outputs = Vec::new();
        for output in &run.outputs {
            let masked_below = if reads_mask {
                -MASKED
            } else if output.is_constant() {
                -MILDEST_MASK
            } else {
                f64::NEG_INFINITY
            };
            let mut extent = Extent::of(output, masked_below)?;
            extent.is_bounded |= is_bounded;
            extent.is_weights |= prepares_weights;
            outputs.push(extent);
        }
        let mut candidate = CandidateNode::new(node, &run, reads_weights);
        candidate.may_overflow = inputs.iter().chain(&outputs).any(Extent::may_overflow)
            || greatest_inside(&run, inputs) > GREATEST_HALF;
        self.nodes.push(candidate);
        Ok((run, outputs))
    }
}

/// A bound on the squares inside a norm and on the scores inside attention. Our kernels keep those in `f32`, and
/// another runtime's may not.
fn greatest_inside(run: &NodeRun, inputs: &[Extent]) -> f64 {
    let peak = |index: usize| inputs.get(index).map_or(0.0, |input| input.peak);
    let mut greatest = 0.0_f64;
    for op in run.ops() {
        let inside = match op.core() {
            Op::Norm(_) | Op::GroupNorm(_) => peak(0) * peak(0),
            Op::Attention(_) => HEADROOM * peak(0) * peak(1),
            _ => 0.0,
        };
        greatest = greatest.max(inside);
    }
    greatest
}
