//! Leaves out the rows of a matmul that nothing reads, such as the logits of all but a prompt's last token.

use kernscope_graph::{Op, View, ops};

use super::editor::NodeEditor;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

/// Turns a slice or a gather of a matmul's rows into the matmul of slices or gathers.
pub(super) fn skip(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let node = editor.node().clone();
    let axis = match node.op {
        Op::View(View::Slice { axis, .. }) => axis,
        Op::Gather(ops::Gather { axis }) if editor.shape(node.inputs[1]).rank() == 1 => axis,
        _ => return Err(NoMatch),
    };
    let size = editor.shape(node.outputs[0])[axis];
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
            let operands = [&[*input], &node.inputs[1..]].concat();
            *input = editor.add(along(&node.op, axis), operands)?;
        }
    }
    Ok(editor.replace(Replacement::new(op, inputs))?)
}

/// The same slice or gather, along another axis.
fn along(picking: &Op, new_axis: usize) -> Op {
    let mut moved = picking.clone();
    if let Op::View(View::Slice { axis, .. }) | Op::Gather(ops::Gather { axis }) = &mut moved {
        *axis = new_axis;
    }
    moved
}
