//! Keeps the operands of quantised matmuls and convolutions in eight bits.
//!
//! Lowerings widen codes: to `i32` in the integer operators, and to floats in a QDQ file. This finds the codes behind
//! both operands of a product, multiplies those, and makes up for zero points and scales afterwards.

mod folding;
mod formula;
mod operands;
mod packed;
mod products;

use std::collections::HashMap;

pub(super) use folding::fold_widened_constants;
use kernscope_graph::ValueId;
use kernscope_tensor::Result;
use products::{QuantisedProduct, SoleUsers};

use super::join::MAX_BYTES;
use super::rewriter::Rewriter;

pub(super) fn multiply_codes(rewriter: &mut Rewriter<'_>) -> Result<()> {
    let matcher = rewriter.matcher();
    let schedule = matcher.graph.schedule();
    let users = SoleUsers::new(matcher, &schedule);
    let mut products = HashMap::new();
    for &id in &schedule {
        if let Some(product) = QuantisedProduct::at(matcher, &users, id) {
            products.insert(product.last_node, product);
        }
    }

    // A joined product runs in the place of its first member, so each group is in the order of the schedule.
    let mut groups: Vec<Vec<QuantisedProduct>> = Vec::new();
    let mut groups_by_codes: HashMap<ValueId, Vec<usize>> = HashMap::new();
    for product in schedule.iter().filter_map(|id| products.remove(id)) {
        let candidates = groups_by_codes.entry(product.left.codes).or_default();
        let joinable = candidates
            .iter()
            .find(|&&group| groups[group][0].can_join(&product));
        match joinable {
            Some(&group) => groups[group].push(product),
            None => {
                candidates.push(groups.len());
                groups.push(vec![product]);
            }
        }
    }

    for group in &groups {
        let joined_size = if gains_by_joining(group) {
            group.len()
        } else {
            1
        };
        for members in group.chunks(joined_size) {
            packed::replace(&mut rewriter.editor(members[0].last_node), members)?;
        }
    }
    Ok(())
}

/// Each follower becomes a kernel of its own, and there must not be more kernels than before.
fn gains_by_joining(group: &[QuantisedProduct]) -> bool {
    let followers = group.iter().filter(|member| member.has_follower).count();
    let bytes_of = |member: &QuantisedProduct| member.weights.layout.shape().elements();
    group.len() > followers && group.iter().map(bytes_of).sum::<usize>() <= MAX_BYTES
}
