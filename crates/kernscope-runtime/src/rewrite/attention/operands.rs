//! Spares attention the kernels that scale its queries and keys, and that repeat its keys and values.

use kernscope_graph::{Node, Op, ValueId, View};
use kernscope_tensor::{Layout, Result};

use crate::rewrite::matcher::Operand::Value;
use crate::rewrite::{Matcher, Site};

/// Moves constant factors on the queries and on the keys into the scale.
pub(in crate::rewrite) fn absorb_scales(site: &mut Site<'_>) -> Result<()> {
    let Node {
        op: Op::Attention { .. },
        ..
    } = site.node()
    else {
        return Ok(());
    };
    let mut op = site.node().op.clone();
    let mut inputs = site.node().inputs.clone();
    for operand in &mut inputs[..2] {
        let (data, views) = site.matcher().behind_views(*operand);
        let mut views: Vec<_> = views.into_iter().cloned().collect();
        let scaled = site
            .matcher()
            .private(data)
            .and(site.matcher().scaled(Value(data)));
        if let (Some((unscaled, factor)), Op::Attention { scoring, .. }) = (scaled, &mut op) {
            scoring.scale = (scoring.scale.to_f64() * factor).into();
            *operand = views
                .drain(..)
                .try_fold(unscaled, |value, view| site.view(value, view))?;
        }
        *operand = before_round_trip(site.matcher(), *operand);
    }
    site.compute(op, inputs)
}

/// The earliest value of which this one is a view that changes nothing. Keys come through such detours, as
/// they are transposed for the product and back, and a reshape on the way might copy them.
fn before_round_trip(matcher: Matcher<'_>, value: ValueId) -> ValueId {
    let mut earliest = value;
    let mut views = Vec::new();
    let mut data = value;
    while let Some(Node {
        op: Op::View(view),
        inputs,
        ..
    }) = matcher.producer(data)
    {
        views.push(view);
        data = inputs[0];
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
pub(in crate::rewrite) fn share_heads(site: &mut Site<'_>) -> Result<()> {
    let matcher = site.matcher();
    let node = site.node();
    let (Op::Attention { heads: 0, .. }, &[q, k, v, ref others @ ..]) =
        (&node.op, &node.inputs[..])
    else {
        return Ok(());
    };
    let (Some((k, groups)), Some((v, v_groups))) = (repeated(matcher, k), repeated(matcher, v))
    else {
        return Ok(());
    };
    if groups != v_groups || node.op.is_fused() {
        return Ok(());
    }
    let op = node.op.clone();
    let others = others.to_vec();
    let mut inputs = vec![in_groups(site, q, groups)?, k, v];
    for other in others {
        inputs.push(in_groups(site, other, groups)?);
    }
    site.compute(op, inputs)
}

/// The broadcast `[..., groups, members, keys, depth]` and those two sizes, if `value` merges them into heads.
fn repeated(matcher: Matcher<'_>, value: ValueId) -> Option<(ValueId, [usize; 2])> {
    let Node {
        op: Op::View(View::Reshape(merged)),
        inputs,
        ..
    } = matcher.producer(value)?
    else {
        return None;
    };
    let Op::View(View::Broadcast(split)) = &matcher.producer(inputs[0])?.op else {
        return None;
    };
    let &[ref batch @ .., groups, members, keys, depth] = &split[..] else {
        return None;
    };
    (merged[..] == [batch, &[groups * members, keys, depth]].concat() && groups * members > 1)
        .then_some((inputs[0], [groups, members]))
}

/// Splits the axis of heads, if the value has one.
fn in_groups(site: &mut Site<'_>, value: ValueId, groups: [usize; 2]) -> Result<ValueId> {
    let &[ref batch @ .., heads, rows, columns] = &site.graph.ty(value).shape[..] else {
        return Ok(value);
    };
    let shape = [
        batch,
        &if heads == 1 { [1; 2] } else { groups },
        &[rows, columns],
    ]
    .concat();
    site.reshape(value, shape)
}
