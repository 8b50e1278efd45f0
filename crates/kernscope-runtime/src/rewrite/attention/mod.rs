//! Recognises attention where a model spells it out, and takes into it the copies that surround it.

mod operands;
mod spelled;

pub(super) use operands::{absorb_scales, share_heads};
pub(super) use spelled::{MAX_DEPTH, recognise};

use kernscope_graph::{Node, Op, ValueId, View};
use kernscope_tensor::Result;

use super::{Matcher, Replacement, Site};

/// Has attention write its result with the queries before the heads, if the model transposes it so.
pub(super) fn absorb_transpose(site: &mut Site<'_>) -> Result<()> {
    transposed(site.matcher(), site.node()).map_or(Ok(()), |(op, inputs)| site.compute(op, inputs))
}

fn transposed(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let Op::View(view @ View::Permute(order)) = &node.op else {
        return None;
    };
    let queries = order.len().checked_sub(2)?;
    let first_head =
        (0..queries).find(|&axis| *view == View::moving(queries, axis, order.len()))?;
    let head_count: usize = matcher.shape(node.inputs[0])[first_head..queries]
        .iter()
        .product();

    let result = before_batch_reshapes(matcher, node.inputs[0]);
    let Node {
        op:
            op @ Op::Attention {
                scoring,
                heads: 0,
                epilogue,
            },
        inputs,
        ..
    } = matcher.private(result)?
    else {
        return None;
    };
    let batch = &matcher.shape(result)[..matcher.shape(result).rank() - 2];
    let heads = (1..=batch.len())
        .find(|axes| batch[batch.len() - axes..].iter().product::<usize>() == head_count)?;
    let moved = Op::Attention {
        scoring: scoring.clone(),
        heads,
        epilogue: epilogue.clone(),
    };
    (!op.is_fused()).then(|| (moved, inputs.clone()))
}

/// The value before any private reshapes that leave its matrices as they are.
fn before_batch_reshapes(matcher: Matcher<'_>, mut value: ValueId) -> ValueId {
    let matrix = |value| matcher.shape(value).last_chunk::<2>();
    while let Some(Node {
        op: Op::View(View::Reshape(_)),
        inputs,
        ..
    }) = matcher.private(value)
        && matrix(inputs[0]) == matrix(value)
    {
        value = inputs[0];
    }
    value
}
