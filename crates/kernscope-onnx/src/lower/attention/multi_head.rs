//! Microsoft's attention in which every head has keys of its own.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::heads::{self, Heads};
use super::scoring::Scoring;
use crate::lower::Node;
use crate::lower::checks::{count, dims, refuse_inputs, shaped};
use crate::lower::node::sizes;
use crate::lower::product::plus;

pub(super) fn multi_head_attention(node: &Node) -> Result<Vec<Tensor>> {
    refuse_inputs(node, 8, &["past_sequence_length", "cache_indirection"])?;
    let mut heads = operands(node)?;
    if let Some(bias) = node.optional_input(3) {
        add_bias(
            &mut heads,
            bias,
            node.optional_input(1).is_some_and(|key| key.rank() == 4),
        )?;
    }
    let past = heads.prepend(heads::past(node, 6)?)?;
    Ok(vec![
        attend(node, &heads, past, node.optional_input(4))?,
        heads.k,
        heads.v,
    ])
}

/// The operands come apart, or packed as `[batch, tokens, heads, 2 or 3, depth]`.
fn operands(node: &Node) -> Result<Heads> {
    let head_count = count(node, "num_heads")?;
    let mut operands = Vec::new();
    for x in [
        Some(node.input(0)?),
        node.optional_input(1),
        node.optional_input(2),
    ]
    .into_iter()
    .flatten()
    {
        let [_, _, _, parts @ 2..=3, _] = x.shape()[..] else {
            operands.push(heads::split(x, head_count)?);
            continue;
        };
        for part in 0..parts {
            operands.push(heads::split(
                &x.slice(3, part..=part)?.squeeze(3)?.transpose(1, 2)?,
                head_count,
            )?);
        }
    }
    match <[Tensor; 3]>::try_from(operands) {
        Ok([q, k, v]) => Heads::new(q, k, v),
        Err(all) => bail!(
            Invalid,
            "its inputs hold {} operands, not a query, a key and a value",
            all.len()
        ),
    }
}

/// Keys and values that come from a cache, and so are split into heads, have their bias already.
fn add_bias(heads: &mut Heads, bias: &Tensor, cached: bool) -> Result<()> {
    let width = |x: &Tensor| x.shape()[1] * x.shape()[3];
    shaped(
        "the bias",
        bias,
        &[width(&heads.q) + width(&heads.k) + width(&heads.v)],
    )?;
    let mut start = 0;
    for x in [&mut heads.q, &mut heads.k, &mut heads.v]
        .into_iter()
        .take(if cached { 1 } else { 3 })
    {
        let own = bias.slice(0, start..start + width(x))?;
        start += width(x);
        *x = x.add(own.reshape([x.shape()[1], 1, x.shape()[3]])?)?;
    }
    Ok(())
}

/// Self-attention that includes the projection of its input to queries, keys and values.
pub(super) fn projected_attention(node: &Node) -> Result<Vec<Tensor>> {
    node.supports_only("do_rotary", 0)?;
    node.supports_only("past_present_share_buffer", 0)?;
    node.disregard(&["rotary_embedding_dim"]);
    refuse_inputs(node, 6, &["past_sequence_length"])?;
    let projected = plus(
        &node.input(0)?.matmul(node.input(1)?)?,
        node.optional_input(2),
    )?;
    let [_, _, width] = dims("the projected input", &projected)?;
    let widths = node
        .ints("qkv_hidden_sizes")?
        .map_or(Ok(vec![width / 3; 3]), |all| sizes("qkv_hidden_sizes", all))?;
    let whole = widths.len() == 3
        && widths
            .iter()
            .fold(0_usize, |sum, &part| sum.saturating_add(part))
            == width;
    ensure!(
        whole,
        "the {width} columns of the weights do not split into {widths:?}"
    );

    let head_count = count(node, "num_heads")?;
    let part = |index: usize| {
        let start: usize = widths[..index].iter().sum();
        heads::split(
            &projected.slice(2, start..start + widths[index])?,
            head_count,
        )
    };
    let mut heads = Heads::new(part(0)?, part(1)?, part(2)?)?;
    let past = match node.optional_input(4) {
        Some(past) => heads.prepend(Some([
            &past.slice(0, ..1)?.squeeze(0)?,
            &past.slice(0, 1..)?.squeeze(0)?,
        ]))?,
        None => 0,
    };
    let mut outputs = vec![attend(node, &heads, past, node.optional_input(3))?];
    if node.wants_output(1) {
        outputs.push(Tensor::concat(
            &[&heads.k.unsqueeze(0)?, &heads.v.unsqueeze(0)?],
            0,
        )?);
    }
    Ok(outputs)
}

/// Both operators have the same attributes, and a bias for the scores as input 5.
fn attend(node: &Node, heads: &Heads, past: usize, padding: Option<&Tensor>) -> Result<Tensor> {
    let mut scoring = Scoring::new(node, heads)?;
    let filter = node.float("mask_filter_value")?.unwrap_or(-10_000.0);
    if let Some(padding) = padding {
        let padded = is_padding(
            &padding.cast(DType::I32)?,
            &scoring.keys,
            heads.q.shape()[0],
        )?;
        scoring.mask(&padded.cast(DType::F32)?.mul(filter.max(f32::MIN))?)?;
    }
    if let Some(bias) = node.optional_input(5) {
        scoring.mask(bias)?;
    }
    // A single query is the newest token, even where its keys did not come as past ones.
    if node.flag("unidirectional")?.unwrap_or(false) && heads.q.shape()[2] > 1 {
        scoring.causal(past)?;
    }
    heads::merge(&scoring.attend()?)
}

/// A mask is zero for padding, or gives the end of each sequence, and then perhaps the start of each.
fn is_padding(mask: &Tensor, keys: &Tensor, batch: usize) -> Result<Tensor> {
    let bound = |index: usize| {
        mask.slice(0, index * batch..(index + 1) * batch)?
            .reshape([batch, 1, 1, 1])
    };
    match mask.shape()[..] {
        [size] if size == batch => keys.ge(bound(0)?),
        [size] if size == 2 * batch => keys.ge(bound(0)?)?.or(keys.lt(bound(1)?)?),
        [_, _] => mask.le(0)?.unsqueeze(1)?.unsqueeze(1),
        [_, _, _] => mask.le(0)?.unsqueeze(1),
        _ => bail!(
            Unsupported,
            "the mask {} is not supported for a batch of {batch}",
            mask.ty()
        ),
    }
}
