//! Turns a gather of neighbouring entries, such as `qkv[0]` or the first positions of a table, into a view.

use kernscope_graph::{Op, View, ops};
use kernscope_tensor::{HostTensor, Scalar};

use super::editor::NodeEditor;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

pub(super) fn into_slice(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let node = editor.node();
    let (&Op::Gather(ops::Gather { axis }), &[table, indices]) = (&node.op, &node.inputs[..])
    else {
        return Err(NoMatch);
    };
    let indices = editor.graph.stored_value(indices).ok_or(NoMatch)?;
    let slice = View::Slice {
        axis,
        start: start_of_run(indices, editor.shape(table)[axis]).ok_or(NoMatch)?,
        size: indices.shape().elements(),
        step: 1,
    };
    editor.replace_and_reshape(Replacement::new(slice, vec![table]))?;
    Ok(())
}

/// The first entry, if the indices count up from it and stay within an axis of this length.
fn start_of_run(indices: &HostTensor, length: usize) -> Option<usize> {
    let entry = |index: Scalar| match index {
        Scalar::Int(index @ ..0) => usize::try_from(index + length as i128).ok(),
        Scalar::Int(index) => usize::try_from(index).ok().filter(|&entry| entry < length),
        _ => None,
    };
    let start = entry(indices.get(0)?)?;
    let counts_up = (start..)
        .zip(indices.scalars())
        .all(|(expected, index)| entry(index) == Some(expected));
    counts_up.then_some(start)
}
