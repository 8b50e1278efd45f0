//! The passes that make a graph cheaper to run. Every change goes through [`Graph::replace`].

mod attention;
mod channels;
mod common_subexpressions;
mod constant_gathers;
mod editor;
mod elementwise;
mod gelu;
mod int8;
mod join;
mod matcher;
mod norm;
mod outcome;
mod packed_weights;
mod precision;
mod prologue;
mod repeats;
mod rewriter;
mod rotary;
mod scalars;
mod uniform;
mod unread_rows;

use kernscope_graph::Graph;
use kernscope_registry::Registry;
use kernscope_tensor::Result;
pub(crate) use outcome::Reasons;
use rewriter::Rewriter;

use crate::options::{PlanOptions, Precision};

/// Runs every pass, and returns why the rules left nodes unfused.
pub(crate) fn optimise(
    graph: &mut Graph,
    registry: &Registry,
    options: &PlanOptions,
) -> Result<Reasons> {
    let mut rewriter = Rewriter::new(graph, registry);

    // Simplify.
    rewriter.edit(uniform::fold)?;
    rewriter.apply(scalars::inline)?;
    rewriter.edit(constant_gathers::into_slice)?;
    common_subexpressions::eliminate(rewriter.graph)?;

    // Recognise the larger ops that a model spells out, while each function is still a node of its own.
    int8::multiply_codes(&mut rewriter)?;
    rewriter.edit(packed_weights::into_quantised_matmul)?;
    rewriter.apply(norm::recognise)?;
    rewriter.edit(norm::separate_channels)?;
    rewriter.apply(gelu::recognise)?;
    attention::recognise(&mut rewriter)?;
    rewriter.edit(attention::absorb_scales)?;
    rewriter.edit(attention::share_heads)?;
    rewriter.edit(attention::absorb_transpose)?;
    rewriter.edit(rotary::swap_by_view)?;

    // Join matmuls. This counts the elementwise kernels that follow each one, so those are merged first.
    rewriter.apply(elementwise::merge_maps)?;
    rewriter.edit(int8::fold_widened_constants)?;
    rewriter.edit(packed_weights::unpack_on_device)?;
    join::matmuls(&mut rewriter)?;

    if options.precision == Precision::F16 {
        precision::narrow_operands(&mut rewriter, &options.keep_f32)?;
    }

    // Fuse elementwise work into the kernels around it.
    rewriter.apply(elementwise::merge_maps)?;
    rewriter.apply(elementwise::into_epilogue)?;
    rewriter.edit(elementwise::across_reshapes)?;
    rewriter.edit(unread_rows::skip)?;
    rewriter.apply(prologue::into_norm)?;
    rewriter.apply(prologue::into_matmul)?;
    rewriter.edit(repeats::compute_once)?;

    // This comes last, since the views that it adds would hinder fusion.
    channels::move_last(&mut rewriter)?;
    Ok(rewriter.reasons)
}
