//! Spares attention the kernels that scale its queries and keys, and that repeat its keys and values.

use kernscope_graph::{Op, ValueId, View, ops};
use kernscope_tensor::{DType, Layout, Result, Scalar};

use crate::rewrite::editor::NodeEditor;
use crate::rewrite::matcher::Matcher;
use crate::rewrite::outcome::Decline::NoMatch;
use crate::rewrite::outcome::{Outcome, Replacement};

/// How the heads of the queries share those of the keys and the values.
#[derive(Clone, Copy, PartialEq)]
struct HeadGroups {
    groups: usize,
    heads_per_group: usize,
}

/// Has attention itself multiply the queries and the keys by their constant factors.
pub(in crate::rewrite) fn absorb_scales(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let Op::Attention(mut attention) = editor.node().op.clone() else {
        return Err(NoMatch);
    };
    let mut inputs = editor.node().inputs.clone();
    let scoring = &mut attention.scoring;
    if scoring.scales_operands() {
        return Err(NoMatch);
    }
    (inputs[0], scoring.query_scale) = without_scale(editor, inputs[0])?;
    (inputs[1], scoring.key_scale) = without_scale(editor, inputs[1])?;
    if editor.graph.ty(inputs[0]).dtype == DType::F16
        && let Some(simpler) = scoring.with_one_scale()
    {
        *scoring = simpler;
    }
    Ok(editor.replace(Replacement::new(attention, inputs))?)
}

/// The operand before any constant factor that only it needs, and that factor.
fn without_scale(editor: &mut NodeEditor<'_>, mut operand: ValueId) -> Result<(ValueId, Scalar)> {
    let matcher = editor.matcher();
    let (data, views) = matcher.behind_views(operand);
    let views: Vec<_> = views.into_iter().cloned().collect();
    let mut factor = 1.0;
    if matcher.graph.uses(data) == 1
        && let Some(scaled) = matcher.scaled(data)
    {
        factor = scaled.factor;
        operand = scaled.value;
        for view in views {
            operand = editor.view(operand, view)?;
        }
    }
    Ok((before_round_trip(editor.matcher(), operand), factor.into()))
}

/// The earliest value of which this one is a view that changes nothing.
///
/// Keys come through such detours, as they are transposed for the matmul and back, and a reshape on the way might
/// copy them.
fn before_round_trip(matcher: Matcher<'_>, value: ValueId) -> ValueId {
    let mut earliest = value;
    let mut views = Vec::new();
    let mut data = value;
    while let Some((view, viewed)) = matcher.view(data) {
        views.push(view);
        data = viewed;
        let start = Layout::contiguous(matcher.shape(data));
        let end = views
            .iter()
            .rev()
            .try_fold(start.clone(), |layout, view| view.apply(&layout).ok()?);
        if end.is_some_and(|end| end.shape() == start.shape() && end.is_contiguous()) {
            earliest = data;
        }
    }
    earliest
}

/// Splits the heads into groups, if keys and values are copied for each head of a group. They then broadcast.
pub(in crate::rewrite) fn share_heads(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let op = editor.node().op.clone();
    let Op::Attention(ops::Attention { heads: 0, .. }) = op else {
        return Err(NoMatch);
    };
    let mut inputs = editor.node().inputs.clone();
    let (k, groups) = repeated_heads(editor.matcher(), inputs[1]).ok_or(NoMatch)?;
    let (v, value_groups) = repeated_heads(editor.matcher(), inputs[2]).ok_or(NoMatch)?;
    if groups != value_groups {
        return Err(NoMatch);
    }
    inputs[0] = split_heads(editor, inputs[0], groups)?;
    inputs[1] = k;
    inputs[2] = v;
    for mask in &mut inputs[3..] {
        *mask = split_heads(editor, *mask, groups)?;
    }
    editor.replace_and_reshape(Replacement::new(op, inputs))?;
    Ok(())
}

/// The broadcast `[..., groups, heads per group, keys, depth]`, if `value` merges those two axes into its heads.
fn repeated_heads(matcher: Matcher<'_>, value: ValueId) -> Option<(ValueId, HeadGroups)> {
    let (View::Reshape(merged), broadcast) = matcher.view(value)? else {
        return None;
    };
    let (View::Broadcast(split), _) = matcher.view(broadcast)? else {
        return None;
    };
    let &[ref batch @ .., groups, heads_per_group, keys, depth] = &split[..] else {
        return None;
    };
    let heads = groups * heads_per_group;
    let merges_heads = heads > 1 && merged[..] == [batch, &[heads, keys, depth]].concat();
    merges_heads.then_some((
        broadcast,
        HeadGroups {
            groups,
            heads_per_group,
        },
    ))
}

/// Splits the axis of heads in two, if the value has one.
fn split_heads(editor: &mut NodeEditor<'_>, value: ValueId, groups: HeadGroups) -> Result<ValueId> {
    let &[ref batch @ .., heads, rows, columns] = &editor.shape(value)[..] else {
        return Ok(value);
    };
    let split = match heads {
        1 => [1, 1],
        _ => [groups.groups, groups.heads_per_group],
    };
    let shape = [batch, &split, &[rows, columns]].concat();
    editor.reshape(value, shape)
}
