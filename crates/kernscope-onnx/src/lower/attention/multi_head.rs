//! Microsoft's `MultiHeadAttention`, `Attention` and their variants, in which every head has keys of its own.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, Scalar, bail, ensure};

use super::heads::{self, Heads, KeyValue};
use super::rotary::Rotation;
use super::scores::AttentionScores;
use super::shared_cache;
use crate::lower::OnnxNode;
use crate::lower::checks::{count, dims, same_type, shaped, switch};
use crate::lower::matmul::add_bias;
use crate::lower::node::sizes;
use crate::lower::quantised::attention_projection;

/// Where an operator that takes its queries, keys and values has its other inputs.
struct InputIndices {
    bias: usize,
    padding_mask: usize,
    attention_bias: usize,
    past_key: usize,
    past_sequence_length: usize,
}

const CACHE_INDIRECTION: usize = 9;

/// What is applied to the scores before the softmax.
struct ScoreInputs<'a> {
    padding_mask: Option<&'a Tensor>,
    attention_bias: Option<&'a Tensor>,
}

pub(super) fn multi_head_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let indices = InputIndices {
        bias: 3,
        padding_mask: 4,
        attention_bias: 5,
        past_key: 6,
        past_sequence_length: 8,
    };
    attend_with_cache(node, operands(node)?, &indices)
}

/// `DecoderMaskedMultiHeadAttention`: the same for one token, with the inputs in another order.
pub(super) fn decoder_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    // The inputs and outputs that the node lists say the same.
    node.ignore(&["output_qk", "past_present_share_buffer"]);
    // So does the shape of `cache_indirection`, of the input `beam_width`.
    node.optional_input(8);
    let indices = InputIndices {
        padding_mask: 3,
        attention_bias: 4,
        past_key: 5,
        past_sequence_length: 7,
        bias: 10,
    };
    let heads = if node.optional_input(1).is_none() && node.optional_input(2).is_none() {
        split_projection(node, node.input(0)?)?
    } else {
        operands(node)?
    };
    attend_with_cache(node, heads, &indices)
}

/// Gives the result, the present keys and values, and if they are wanted the scores before their softmax.
fn attend_with_cache(node: &OnnxNode, mut heads: Heads, at: &InputIndices) -> Result<Vec<Tensor>> {
    if let Some(bias) = node.optional_input(at.bias) {
        let keys_are_cached = node.optional_input(1).is_some_and(|key| key.rank() == 4);
        add_projection_bias(&mut heads, bias, keys_are_cached)?;
    }
    let indirection = node.optional_input(CACHE_INDIRECTION);
    let has_length = node.optional_input(at.past_sequence_length).is_some();
    let (past_length, present) = match heads::past(node, at.past_key)? {
        Some(past) if has_length => {
            let past_length = shared_cache::past_length(node, at.past_sequence_length)?;
            let present = shared_cache::append(&mut heads, &past, past_length)?;
            // Beams part only after the prompt, one token at a time.
            if let Some(indirection) = indirection.filter(|_| heads.q.shape()[2] == 1) {
                shared_cache::follow_beams(&mut heads, &present, indirection, past_length)?;
            }
            (past_length, present)
        }
        past => {
            ensure!(
                past.is_none() || indirection.is_none(),
                "cache_indirection needs past_sequence_length"
            );
            (heads.prepend(past)?, heads.keys_and_values())
        }
    };

    let inputs = ScoreInputs {
        padding_mask: node.optional_input(at.padding_mask),
        attention_bias: node.optional_input(at.attention_bias),
    };
    let scores = masked_scores(node, &heads, past_length, &inputs)?;
    let mut outputs = vec![heads::merge(&scores.attend()?)?, present.key, present.value];
    if node.wants_output(3) {
        outputs.push(scores.masked(f32::MIN)?.cast(heads.q.dtype())?);
    }
    Ok(outputs)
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
    let weights = node.input(1)?;
    let [_, columns] = dims("the weight", weights)?;
    let bias = node.optional_input(2);
    if let Some(bias) = bias {
        shaped("the bias", bias, &[columns])?;
    }
    let projected = add_bias(&node.input(0)?.matmul(weights)?, bias)?;
    let inputs = ScoreInputs {
        padding_mask: node.optional_input(3),
        attention_bias: node.optional_input(5),
    };
    let has_length = node.optional_input(6).is_some();
    let shares_buffer = node.flag("past_present_share_buffer")?.unwrap_or(false);
    let used_rows = if shares_buffer && has_length {
        Some(shared_cache::past_length(node, 6)?)
    } else {
        None
    };
    let past = node.optional_input(4);
    ensure!(
        !shares_buffer || past.is_none() || has_length,
        "past_present_share_buffer needs past_sequence_length"
    );
    self_attention(node, &projected, inputs, past, used_rows)
}

/// `QAttention`: the same, with a projection of 8-bit codes.
pub(super) fn quantised_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let past = node.optional_input(8);
    let shares_buffer = node.flag("past_present_share_buffer")?.unwrap_or(false);
    ensure!(
        !shares_buffer || past.is_none(),
        "past_present_share_buffer is set, but no input can say how much of the past cache is in use"
    );
    let inputs = ScoreInputs {
        padding_mask: node.optional_input(5),
        attention_bias: None,
    };
    let projected = attention_projection(node)?;
    self_attention(node, &projected, inputs, past, None)
}

/// Gives the result and the present cache. With `used_rows`, the past cache has a fixed size, which the present keeps.
fn self_attention(
    node: &OnnxNode,
    projected: &Tensor,
    mut inputs: ScoreInputs<'_>,
    past: Option<&Tensor>,
    used_rows: Option<usize>,
) -> Result<Vec<Tensor>> {
    let mut heads = split_projection(node, projected)?;
    let past = past.map(unstack).transpose()?;
    let past_length = match &past {
        Some(past) => used_rows.unwrap_or(heads.past_length(past)?),
        None => 0,
    };
    node.ignore(&["rotary_embedding_dim"]);
    if switch(node, "do_rotary")?.unwrap_or(false) {
        let rotation = Rotation::from_position(node, &heads.q, past_length)?;
        heads.q = rotation.apply(&heads.q)?;
        heads.k = rotation.apply(&heads.k)?;
    }
    let present = match past {
        Some(past) if used_rows.is_some() => shared_cache::append(&mut heads, &past, past_length)?,
        past => {
            heads.prepend(past)?;
            heads.keys_and_values()
        }
    };

    // ONNX Runtime takes a mask of one column for a placeholder, whatever it holds.
    inputs
        .padding_mask
        .take_if(|mask| matches!(mask.shape()[..], [_, 1]));
    let scores = masked_scores(node, &heads, past_length, &inputs)?;
    let mut outputs = vec![heads::merge(&scores.attend()?)?];
    if node.wants_output(1) {
        ensure!(
            present.key.shape() == present.value.shape(),
            "'present' cannot hold both the key {} and the value {}",
            present.key.ty(),
            present.value.ty()
        );
        let key = present.key.unsqueeze(0)?;
        let value = present.value.unsqueeze(0)?;
        outputs.push(Tensor::concat(&[&key, &value], 0)?);
    }
    Ok(outputs)
}

/// A projection holds the columns of the query, the key and the value in turn.
fn split_projection(node: &OnnxNode, projected: &Tensor) -> Result<Heads> {
    let [_, _, columns] = dims("the input, once projected,", projected)?;
    let widths = match node.ints("qkv_hidden_sizes")? {
        Some(widths) => sizes("qkv_hidden_sizes", widths)?,
        None => vec![columns / 3; 3],
    };
    let total = widths.iter().copied().fold(0, usize::saturating_add);
    ensure!(
        widths.len() == 3 && total == columns,
        "the {columns} columns of the weights do not split into {widths:?}"
    );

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

/// What all these operators do once they have their heads. They have the same attributes for it.
fn masked_scores<'h>(
    node: &OnnxNode,
    heads: &'h Heads,
    past_length: usize,
    inputs: &ScoreInputs<'_>,
) -> Result<AttentionScores<'h>> {
    let [_, _, queries, keys] = heads.scores_shape();
    let mut scores = AttentionScores::new(node, heads)?;
    let filter_value = node.float("mask_filter_value")?.unwrap_or(-10_000.0);
    if let Some(mask) = inputs.padding_mask {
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

    if let Some(bias) = inputs.attention_bias {
        let [_, _, _, columns] = dims("attention_bias", bias)?;
        ensure!(
            columns == keys,
            "attention_bias is {}, but there are {keys} keys",
            bias.ty()
        );
        scores.add_bias_to_hidden_keys_too(same_type("attention_bias", bias, &heads.q)?)?;
    }
    Ok(scores)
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

/// Which keys are not padding. A mask of two axes or more is positive for those. A list starts with the length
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
    } else if matches!(*shape, [size, 1, rows, columns] if size == batch && rows == columns && (queries..=rows).contains(&keys))
    {
        // Megatron's mask has a row and a column for every position that a sequence may reach.
        values
            .slice(2, keys - queries..keys)?
            .slice(3, ..keys)?
            .gt(0)
    } else {
        bail!(
            Unsupported,
            "the padding mask {} is not supported for {batch} sequences of {queries} queries and {keys} keys",
            mask.ty()
        )
    }
}
