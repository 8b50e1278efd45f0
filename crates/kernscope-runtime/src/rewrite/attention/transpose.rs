//! Spares the copy that merges the heads of attention's result.

use kernscope_graph::{Node, Op, View, ops};

use super::reshapes::before_batch_reshapes;
use crate::rewrite::editor::NodeEditor;
use crate::rewrite::matcher::Matcher;
use crate::rewrite::outcome::Decline::NoMatch;
use crate::rewrite::outcome::{Outcome, Replacement};

/// Has attention write its result with the queries before the heads, if the model transposes it so.
pub(in crate::rewrite) fn absorb_transpose(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let attention = transposed_attention(editor.matcher(), editor.node()).ok_or(NoMatch)?;
    editor.replace_and_reshape(attention)?;
    Ok(())
}

fn transposed_attention(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let Op::View(view @ View::Permute(order)) = &node.op else {
        return None;
    };
    let query_axis = order.len().checked_sub(2)?;
    let first_head_axis =
        (0..query_axis).find(|&axis| *view == View::moving(query_axis, axis, order.len()))?;
    let head_count: usize = matcher.shape(node.inputs[0])[first_head_axis..query_axis]
        .iter()
        .product();

    let result = before_batch_reshapes(matcher, node.inputs[0]);
    let producer = matcher.exclusive_producer(result)?;
    let Op::Attention(ops::Attention { scoring, heads: 0 }) = &producer.op else {
        return None;
    };
    // Attention's own result may have the heads split over several axes.
    let shape = matcher.shape(result);
    let batch = &shape[..shape.rank() - 2];
    let holds_all_heads =
        |axes: &usize| batch[batch.len() - axes..].iter().product::<usize>() == head_count;
    let heads = (1..=batch.len()).find(holds_all_heads)?;
    let attention = ops::Attention {
        scoring: scoring.clone(),
        heads,
    };
    Some(Replacement::new(attention, producer.inputs.clone()))
}
