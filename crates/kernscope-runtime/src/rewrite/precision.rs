//! Mixed precision: gives `f32` matmuls, convolutions and attention operands of `f16`.

use std::collections::HashMap;

use kernscope_graph::{Derivation, Expr, Function, Op, Origin, ValueId, View, Weight};
use kernscope_tensor::{DType, Result, TensorType};

use super::editor::NodeEditor;
use super::outcome::Replacement;
use super::rewriter::Rewriter;
use crate::selection::Selection;

/// Narrows the operands of all such nodes but those that do the work of a `kept` source node.
pub(super) fn narrow_operands(rewriter: &mut Rewriter<'_>, kept: &Selection) -> Result<()> {
    let mut narrowed = HashMap::new();
    for id in rewriter.graph.schedule() {
        let graph = &*rewriter.graph;
        let node = &graph[id];
        let operands = match node.op.core() {
            Op::MatMul(_) | Op::ExpertMatMul(_) | Op::Conv(_) | Op::ConvTranspose(_) => 2,
            Op::QuantisedMatMul(op) => 3 + usize::from(op.zero_points),
            Op::Attention(_) => 3,
            _ => continue,
        };
        let mut sources = node.sources.iter().map(|&source| &graph.sources()[source]);
        let is_kept =
            sources.any(|source| kept.contains(&source.name, &source.operator, &source.details));
        let is_f32 = graph.ty(node.inputs[0]).dtype == DType::F32;
        if is_kept || !is_f32 || rewriter.registry.is_overridden(&node.op) {
            continue;
        }

        let op = for_half_operands(&node.op);
        let mut inputs = node.inputs.clone();
        let mut editor = rewriter.editor(id);
        for operand in &mut inputs[..operands] {
            // Quantised weights and packed zero points stay as they are.
            if editor.graph.ty(*operand).dtype == DType::F32 {
                *operand = narrow(&mut editor, *operand, &mut narrowed)?;
            }
        }
        editor.replace(Replacement::new(op, inputs))?;
    }
    Ok(())
}

/// The op that takes operands of `f16`, and still gives its masks and its epilogue values of `f32`.
fn for_half_operands(op: &Op) -> Op {
    let on_widened = |expr: &Expr| expr.after(Expr::unary(Function::Cast(DType::F32)));
    let mut core = op.core().clone();
    if let Op::Attention(attention) = &mut core {
        let scoring = &mut attention.scoring;
        scoring.adjustment = on_widened(&scoring.adjustment);
        if let Some(simpler) = scoring.with_one_scale() {
            *scoring = simpler;
        }
    }
    let op = op.with_core(core);
    op.with_epilogue(on_widened(op.epilogue())).unwrap_or(op)
}

/// The value in `f16`. The cast goes before any views, where it can fuse with the kernel that made the data.
fn narrow(
    editor: &mut NodeEditor<'_>,
    mut value: ValueId,
    narrowed: &mut HashMap<ValueId, ValueId>,
) -> Result<ValueId> {
    let matcher = editor.matcher();
    let mut views = Vec::new();
    while let Some((view, viewed)) = matcher.view(value) {
        // Casting more than a slice needs is only worth it in an epilogue, where it costs nothing.
        let producer = matcher.graph.producer(viewed);
        if matches!(view, View::Slice { .. }) && !producer.is_some_and(|node| node.op.is_fusable())
        {
            break;
        }
        views.push(view.clone());
        value = viewed;
    }

    let mut half = match (narrowed.get(&value), editor.graph.origin(value)) {
        (Some(&half), _) => half,
        (None, Origin::Constant(weight)) => {
            let ty = TensorType::new(DType::F16, &weight.ty().shape);
            let cast = Weight::derived(ty, Derivation::Cast, vec![weight.clone()]);
            editor.graph.weight(cast)
        }
        (None, _) => editor.add(Expr::unary(Function::Cast(DType::F16)), vec![value])?,
    };
    narrowed.insert(value, half);
    for view in views.into_iter().rev() {
        half = editor.view(half, view)?;
    }
    Ok(half)
}
