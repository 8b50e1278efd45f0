//! Microsoft's `MultiHeadAttention` and `Attention`, in which every head has keys of its own.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, Scalar, bail, ensure};

use super::heads::{self, Heads, KeyValue};
use super::scores::AttentionScores;
use crate::lower::OnnxNode;
use crate::lower::checks::{count, dims, refuse_inputs, same_type, shaped, switch};
use crate::lower::matmul::add_bias;
use crate::lower::node::sizes;

/// Both operators take the bias of the scores as this input.
const ATTENTION_BIAS: usize = 5;

pub(super) fn multi_head_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    refuse_inputs(node, 8, &["past_sequence_length", "cache_indirection"])?;
    let mut heads = operands(node)?;
    if let Some(bias) = node.optional_input(3) {
        let keys_are_cached = node.optional_input(1).is_some_and(|key| key.rank() == 4);
        add_projection_bias(&mut heads, bias, keys_are_cached)?;
    }
    let past_length = heads.prepend(heads::past(node, 6)?)?;
    let output = attend(node, &heads, past_length, node.optional_input(4))?;
    Ok(vec![output, heads.k, heads.v])
}

/// The operands come apart, or with the last two or all three packed as `[batch, tokens, heads, 2 or 3, head size]`.
fn operands(node: &OnnxNode) -> Result<Heads> {
    let head_count = count(node, "num_heads")?;
    let query = node.input(0)?;
    let unpack = |packed: &Tensor, parts: usize, part: usize| {
        ensure!(
            packed.rank() == 5 && packed.shape()[2..4] == [head_count, parts],
            "{} is not packed as [batch, tokens, {head_count}, {parts}, head size]",
            packed.ty()
        );
        packed.slice(3, part..=part)?.squeeze(3)?.transpose(1, 2)
    };
    match (node.optional_input(1), node.optional_input(2)) {
        (None, None) => Heads::new(
            unpack(query, 3, 0)?,
            unpack(query, 3, 1)?,
            unpack(query, 3, 2)?,
        ),
        (Some(packed), None) => Heads::new(
            heads::split(query, head_count)?,
            unpack(packed, 2, 0)?,
            unpack(packed, 2, 1)?,
        ),
        (Some(key), Some(value)) => {
            ensure!(
                key.rank() == value.rank(),
                "the key {} and the value {} differ in rank",
                key.ty(),
                value.ty()
            );
            Heads::new(
                heads::split(query, head_count)?,
                heads::split_if_merged(key, head_count)?,
                heads::split_if_merged(value, head_count)?,
            )
        }
        (None, Some(_)) => bail!(Invalid, "it has a value, but no key"),
    }
}

/// The bias holds those of the query, the key and the value in turn. Cached keys and values have theirs already.
fn add_projection_bias(heads: &mut Heads, bias: &Tensor, keys_are_cached: bool) -> Result<()> {
    let width = |x: &Tensor| x.shape()[1] * x.shape()[3];
    let key_start = width(&heads.q);
    let value_start = key_start + width(&heads.k);
    shaped("the bias", bias, &[value_start + width(&heads.v)])?;
    let biased = |x: &Tensor, start: usize| {
        let own = bias.slice(0, start..start + width(x))?;
        x.add(own.reshape([x.shape()[1], 1, x.shape()[3]])?)
    };
    heads.q = biased(&heads.q, 0)?;
    if !keys_are_cached {
        heads.k = biased(&heads.k, key_start)?;
        heads.v = biased(&heads.v, value_start)?;
    }
    Ok(())
}

/// `Attention`: self-attention that includes the projection of its input to queries, keys and values.
pub(super) fn projected_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    node.supports_only("do_rotary", 0)?;
    node.supports_only("past_present_share_buffer", 0)?;
    node.ignore(&["rotary_embedding_dim"]);
    refuse_inputs(node, 6, &["past_sequence_length"])?;

    let mut heads = project(node)?;
    let past = node.optional_input(4).map(unstack).transpose()?;
    let past_length = heads.prepend(past)?;

    let mut padding_mask = node.optional_input(3);
    // ONNX Runtime takes a mask of one column for a placeholder, whatever it holds.
    padding_mask.take_if(|mask| matches!(mask.shape()[..], [_, 1]));
    let mut outputs = vec![attend(node, &heads, past_length, padding_mask)?];
    if node.wants_output(1) {
        ensure!(
            heads.k.shape() == heads.v.shape(),
            "'present' cannot hold both the key {} and the value {}",
            heads.k.ty(),
            heads.v.ty()
        );
        let key = heads.k.unsqueeze(0)?;
        let value = heads.v.unsqueeze(0)?;
        outputs.push(Tensor::concat(&[&key, &value], 0)?);
    }
    Ok(outputs)
}

/// The weights hold the columns of the query, the key and the value in turn.
fn project(node: &OnnxNode) -> Result<Heads> {
    let input = node.input(0)?;
    let weights = node.input(1)?;
    dims::<3>("the input", input)?;
    let [_, columns] = dims("the weight", weights)?;
    let bias = node.optional_input(2);
    if let Some(bias) = bias {
        shaped("the bias", bias, &[columns])?;
    }
    let widths = match node.ints("qkv_hidden_sizes")? {
        Some(widths) => sizes("qkv_hidden_sizes", widths)?,
        None => vec![columns / 3; 3],
    };
    let total = widths.iter().copied().fold(0, usize::saturating_add);
    ensure!(
        widths.len() == 3 && total == columns,
        "the {columns} columns of the weights do not split into {widths:?}"
    );

    let projected = add_bias(&input.matmul(weights)?, bias)?;
    let head_count = count(node, "num_heads")?;
    let key_start = widths[0];
    let value_start = key_start + widths[1];
    Heads::new(
        heads::split(&projected.slice(2, ..key_start)?, head_count)?,
        heads::split(&projected.slice(2, key_start..value_start)?, head_count)?,
        heads::split(&projected.slice(2, value_start..)?, head_count)?,
    )
}

fn unstack(past: &Tensor) -> Result<KeyValue> {
    ensure!(
        past.rank() == 5 && past.shape()[0] == 2,
        "past is {}, not [2, batch, heads, tokens, head size]",
        past.ty()
    );
    Ok(KeyValue {
        key: past.slice(0, ..1)?.squeeze(0)?,
        value: past.slice(0, 1..)?.squeeze(0)?,
    })
}

/// What both operators do once they have their heads. They have the same attributes for it.
fn attend(
    node: &OnnxNode,
    heads: &Heads,
    past_length: usize,
    padding_mask: Option<&Tensor>,
) -> Result<Tensor> {
    let [_, _, queries, keys] = heads.scores_shape();
    let mut scores = AttentionScores::new(node, heads)?;
    let filter_value = node.float("mask_filter_value")?.unwrap_or(-10_000.0);
    if let Some(mask) = padding_mask {
        let is_token = is_token(mask, &scores.key_positions, heads.scores_shape())?;
        mask_padding(&mut scores, &is_token, filter_value, heads.q.dtype())?;
    }

    // The last query is the newest token. So it sees every key, even if there are more new keys than queries.
    let is_causal = switch(node, "unidirectional")?.unwrap_or(false) && queries > 1;
    if is_causal && keys > past_length + queries {
        let last_visible = scores.query_positions.add(past_length as i64)?;
        let is_last_query = scores.query_positions.eq(queries as i64 - 1)?;
        scores.show_only(&scores.key_positions.le(last_visible)?.or(is_last_query)?)?;
    } else if is_causal {
        scores.make_causal(past_length)?;
    }

    if let Some(bias) = node.optional_input(ATTENTION_BIAS) {
        let [_, _, _, columns] = dims("attention_bias", bias)?;
        ensure!(
            columns == keys,
            "attention_bias is {}, but there are {keys} keys",
            bias.ty()
        );
        scores.add_bias_to_hidden_keys_too(same_type("attention_bias", bias, &heads.q)?)?;
    }
    heads::merge(&scores.attend()?)
}

/// Adds `filter_value` to the scores of padding. It is an `f32`, whatever the type of the queries.
fn mask_padding(
    scores: &mut AttentionScores,
    is_token: &Tensor,
    filter_value: f32,
    query_type: DType,
) -> Result<()> {
    // Adding the least `f32` leaves nothing of a score, which is what hiding the key does.
    if filter_value <= f32::MIN {
        return scores.show_only(is_token);
    }
    let fits = Scalar::from(filter_value).cast(query_type).to_f64() == f64::from(filter_value);
    let bias_type = if fits { query_type } else { DType::F32 };
    scores.add_bias(&is_token.not()?.cast(bias_type)?.mul(filter_value)?)
}

/// Which keys are not padding. A mask of two or three axes is positive for those. A list starts with the length
/// of each sequence. In one of twice the batch's size, the position of each sequence's first token follows.
fn is_token(mask: &Tensor, key_positions: &Tensor, scores_shape: [usize; 4]) -> Result<Tensor> {
    ensure!(
        !mask.dtype().is_float(),
        "the padding mask is {}, but must hold integers",
        mask.ty()
    );
    let [batch, _, queries, keys] = scores_shape;
    let values = mask.cast(DType::I32)?;
    let per_sequence = |start: usize| {
        values
            .slice(0, start..start + batch)?
            .reshape([batch, 1, 1, 1])
    };
    let shape = &mask.shape()[..];
    // The longest list goes on with offsets into a batch without padding, which only other operators take.
    if shape == [batch] || shape == [3 * batch + 2] {
        key_positions.lt(per_sequence(0)?)
    } else if shape == [2 * batch] {
        let has_started = key_positions.ge(per_sequence(batch)?)?;
        key_positions.lt(per_sequence(0)?)?.and(has_started)
    } else if shape == [batch, keys] || shape == [1, keys] {
        values.gt(0)?.unsqueeze(1)?.unsqueeze(1)
    } else if shape == [batch, queries, keys] {
        values.gt(0)?.unsqueeze(1)
    } else {
        bail!(
            Unsupported,
            "the padding mask {} is not supported for {batch} sequences of {queries} queries and {keys} keys",
            mask.ty()
        )
    }
}
