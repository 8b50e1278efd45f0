//! Follows the input of a softmax back to the matmul of queries and keys.

use std::collections::HashMap;

use kernscope_graph::{Expr, Function, Op, Scoring, ValueId};
use kernscope_tensor::{DType, Shape};

use super::reshapes::before_batch_reshapes;
use crate::rewrite::elementwise::{BoundExpr, MAX_KERNEL_INPUTS, compose, rebroadcast_shape};
use crate::rewrite::matcher::Matcher;

/// The most elementwise nodes between the matmul and the softmax.
const MAX_STEPS: usize = 8;

pub(super) const SHARED: &str =
    "the scores and their softmax lead to a matmul with the values, and nowhere else";
pub(super) const OVERRIDDEN: &str = "no registered kernel computes a part";
const NOT_F32: &str = "its scores are floats of up to 32 bits";
const TOO_COMPLEX: &str = "its masks and biases make one short expression in one shape";

/// The way from the matmul of queries and keys to some scores.
pub(super) struct Scores {
    pub(super) queries: ValueId,
    pub(super) transposed_keys: ValueId,
    pub(super) scoring: Scoring,
    /// The inputs of the adjustment, of which the first is the matmul's result.
    pub(super) inputs: Vec<ValueId>,
    /// The shape at which the last mask applies. Some exporters merge batch and heads for all other steps.
    pub(super) shape: Shape,
    /// The masks that applied at another shape, each with the shape in which it broadcasts to that of the last.
    pub(super) reshaped_masks: HashMap<ValueId, Shape>,
    /// The shape at which each mask applied.
    applied_at: Vec<Shape>,
    /// A condition for fusing that does not hold on this way.
    pub(super) unmet: Option<&'static str>,
}

pub(super) fn trace(matcher: Matcher<'_>, value: ValueId) -> Option<Scores> {
    trace_within(matcher, value, MAX_STEPS)
}

fn trace_within(matcher: Matcher<'_>, value: ValueId, steps: usize) -> Option<Scores> {
    let value = before_batch_reshapes(matcher, value);
    let node = matcher.graph.producer(value)?;
    let ty = matcher.graph.ty(value);
    let mut scores = match &node.op {
        Op::MatMul(_) => Scores {
            queries: node.inputs[0],
            transposed_keys: node.inputs[1],
            scoring: Scoring::scaled(1.0),
            inputs: vec![value],
            shape: ty.shape.clone(),
            reshaped_masks: HashMap::new(),
            applied_at: Vec::new(),
            unmet: None,
        },
        Op::Map(expr) if steps > 0 => {
            let (input, mut scores) =
                trace_best_input(matcher, &node.inputs, &ty.shape, steps - 1)?;
            let map = BoundExpr {
                expr,
                inputs: &node.inputs,
            };
            if scores.unmet.is_none() && !scores.append(matcher, map, input, value) {
                scores.unmet = Some(TOO_COMPLEX);
            }
            scores
        }
        _ => return None,
    };
    if matcher.registry.is_overridden(&node.op) {
        scores.unmet = Some(OVERRIDDEN);
    } else if matcher.graph.uses(value) > 1 {
        scores.unmet = Some(SHARED);
    } else if ty.dtype.arithmetic() != DType::F32 {
        scores.unmet = Some(NOT_F32);
    }
    Some(scores)
}

/// The first input of this shape that leads to scores which can be fused, or else the first that leads to any.
fn trace_best_input(
    matcher: Matcher<'_>,
    inputs: &[ValueId],
    shape: &Shape,
    steps: usize,
) -> Option<(ValueId, Scores)> {
    let mut unfusable = None;
    for &input in inputs {
        if matcher.shape(input) == shape
            && let Some(scores) = trace_within(matcher, input, steps)
        {
            if scores.unmet.is_none() {
                return Some((input, scores));
            }
            unfusable.get_or_insert((input, scores));
        }
    }
    unfusable
}

impl Scores {
    /// Adds the map that turns `input`, the scores so far, into `result`. Returns whether that was possible.
    fn append(
        &mut self,
        matcher: Matcher<'_>,
        map: BoundExpr<'_>,
        input: ValueId,
        result: ValueId,
    ) -> bool {
        // Only the first factor becomes the scale. The product of two would hide an overflow between them.
        let is_first_step = self.scoring == Scoring::scaled(1.0);
        if is_first_step && let Some(scaled) = matcher.scaled(result) {
            self.scoring.scale = scaled.factor.into();
            return true;
        }

        let so_far = BoundExpr {
            expr: &self.scoring.adjustment,
            inputs: &self.inputs,
        };
        let Some((mut adjustment, inputs)) = compose(so_far, map, input) else {
            return false;
        };
        // The masks follow the queries, the keys and the values.
        if 3 + inputs[1..].len() > MAX_KERNEL_INPUTS {
            return false;
        }
        let adds_mask = map.inputs.len() > 1;
        if adds_mask {
            let ty = matcher.graph.ty(result);
            if !self.take_shape(matcher, &ty.shape, map.inputs) {
                return false;
            }
            self.applied_at.resize(inputs[1..].len(), ty.shape.clone());
            // A huge mask hides a score by rounding it away, so a fully masked row depends on this rounding.
            if ty.dtype != DType::F32 {
                adjustment = Expr::unary(Function::Cast(ty.dtype)).after(adjustment);
            }
        }
        let uses_every_input = adjustment.arity() == inputs.len();
        self.scoring.adjustment = adjustment;
        self.inputs = inputs;
        uses_every_input
    }

    /// Has the masks so far apply at the shape of a map with these inputs. Returns whether that was possible.
    fn take_shape(&mut self, matcher: Matcher<'_>, shape: &Shape, map_inputs: &[ValueId]) -> bool {
        self.reshaped_masks.clear();
        for (&mask, applied_at) in self.inputs[1..].iter().zip(&self.applied_at) {
            if applied_at == shape {
                continue;
            }
            // A mask that applies at two shapes would need to be two inputs.
            match rebroadcast_shape(matcher, mask, applied_at, shape) {
                Some(reshaped) if !map_inputs.contains(&mask) => {
                    self.reshaped_masks.insert(mask, reshaped);
                }
                _ => return false,
            }
        }
        self.shape = shape.clone();
        true
    }
}
