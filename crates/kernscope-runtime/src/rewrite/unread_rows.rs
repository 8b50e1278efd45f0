//! Leaves out the rows of a matmul that nothing reads, such as the logits of all but a prompt's last token.

use kernscope_graph::{Op, View};

use super::editor::NodeEditor;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

/// Turns a slice of a matmul's rows into the matmul of slices.
pub(super) fn skip(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let node = editor.node();
    let Op::View(View::Slice {
        axis,
        start,
        size,
        step,
    }) = node.op
    else {
        return Err(NoMatch);
    };
    let result = node.inputs[0];
    let matmul = editor.matcher().exclusive_producer(result).ok_or(NoMatch)?;
    let shape = editor.shape(result);
    let is_matmul = matches!(matmul.op.core(), Op::MatMul(_) | Op::QuantisedMatMul(_));
    let drops_rows = axis + 1 < shape.rank() && (1..shape[axis]).contains(&size);
    if !(is_matmul && drops_rows) {
        return Err(NoMatch);
    }

    let op = matmul.op.clone();
    let mut inputs = matmul.inputs.clone();
    let types: Vec<_> = inputs
        .iter()
        .map(|&input| editor.graph.ty(input).clone())
        .collect();
    let input_axes = op.cut(&types, shape, axis).ok_or(NoMatch)?;
    for (input, input_axis) in inputs.iter_mut().zip(input_axes) {
        if let Some(axis) = input_axis {
            let slice = View::Slice {
                axis,
                start,
                size,
                step,
            };
            *input = editor.view(*input, slice)?;
        }
    }
    Ok(editor.replace(Replacement::new(op, inputs))?)
}
