//! Attention in its standard and its Microsoft forms, and the layers that go with it.
//!
//! Each form brings its operands into the shape `[batch, heads, tokens, head size]`, gives its masks to a
//! [`scores::AttentionScores`], and leaves the rest to that.

mod block_sparse;
mod causal_conv;
mod group_query;
mod heads;
mod linear;
mod multi_head;
mod position_bias;
mod quantised_cache;
mod rotary;
mod scores;
mod shared_cache;
mod standard;
mod stateful;
mod windowed_cache;

pub(crate) use group_query::SHARES_BUFFER;

use super::LoweringFn::{Many, One};
use super::Table;

pub(super) const OPERATORS: Table = &[
    ("Attention", Many(standard::attention)),
    ("CausalConvWithState", Many(causal_conv::standard)),
    ("LinearAttention", Many(linear::standard)),
    ("RotaryEmbedding", One(rotary::standard)),
    (
        "ai.onnx.preview::FlexAttention",
        One(standard::flex_attention),
    ),
    (
        "com.microsoft::Attention",
        Many(multi_head::projected_attention),
    ),
    (
        "com.microsoft::GroupQueryAttention",
        Many(group_query::group_query_attention),
    ),
    (
        "com.microsoft::MultiHeadAttention",
        Many(multi_head::multi_head_attention),
    ),
    ("com.microsoft::RotaryEmbedding", One(rotary::microsoft)),
    (
        "com.microsoft::CausalConvWithState",
        Many(causal_conv::microsoft),
    ),
    (
        "com.microsoft::DecoderMaskedMultiHeadAttention",
        Many(multi_head::decoder_attention),
    ),
    (
        "com.microsoft::GatedDeltaNet",
        Many(linear::gated_delta_net),
    ),
    (
        "com.microsoft::GatedRelativePositionBias",
        One(position_bias::gated),
    ),
    ("com.microsoft::GemmaRotaryEmbedding", Many(rotary::gemma)),
    ("com.microsoft::LinearAttention", Many(linear::microsoft)),
    ("com.microsoft::MRotaryEmbedding", One(rotary::multimodal)),
    (
        "com.microsoft::QAttention",
        Many(multi_head::quantised_attention),
    ),
    (
        "com.microsoft::RelativePositionBias",
        One(position_bias::bucketed),
    ),
    (
        "com.microsoft::SparseAttention",
        Many(block_sparse::sparse_attention),
    ),
    (
        "com.microsoft::VarlenCausalConvWithState",
        Many(causal_conv::packed),
    ),
];

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    /// All scores are equal, so each query gives the mean of the values that it sees.
    const EVEN: &str = "f32[1,1,3,1] 0 0 0, f32[1,1,3,1] 0 0 0, f32[1,1,3,1] 2 4 12";
    const GROUPED: &str = "com.microsoft::GroupQueryAttention-21 num_heads=1 kv_num_heads=1";
    const MULTI_HEAD: &str = "com.microsoft::MultiHeadAttention-21 num_heads=1";
    const TOKEN: &str = "f32[1,1,3] 0 0 5, _, _, f32[1,1,1,1] 0, f32[1,1,1,1] 1";

    #[test]
    fn results() {
        assert_results(&[
            (
                "Attention-25 left_window_size=1 is_causal=1",
                EVEN,
                "f32[1,1,3,1] 2 3 8",
            ),
            (
                "Attention-25 left_window_size=0 right_window_size=1",
                EVEN,
                "f32[1,1,3,1] 3 8 12",
            ),
            (
                "Attention-24",
                &format!("{EVEN}, bool[2] 1 1"),
                "f32[1,1,3,1] 3 3 3",
            ),
            (
                "Attention-23",
                "f32[1,1,1,1] 1, f32[1,1,0,1], f32[1,1,0,1]",
                "f32[1,1,1,1] 0",
            ),
            // The least number of a type masks every key alike, and must not let a query see later ones.
            (
                "Attention-23 is_causal=1",
                &format!("{EVEN}, f32[3] -3.4028235e38 -3.4028235e38 0"),
                "f32[1,1,3,1] 2 3 12",
            ),
            (
                "Attention-25 left_window_size=0 is_causal=1",
                "f16[1,1,2,1] 0 0, f16[1,1,2,1] 0 0, f16[1,1,2,1] 2 4, f16[2] -65504 -65504",
                "f16[1,1,2,1] 2 4",
            ),
            (
                "Attention-23 softcap=9.0",
                "f16[1,1,1,1] 999, f16[1,1,1,1] 999, f16[1,1,1,1] 3",
                "f16[1,1,1,1] 3",
            ),
            (
                "com.microsoft::MultiHeadAttention-21 num_heads=2",
                "f32[1,2,2,3,1] 0 0 1 0 0 10 0 0 3 0 0 30",
                "f32[1,2,2] 2 20 2 20",
            ),
            (
                "com.microsoft::MultiHeadAttention-21 num_heads=1",
                "f32[1,1,1] 1, f32[1,2,1,2,1] 99 5 -99 7",
                "f32[1,1,1] 5",
            ),
            (
                GROUPED,
                &format!("{TOKEN}, i32[1] 1, i32[] 2"),
                "f32[1,1,1] 3, f32[1,1,2,1] 0 0, f32[1,1,2,1] 1 5",
            ),
            // The scores are past the range of f16 until they are capped.
            (
                &format!("{GROUPED} softcap=9.0"),
                "f16[1,2,3] 999 999 2 999 500 4, _, _, _, _, i32[1] 1, i32[] 2",
                "f16[1,2,1] 2 3",
            ),
            // A windowed cache grows until it holds the window, and then keeps its size.
            (
                &format!("{GROUPED} sliding_window_cache=1 local_window_size=2"),
                &format!("{TOKEN}, i32[1] 1, i32[] 2"),
                "f32[1,1,1] 3, f32[1,1,2,1] 0 0, f32[1,1,2,1] 1 5",
            ),
            (
                &format!("{GROUPED} sliding_window_cache=1 local_window_size=2"),
                "f32[1,1,3] 0 0 9, _, _, f32[1,1,2,1] 0 0, f32[1,1,2,1] 1 5, i32[1] 2, i32[] 3",
                "f32[1,1,1] 7, f32[1,1,2,1] 0 0, f32[1,1,2,1] 5 9",
            ),
            // ONNX Runtime gives zeros for such a row in f32, but NaN in f16.
            (
                GROUPED,
                "f16[1,1,3] 0 0 5, _, _, _, _, i32[1] 0, i32[] 1, _, _, _, f16[1,1,1,1] -inf",
                "f16[1,1,1] 0",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "Attention-23",
                "f32[1,3,0,1], f32[1,2,0,1], f32[1,2,0,1]",
                "3 heads of queries cannot share 2",
            ),
            (
                "Attention-23",
                "f32[1,1,1] 1, f32[1,1,1] 1, f32[1,1,1] 1",
                "it needs 'q_num_heads'",
            ),
            (
                "RotaryEmbedding-23",
                "f32[1,1,1,2] 1 2, f32[1,1] 1, f32[1,1] 0, i64[1,1] 1",
                "out of range",
            ),
            (
                "LinearAttention-27 update_rule=gated",
                "f32[] 1",
                "its update_rule needs decay",
            ),
            (
                GROUPED,
                &format!("{TOKEN}, i32[1] 2, i32[] 2"),
                "index 2 is out of range",
            ),
            (
                GROUPED,
                &format!("{TOKEN}, i32[1] 1, i32[] 2, _, _, _, _, _, f32[] 1"),
                "it has k_scale, but no k_quant_type",
            ),
            (
                GROUPED,
                "f32[1,1,1] 0, f32[1,2,1] 0 0, f32[1,2,1] 0 0, _, _, i32[1] 1, i32[] 2",
                "it has 1 queries and 2 new keys",
            ),
            (
                GROUPED,
                "f32[1,1,1] 0, f32[1,0,1], f32[1,0,1], _, _, i32[1] 0, i32[] 1",
                "it has 1 queries and 0 new keys",
            ),
            (
                GROUPED,
                "f32[1,1,1] 0, f32[1,0,1], f32[1,0,1], f32[1,1,1,1] 0, f32[1,1,1,1] 0, i32[1] 1, i32[] 2",
                "total_sequence_length is 2, but there are 1 + 0 tokens",
            ),
            (
                GROUPED,
                "f32[1,1,3] 0 0 0, _, f32[1,1,1] 0, _, _, i32[1] 0, i32[] 1",
                "input 1 is missing",
            ),
            (
                GROUPED,
                "f32[1,1,3] 0 0 0, _, _, f32[1,1,1,1] 0, f32[1,1,0,1], i32[1] 0, i32[] 1",
                "past_value is f32[1, 1, 0, 1], but must have the shape [1, 1, 1, 1]",
            ),
            (
                GROUPED,
                &format!("{TOKEN}, i32[1] 1, i32[] 2, _, _, _, f32[1,1,1,1] 0"),
                "attention_bias is f32[1, 1, 1, 1], but there are 2 keys",
            ),
            (
                &format!("{GROUPED} causal=0 local_window_size=1"),
                &format!("{TOKEN}, i32[1] 1, i32[] 2"),
                "must be -1 when causal is 0",
            ),
            (
                MULTI_HEAD,
                "f32[1,1,1,2,1] 0 0, f32[1,1,1] 0",
                "is not [batch, tokens, 1 heads × head size]",
            ),
            (
                MULTI_HEAD,
                "f32[1,1,1] 0, f32[1,2,1] 0 0, f32[1,2,1] 0 0, _, i32[1,1] 0",
                "the padding mask i32[1, 1] is not supported",
            ),
            (
                &format!("{MULTI_HEAD} unidirectional=2"),
                "f32[1,1,1,3,1] 0 0 0",
                "'unidirectional' is 2, but must be 0 or 1",
            ),
            (
                "com.microsoft::RotaryEmbedding-21",
                "f32[1,1,2] 1 2, i64[1,1] -1, f32[1,1] 1, f32[1,1] 0",
                "out of range",
            ),
            (
                "com.microsoft::RotaryEmbedding-21 num_heads=1 rotary_embedding_dim=2",
                "f32[1,1,4] 1 2 3 4, i64[1] 0, f32[1,3] 1 1 1, f32[1,3] 0 0 0",
                "must have a column for each of the 1 pairs",
            ),
        ]);
    }
}
