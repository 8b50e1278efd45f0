//! Computes elementwise work once along the axes on which all its inputs repeat.
//!
//! Exporters expand a mask of padding to every query before they use it. It then stays one row.

use kernscope_graph::{Op, ValueId, View};

use super::editor::NodeEditor;
use super::matcher::Matcher;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};
use super::uniform::is_uniform;

/// Turns an elementwise op into a smaller one and a broadcast.
pub(super) fn compute_once(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let node = editor.node();
    // An output must be dense, so its broadcast would take one more kernel.
    if !matches!(node.op, Op::Map(_)) || editor.graph.outputs().contains(&editor.output()) {
        return Err(NoMatch);
    }
    let op = node.op.clone();
    let mut inputs = node.inputs.clone();
    let shape = editor.shape(editor.output()).clone();

    // Broadcasting aligns the last axes, so axes are counted from the end.
    let mut repeated_axes = Vec::new();
    for (from_end, &size) in shape.iter().rev().enumerate() {
        let repeats = |&input: &ValueId| repeats_along(editor.matcher(), input, from_end);
        if size > 1 && inputs.iter().all(repeats) {
            repeated_axes.push(from_end);
        }
    }
    if repeated_axes.is_empty() || shape.elements() == 0 {
        return Err(NoMatch);
    }

    for input in &mut inputs {
        for &from_end in &repeated_axes {
            if let Some(axis) = editor.shape(*input).rank().checked_sub(from_end + 1) {
                let first_entry = View::Slice {
                    axis,
                    start: 0,
                    size: 1,
                    step: 1,
                };
                *input = editor.view(*input, first_entry)?;
            }
        }
    }
    let result = editor.add(op, inputs)?;
    Ok(editor.replace(Replacement::new(View::Broadcast(shape), vec![result]))?)
}

/// Whether all entries of a value are equal along the axis that lies this far from its last.
fn repeats_along(matcher: Matcher<'_>, value: ValueId, from_end: usize) -> bool {
    let shape = matcher.shape(value);
    let Some(axis) = shape.rank().checked_sub(from_end + 1) else {
        return true;
    };
    let (data, layout) = matcher.storage(value);
    shape[axis] == 1
        || layout.strides()[axis] == 0
        || matcher.graph.stored_value(data).is_some_and(is_uniform)
}
