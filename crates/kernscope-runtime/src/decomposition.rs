//! Decides which composite ops run as their parts.

use kernscope_graph::{Op, ops};
use kernscope_registry::Registry;

/// Whether an op must run as its parts, because no kernel computes it whole or a user's kernel takes a part.
pub(crate) fn decomposes(registry: &Registry, op: &Op) -> bool {
    if registry.is_overridden(op) {
        // A user's kernel computes only the core, and one for attention knows masks but no ranges of keys.
        let has_ranges = matches!(op, Op::Attention(attention) if attention.scoring.has_ranges);
        return has_ranges || matches!(op, Op::Fused(_));
    }
    if op.is_composite() && !registry.handles(op) {
        return true;
    }
    let is_attention = matches!(op.core(), Op::Attention(_));
    is_attention
        && (registry.is_overridden(&ops::MatMul.into())
            || registry.is_overridden(&ops::Softmax { axis: 0 }.into()))
}
