//! Folds elementwise work on constants whose elements are all equal, however large they are.
//!
//! An export that was traced with no mask still builds one, which hides nothing. This leaves one number of it.

use kernscope_graph::{Op, View};
use kernscope_tensor::{HostTensor, Layout};

use super::editor::NodeEditor;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

/// Turns an elementwise op into the broadcast of one element.
pub(super) fn fold(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let node = editor.node();
    let shape = editor.shape(editor.output()).clone();
    if !matches!(node.op, Op::Map(_)) || shape.elements() <= 1 {
        return Err(NoMatch);
    }
    let mut constants = Vec::new();
    for &input in &node.inputs {
        let (data, _) = editor.matcher().behind_views(input);
        constants.push(editor.graph.stored_value(data).ok_or(NoMatch)?);
    }
    let mut elements = Vec::new();
    for constant in constants {
        if !is_uniform(constant) {
            return Err(NoMatch);
        }
        elements.push(constant.view(&Layout::contiguous([]))?);
    }
    // An error, such as a division by zero, is left for the run, which names the node.
    let mut results = kernscope_cpu::evaluate(&node.op, &elements).map_err(|_| NoMatch)?;
    let element = editor.graph.constant(results.swap_remove(0));
    Ok(editor.replace(Replacement::new(View::Broadcast(shape), vec![element]))?)
}

pub(super) fn is_uniform(constant: &HostTensor) -> bool {
    // Looking at packed weights would unpack them on the host for good.
    if constant.dtype().bits() < 8 {
        return false;
    }
    // Looking at a weight in a file would keep all of it in memory.
    if constant.is_in_file() && constant.shape().elements() > 1 {
        return false;
    }
    let mut elements = constant.bytes().chunks(constant.dtype().size());
    let first = elements.next();
    elements.all(|element| Some(element) == first)
}
