//! Mixed precision: gives `f32` products, convolutions and attention operands of `f16`.

use std::collections::HashMap;

use kernscope_graph::{Expr, Function, Graph, Node, NodeId, Op, Origin, ValueId, View};
use kernscope_registry::Registry;
use kernscope_tensor::{DType, Result};

use super::derived::{Derivation, DerivedWeights, part};
use crate::Selection;

const NARROW: Function = Function::Cast(DType::F16);

pub(crate) fn narrow_products(
    graph: &mut Graph,
    registry: &Registry,
    kept: &Selection,
    weights: &DerivedWeights,
) -> Result<()> {
    let mut narrowed = HashMap::new();
    for id in graph.schedule() {
        let op = graph[id].op.clone();
        let mut inputs = graph[id].inputs.clone();
        let operands = match op {
            Op::MatMul { .. } | Op::Conv { .. } => 2,
            Op::Attention { .. } => 3,
            _ => continue,
        };
        let mut sources = graph[id]
            .sources
            .iter()
            .map(|&source| &graph.sources()[source]);
        let is_kept = sources.any(|source| kept.contains(&source.name, &source.operator));
        if is_kept || registry.is_overridden(&op) || graph.ty(inputs[0]).dtype != DType::F32 {
            continue;
        }
        for operand in &mut inputs[..operands] {
            *operand = narrow(graph, id, *operand, &mut narrowed, weights)?;
        }
        let widened = |expr: &Expr| expr.after(Expr::unary(Function::Cast(DType::F32)));
        let mut op = op
            .epilogue()
            .and_then(|epilogue| op.with_epilogue(widened(epilogue)))
            .unwrap_or(op);
        if let Op::Attention { scoring, .. } = &mut op {
            scoring.adjustment = widened(&scoring.adjustment);
        }
        graph.replace(id, op, inputs)?;
    }
    Ok(())
}

/// The value in `f16`. The cast goes before any views, where it can fuse with the kernel that made the data.
fn narrow(
    graph: &mut Graph,
    user: NodeId,
    mut value: ValueId,
    narrowed: &mut HashMap<ValueId, ValueId>,
    weights: &DerivedWeights,
) -> Result<ValueId> {
    // Casting more than a slice needs is only worth it in an epilogue, where it costs nothing.
    let has_epilogue = |node: &Node| node.op.epilogue().is_some();
    let mut views = Vec::new();
    while let Some(node) = graph.producer(value)
        && let Op::View(view) = &node.op
        && (!matches!(view, View::Slice { .. })
            || graph.producer(node.inputs[0]).is_some_and(has_epilogue))
    {
        views.push(node.op.clone());
        value = node.inputs[0];
    }
    let half = match (narrowed.get(&value), graph.origin(value)) {
        (Some(&half), _) => half,
        (None, Origin::Constant(weight)) => {
            graph.constant(weights.get(Derivation::Half, vec![part(weight)])?)
        }
        (None, _) => graph.insert(user, Op::Map(Expr::unary(NARROW)), vec![value])?[0],
    };
    narrowed.insert(value, half);
    views.into_iter().rev().try_fold(half, |data, view| {
        Ok(graph.insert(user, view, vec![data])?[0])
    })
}
