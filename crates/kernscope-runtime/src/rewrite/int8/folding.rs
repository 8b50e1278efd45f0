//! Folds the widening of constant codes that no product has taken packed.

use kernscope_graph::{FOLD_LIMIT, Op, View};
use kernscope_tensor::{DType, TensorType};

use super::operands::constant_view;
use crate::rewrite::editor::NodeEditor;
use crate::rewrite::outcome::Decline::NoMatch;
use crate::rewrite::outcome::{Outcome, Replacement};

/// The recorder leaves such widening in the graph. As there, large weights stay packed, and are widened in each run.
pub(in crate::rewrite) fn fold_widened_constants(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let node = editor.node();
    if !matches!(node.op, Op::Map(_)) {
        return Err(NoMatch);
    }
    let type_of = |&input| editor.graph.ty(input).clone();
    let types: Vec<TensorType> = node.inputs.iter().map(type_of).collect();
    let result_type = editor.graph.ty(editor.output()).clone();
    let has_codes = types
        .iter()
        .any(|ty| matches!(ty.dtype, DType::U8 | DType::I8));
    let cost = node.op.cost(&types, std::slice::from_ref(&result_type));
    if !has_codes || cost.bytes > FOLD_LIMIT {
        return Err(NoMatch);
    }

    let mut inputs = Vec::new();
    for &input in &node.inputs {
        let (constant, layout) = constant_view(editor.matcher(), input).ok_or(NoMatch)?;
        inputs.push(constant.view(&layout)?);
    }
    let folded = kernscope_cpu::evaluate(&node.op, &inputs)?.swap_remove(0);
    let constant = editor.graph.constant(folded);
    let unchanged = View::Reshape(result_type.shape);
    Ok(editor.replace(Replacement::new(unchanged, vec![constant]))?)
}
