//! Finds a matmul, elementwise work, a softmax and another matmul, and makes them one op.

use std::collections::HashMap;

use kernscope_graph::{Function, Node, NodeId, Op, ValueId, View, ops};
use kernscope_tensor::{DType, Result};

use super::ranges::BoundedScores;
use super::reshapes::before_batch_reshapes;
use super::scores::{self, OVERRIDDEN, SHARED, Scores};
use crate::decomposition::decomposes;
use crate::rewrite::editor::NodeEditor;
use crate::rewrite::matcher::Argument::{Number, Value};
use crate::rewrite::matcher::Matcher;
use crate::rewrite::outcome::{Decline, Outcome, Replacement};
use crate::rewrite::rewriter::Rewriter;

/// Deeper heads leave room for such small tiles that two matmuls are faster.
const MAX_DEPTH: usize = 128;

/// The matmul that weighs the values by a softmax, and is its only user.
#[derive(Clone, Copy)]
struct Weighing {
    matmul: NodeId,
    /// Whether the softmax's NaNs are replaced by zeros on the way.
    zero_nan: bool,
}

/// Starts from each softmax, since that is the kernel which shows the reason if it stays.
pub(in crate::rewrite) fn recognise(rewriter: &mut Rewriter<'_>) -> Result<()> {
    let schedule = rewriter.graph.schedule();
    let mut weighings = HashMap::new();
    for &matmul in &schedule {
        if let Some((softmax, zero_nan)) =
            weighing_softmax(rewriter.matcher(), &rewriter.graph[matmul])
        {
            weighings.insert(softmax, Weighing { matmul, zero_nan });
        }
    }
    for id in schedule {
        let weighing = weighings.get(&rewriter.graph[id].outputs[0]).copied();
        if let Err(decline) = fuse(rewriter, id, weighing) {
            rewriter.record(id, decline)?;
        }
    }
    Ok(())
}

fn only_if(condition: &str) -> Decline {
    Decline::Because(format!("attention becomes one kernel only if {condition}"))
}

fn fuse(rewriter: &mut Rewriter<'_>, softmax: NodeId, weighing: Option<Weighing>) -> Outcome<()> {
    let matcher = rewriter.matcher();
    let node = &matcher.graph[softmax];
    let Op::Softmax(ops::Softmax { axis }) = node.op else {
        return Err(Decline::NoMatch);
    };
    let bounded = BoundedScores::find(matcher, node.inputs[0]);
    let unbounded = bounded.map_or(node.inputs[0], |bounded| bounded.scores);
    let mut scores = scores::trace(matcher, unbounded).ok_or(Decline::NoMatch)?;
    // A classifier's matmul has a matrix of weights on its right, and nothing that it could be fused with.
    let (keys, _) = matcher.behind_views(scores.transposed_keys);
    if weighing.is_none() && matcher.graph.producer(keys).is_none() {
        return Err(Decline::NoMatch);
    }

    if let Some(condition) = scores.unmet {
        return Err(only_if(condition));
    }
    if axis + 1 != matcher.shape(node.outputs[0]).rank() {
        return Err(only_if("the softmax is along the last axis"));
    }
    let weighing = weighing.ok_or_else(|| only_if(SHARED))?;
    ensure_operands_suit(matcher, &scores, &matcher.graph[weighing.matmul])?;

    scores.scoring.zero_nan = weighing.zero_nan;
    scores.scoring.has_ranges = bounded.is_some();
    let op = Op::from(ops::Attention {
        scoring: scores.scoring.clone(),
        heads: 0,
    });
    if decomposes(matcher.registry, &op) || matcher.registry.is_overridden(&op) {
        return Err(only_if(OVERRIDDEN));
    }
    let mut editor = rewriter.editor(weighing.matmul);
    if let Some(bounded) = bounded {
        let ranges = bounded.ranges(&mut editor, &scores.shape)?;
        scores.inputs.push(ranges);
    }
    replace(&mut editor, op, &scores)
}

/// If the node is a matmul whose left operand comes from a softmax that nothing else uses: the softmax's result,
/// and whether its NaNs are replaced by zeros. Reshapes and casts may lie between them.
fn weighing_softmax(matcher: Matcher<'_>, node: &Node) -> Option<(ValueId, bool)> {
    let (Op::MatMul(_), &[mut weights, values]) = (&node.op, &node.inputs[..]) else {
        return None;
    };
    let dtype = matcher.graph.ty(values).dtype;
    let mut zero_nan = false;
    let mut own_uses = 1;
    while matcher.graph.uses(weights) == own_uses {
        if let Op::Softmax(_) = matcher.graph.producer(weights)?.op {
            return Some((weights, zero_nan));
        }
        let cast_from = |to| matcher.arguments(Function::Cast(to), Value(weights));
        let unreshaped = before_batch_reshapes(matcher, weights);
        own_uses = 1;
        if unreshaped != weights {
            weights = unreshaped;
        } else if let Some([Value(uncast)]) = cast_from(dtype).or_else(|| cast_from(DType::F32)) {
            weights = uncast;
        } else {
            weights = before_zeroing_nan(matcher, weights)?;
            zero_nan = true;
            // Both the test for NaN and the selection read it.
            own_uses = 2;
        }
    }
    None
}

/// `x`, if `result` is `where(isnan(x), 0, x)`.
fn before_zeroing_nan(matcher: Matcher<'_>, result: ValueId) -> Option<ValueId> {
    let [Value(test), Number(0.0), Value(x)] =
        matcher.arguments(Function::Select, Value(result))?
    else {
        return None;
    };
    let tests_x = matcher.arguments(Function::IsNan, Value(test)) == Some([Value(x)]);
    (tests_x && matcher.graph.uses(test) == 1).then_some(x)
}

fn ensure_operands_suit(matcher: Matcher<'_>, scores: &Scores, weighing: &Node) -> Outcome<()> {
    let weights = weighing.inputs[0];
    let values = weighing.inputs[1];
    let row_length = |value| matcher.shape(value).last().copied().unwrap_or(0);
    let rows = |value| matcher.shape(value).elements() / row_length(value).max(1);

    let depth = row_length(scores.queries).max(row_length(values));
    if depth > MAX_DEPTH {
        return Err(only_if(&format!(
            "a head has at most {MAX_DEPTH} elements, and this has {depth}"
        )));
    }
    if matcher.graph.ty(scores.queries).dtype != matcher.graph.ty(values).dtype {
        return Err(only_if("the queries and the values have one type"));
    }
    if rows(weighing.outputs[0]) != rows(weights) {
        return Err(only_if(
            "each row of the softmax weighs one matrix of values",
        ));
    }
    Ok(())
}

/// Makes the matmul with the values compute the whole attention.
fn replace(editor: &mut NodeEditor<'_>, attention: Op, scores: &Scores) -> Outcome<()> {
    let weights = editor.node().inputs[0];
    let values = editor.node().inputs[1];
    let rank = editor.shape(scores.transposed_keys).rank();
    let keys = editor.view(
        scores.transposed_keys,
        View::moving(rank - 1, rank - 2, rank),
    )?;
    let mut inputs = vec![scores.queries, keys, values];

    // Where the matmuls have other leading axes than the masks, the operands take those of the masks.
    let dot_products = scores.inputs[0];
    if *editor.shape(dot_products) != scores.shape || *editor.shape(weights) != scores.shape {
        let batch = &scores.shape[..scores.shape.rank() - 2];
        for operand in &mut inputs {
            let shape = editor.shape(*operand).clone();
            let (own_batch, matrix) = shape.split_at(shape.rank() - 2);
            if own_batch.iter().product::<usize>() != batch.iter().product::<usize>() {
                return Err(only_if(
                    "no operand is broadcast where the scores are reshaped",
                ));
            }
            *operand = editor.reshape(*operand, [batch, matrix].concat())?;
        }
    }
    for &mask in &scores.inputs[1..] {
        match scores.reshaped_masks.get(&mask) {
            Some(shape) => inputs.push(editor.reshape(mask, shape)?),
            None => inputs.push(mask),
        }
    }
    editor.replace_and_reshape(Replacement::new(attention, inputs))?;
    Ok(())
}
