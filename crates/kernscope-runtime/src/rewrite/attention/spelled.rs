//! Finds a product, elementwise work, a softmax and another product.

use kernscope_graph::{Expr, Function, Node, Op, Scoring, ValueId, View};
use kernscope_tensor::{DType, Result, Shape};

use super::before_batch_reshapes;
use crate::rewrite::fuse::compose;
use crate::rewrite::matcher::Operand::{Number, Value};
use crate::rewrite::{Matcher, Site, decomposes};

/// Deeper heads leave room for such small tiles that two products are faster.
pub(in crate::rewrite) const MAX_DEPTH: usize = 128;
/// The elementwise nodes between the first product and the softmax.
const MAX_STEPS: usize = 8;

/// The way from a product to scores.
struct Scores {
    /// The queries and the transposed keys.
    factors: [ValueId; 2],
    scoring: Scoring,
    /// The inputs of the adjustment, of which the first is the product.
    inputs: Vec<ValueId>,
    /// The shape at which the masks apply. Some exporters merge batch and heads for all other steps.
    shape: Shape,
}

pub(in crate::rewrite) fn recognise(site: &mut Site<'_>) -> Result<()> {
    let Some((
        Scores {
            factors: [q, k],
            scoring,
            inputs,
            shape,
        },
        v,
    )) = find(site.matcher(), site.node())
    else {
        return Ok(());
    };
    let op = Op::Attention {
        scoring,
        heads: 0,
        epilogue: Expr::IDENTITY,
    };
    if decomposes(site.registry, &op) || site.registry.is_overridden(&op) {
        return Ok(());
    }
    let rank = site.graph.ty(k).shape.rank();
    let mut operands = vec![q, site.view(k, View::moving(rank - 1, rank - 2, rank))?, v];
    let batch = &shape[..shape.rank() - 2];
    let weights = site.node().inputs[0];
    if [inputs[0], weights]
        .iter()
        .any(|&value| site.graph.ty(value).shape != shape)
    {
        for operand in &mut operands {
            let own = site.graph.ty(*operand).shape.clone();
            let (own_batch, matrix) = own.split_at(own.rank() - 2);
            if own_batch.iter().product::<usize>() != batch.iter().product::<usize>() {
                return Ok(());
            }
            *operand = site.reshape(*operand, [batch, matrix].concat())?;
        }
    }
    site.compute(op, [&operands, &inputs[1..]].concat())
}

/// The scores and the values, if the node is the last product of an attention.
fn find(matcher: Matcher<'_>, node: &Node) -> Option<(Scores, ValueId)> {
    let [weights, v] = plain_product(node)?;
    let dtype = matcher.graph.ty(v).dtype;
    let (input, zero_nan) = softmax_input(matcher, weights, dtype)?;
    let mut scores = trace(matcher, input, MAX_STEPS)?;
    scores.scoring.zero_nan = zero_nan;
    let q = scores.factors[0];
    let count = |value| matcher.shape(value).elements();
    let is_shallow = [q, v]
        .iter()
        .all(|&value| matcher.shape(value).last() <= Some(&MAX_DEPTH));
    let repeats_weights = count(node.outputs[0]) / matcher.shape(v).last()?.max(&1)
        != count(weights) / matcher.shape(weights).last()?.max(&1);
    (matcher.graph.ty(q).dtype == dtype && is_shallow && !repeats_weights).then_some((scores, v))
}

fn plain_product(node: &Node) -> Option<[ValueId; 2]> {
    let is_plain = matches!(node.op, Op::MatMul { .. }) && !node.op.is_fused();
    node.inputs[..].try_into().ok().filter(|_| is_plain)
}

/// The input of the softmax that gives these weights, and whether its NaNs are replaced by zeros.
fn softmax_input(
    matcher: Matcher<'_>,
    mut weights: ValueId,
    dtype: DType,
) -> Option<(ValueId, bool)> {
    let mut zero_nan = false;
    let mut uses = 1;
    loop {
        let node = matcher
            .producer(weights)
            .filter(|_| matcher.graph.uses(weights) == uses)?;
        let cast = |to| matcher.call(Function::Cast(to), Value(weights));
        let unreshaped = before_batch_reshapes(matcher, weights);
        if matches!(node.op, Op::Softmax { axis } if axis + 1 == matcher.shape(weights).rank()) {
            return Some((node.inputs[0], zero_nan));
        } else if unreshaped != weights {
            (weights, uses) = (unreshaped, 1);
        } else if let Some([Value(x)]) = cast(dtype).or_else(|| cast(DType::F32)) {
            (weights, uses) = (x, 1);
        } else if let [Value(test), Number(0.0), Value(x)] =
            matcher.call(Function::Select, Value(weights))?
            && matcher
                .private(test)
                .and(matcher.call(Function::IsNan, Value(test)))
                == Some([Value(x)])
        {
            (weights, uses, zero_nan) = (x, 2, true);
        } else {
            return None;
        }
    }
}

/// Follows a value back to a product, through at most `steps` elementwise nodes that nothing else uses.
fn trace(matcher: Matcher<'_>, value: ValueId, steps: usize) -> Option<Scores> {
    let value = before_batch_reshapes(matcher, value);
    let node = matcher.private(value)?;
    let ty = matcher.graph.ty(value);
    if ty.dtype.arithmetic() != DType::F32 {
        return None;
    }
    if let Some(factors) = plain_product(node) {
        return Some(Scores {
            factors,
            scoring: Scoring::scaled(1.0),
            inputs: vec![value],
            shape: ty.shape.clone(),
        });
    }
    let (Op::Map(expr), Some(steps)) = (&node.op, steps.checked_sub(1)) else {
        return None;
    };
    let mut candidates = node
        .inputs
        .iter()
        .filter(|&&input| *matcher.shape(input) == ty.shape);
    let (input, mut scores) =
        candidates.find_map(|&input| Some((input, trace(matcher, input, steps)?)))?;
    let Scoring {
        scale, adjustment, ..
    } = &mut scores.scoring;
    if let (Some((_, factor)), []) = (matcher.scaled(Value(value)), adjustment.terms()) {
        *scale = (scale.to_f64() * factor).into();
        return Some(scores);
    }
    let had_masks = scores.inputs.len() > 1;
    (*adjustment, scores.inputs) =
        compose((adjustment, &scores.inputs), (expr, &node.inputs), input)?;
    if node.inputs.len() > 1 {
        if had_masks && scores.shape != ty.shape {
            return None;
        }
        scores.shape = ty.shape.clone();
        // A huge mask hides a score by rounding it away, so a fully masked row depends on this rounding.
        if ty.dtype != DType::F32 {
            *adjustment = Expr::unary(Function::Cast(ty.dtype)).after(adjustment.clone());
        }
    }
    (adjustment.arity() == scores.inputs.len()).then_some(scores)
}
