//! The core of all softmax attention: from queries, keys and masks to weighted values.

use kernscope_graph::{Attention, Reduction, Tensor};
use kernscope_tensor::{DType, Layout, Result};

use super::heads::{Heads, group, grouped_matmul, ungroup};
use crate::lower::OnnxNode;
use crate::lower::matmul::add_bias;
use crate::lower::positions::positions;

/// The score of a key that a query may not see. It is finite, so that debug mode has no infinity to find.
const HIDDEN: f32 = f32::MIN;

/// The scores of queries against keys, with all that is applied to them before the softmax.
///
/// Every mask and bias broadcasts to `[batch, heads, queries, keys]`.
pub(super) struct AttentionScores<'a> {
    heads: &'a Heads,
    scale: f64,
    /// The `i32` position of each query among the new tokens, as a column.
    pub(super) query_positions: Tensor,
    /// The `i32` position of each key, as a row.
    pub(super) key_positions: Tensor,
    /// If this is positive, `tanh` squashes the scores to within it, before any mask.
    pub(super) softcap: f32,
    /// Attention sinks: a score for each head that takes its share of every softmax, but has no value.
    pub(super) sinks: Option<Tensor>,
    /// It has the type of the queries, or is `f32` where a 16-bit float could not hold it.
    bias: Option<Tensor>,
    visible: Option<Tensor>,
    /// Whether query `i` sees only the keys up to `i`, which a kernel can do without a mask.
    is_triangular: bool,
}

impl<'a> AttentionScores<'a> {
    /// Scales by the attribute `scale`, unless it is absent or zero, and hides nothing.
    pub(super) fn new(node: &OnnxNode, heads: &'a Heads) -> Result<Self> {
        let [_, _, queries, keys] = heads.scores_shape();
        Ok(Self {
            heads,
            scale: scale(node, heads.q.shape()[3])?,
            query_positions: positions(&heads.q, queries, DType::I32)?.unsqueeze(1)?,
            key_positions: positions(&heads.q, keys, DType::I32)?,
            softcap: 0.0,
            sinks: None,
            bias: None,
            visible: None,
            is_triangular: false,
        })
    }

    /// Hides the keys where a boolean mask is false.
    pub(super) fn show_only(&mut self, visible: &Tensor) -> Result<()> {
        self.check_broadcasts(visible)?;
        self.visible = Some(and(self.visible.take(), visible)?);
        Ok(())
    }

    /// Adds a bias to the scores. The sum of two is wide, since that of two 16-bit masks can overflow.
    pub(super) fn add_bias(&mut self, bias: &Tensor) -> Result<()> {
        self.check_broadcasts(bias)?;
        let wide = self.wide_type();
        self.bias = Some(match self.bias.take() {
            Some(earlier) => earlier.cast(wide)?.add(bias.cast(wide)?)?,
            None if bias.dtype() == self.heads.q.dtype() => bias.clone(),
            None => bias.cast(wide)?,
        });
        Ok(())
    }

    /// Adds a bias as ONNX Runtime's `MultiHeadAttention` does, where hiding a key only adds [`HIDDEN`] to its
    /// score. So a key that only the bias masks with that number ties with one that is only hidden, and a key that
    /// is both comes last. That decides what a fully masked row attends to.
    pub(super) fn add_bias_to_hidden_keys_too(&mut self, bias: &Tensor) -> Result<()> {
        self.check_broadcasts(bias)?;
        let visible = match self.visible_with_triangle()? {
            Some(visible) if bias.dtype() == DType::F32 => visible,
            _ => return self.add_bias(bias),
        };
        self.is_triangular = false;
        self.visible = Some(visible.or(bias.gt(HIDDEN)?)?);
        self.add_bias(&visible.select(bias, HIDDEN)?)
    }

    /// Lets query `i` see only the keys up to `past_length + i`.
    pub(super) fn make_causal(&mut self, past_length: usize) -> Result<()> {
        if past_length == 0 {
            self.is_triangular = true;
        } else if past_length + 1 < self.key_positions.shape()[0] {
            let last_visible = self.query_positions.add(past_length as i64)?;
            self.show_only(&self.key_positions.le(last_visible)?)?;
        }
        Ok(())
    }

    /// The weighted values. They come from the fused attention op, unless there is a softcap or a sink.
    pub(super) fn attend(&self) -> Result<Tensor> {
        if self.softcap > 0.0 || self.sinks.is_some() {
            return self.weigh_values(&self.weights()?);
        }
        let Heads { q, k, v } = self.heads;
        let kv_heads = k.shape()[1];
        let v = v.cast(q.dtype())?.unsqueeze(2)?;
        let k = k.unsqueeze(2)?;
        let q = group(q, kv_heads)?;

        let mut settings = Attention::new()
            .scale(self.scale)
            .causal(self.is_triangular);
        if let Some(mask) = self.single_mask()? {
            settings = settings.mask(&group_mask(&mask, kv_heads)?);
        }
        ungroup(&q.attention(&k, &v, &settings)?)
    }

    /// The boolean mask and the bias as one tensor, which is all that the fused op takes.
    fn single_mask(&self) -> Result<Option<Tensor>> {
        let Some(bias) = self.bias_above_hidden()? else {
            return Ok(self.visible.clone());
        };
        match &self.visible {
            Some(visible) => Ok(Some(visible.select(bias.cast(self.wide_type())?, HIDDEN)?)),
            None => Ok(Some(bias)),
        }
    }

    /// The bias, with its finite values raised above [`HIDDEN`]. Models mask with that same number, and a query
    /// whose visible keys all had it would attend to the hidden ones too.
    fn bias_above_hidden(&self) -> Result<Option<Tensor>> {
        let Some(bias) = &self.bias else {
            return Ok(None);
        };
        let hides_keys = self.visible.is_some() || self.is_triangular;
        let can_reach_hidden = matches!(bias.dtype(), DType::F32 | DType::F64);
        if !hides_keys || !can_reach_hidden {
            return Ok(Some(bias.clone()));
        }
        let raised = bias.maximum(HIDDEN.next_up())?;
        Ok(Some(bias.is_inf()?.select(bias, raised)?))
    }

    /// The scaled products of queries and keys. This and the later stages are in wide floats.
    pub(super) fn scaled(&self) -> Result<Tensor> {
        let q = self.heads.q.cast(self.wide_type())?;
        grouped_matmul(&q, &self.heads.k.transpose(2, 3)?)?.mul(self.scale)
    }

    /// The scores after the softcap.
    pub(super) fn capped(&self) -> Result<Tensor> {
        if self.softcap > 0.0 {
            self.scaled()?.div(self.softcap)?.tanh()?.mul(self.softcap)
        } else {
            self.scaled()
        }
    }

    /// The scores with their bias, and `hidden` for the keys that are not visible.
    pub(super) fn masked(&self, hidden: f32) -> Result<Tensor> {
        let scores = add_bias(&self.capped()?, self.bias_above_hidden()?.as_ref())?;
        match self.visible_with_triangle()? {
            Some(visible) => visible.select(&scores, hidden),
            None => Ok(scores),
        }
    }

    /// The softmax of the masked scores.
    pub(super) fn weights(&self) -> Result<Tensor> {
        let scores = self.masked(HIDDEN)?;
        let Some(sinks) = &self.sinks else {
            return scores.softmax(-1);
        };
        let [batch, heads, queries, keys] = self.heads.scores_shape();
        let sinks = sinks
            .cast(scores.dtype())?
            .reshape([heads, 1, 1])?
            .broadcast_to([batch, heads, queries, 1])?;
        Tensor::concat(&[&scores, &sinks], -1)?
            .softmax(-1)?
            .slice(-1, ..keys)
    }

    pub(super) fn weigh_values(&self, weights: &Tensor) -> Result<Tensor> {
        grouped_matmul(weights, &self.heads.v)?.cast(self.heads.q.dtype())
    }

    /// Zeroes the rows of `x` whose queries see no key at all. A bias of `-inf` hides its key too.
    pub(super) fn zero_fully_masked_rows(&self, x: &Tensor) -> Result<Tensor> {
        if self.bias.is_none() && self.visible.is_none() {
            return Ok(x.clone());
        }
        let mut visible = self.visible_with_triangle()?;
        if let Some(bias) = &self.bias {
            visible = Some(and(visible, &bias.ne(f32::NEG_INFINITY)?)?);
        }
        match visible {
            Some(visible) if visible.rank() == 0 => visible.select(x, 0),
            Some(visible) => visible.reduce(Reduction::Max, -1, true)?.select(x, 0),
            None => Ok(x.clone()),
        }
    }

    fn visible_with_triangle(&self) -> Result<Option<Tensor>> {
        if !self.is_triangular {
            return Ok(self.visible.clone());
        }
        let triangle = self.key_positions.le(&self.query_positions)?;
        and(self.visible.clone(), &triangle).map(Some)
    }

    fn wide_type(&self) -> DType {
        self.heads.q.dtype().arithmetic()
    }

    fn check_broadcasts(&self, mask: &Tensor) -> Result<()> {
        Layout::contiguous(mask.shape())
            .broadcast(&self.heads.scores_shape().into())
            .map_err(|error| error.at("the mask"))?;
        Ok(())
    }
}

/// The attribute `scale`, or `1 / √head_size` if it is absent or zero.
pub(super) fn scale(node: &OnnxNode, head_size: usize) -> Result<f64> {
    Ok(match node.float("scale")? {
        Some(scale) if scale != 0.0 => scale.into(),
        _ => (head_size.max(1) as f64).sqrt().recip(),
    })
}

/// A view of a mask that broadcasts against queries which [`group`] has arranged.
fn group_mask(mask: &Tensor, kv_heads: usize) -> Result<Tensor> {
    let leading_ones = vec![1; 4 - mask.rank()];
    let mask = mask.reshape([&leading_ones, &mask.shape()[..]].concat())?;
    let is_shared_by_all_heads = mask.shape()[1] == 1;
    group(&mask, if is_shared_by_all_heads { 1 } else { kv_heads })
}

fn and(first: Option<Tensor>, second: &Tensor) -> Result<Tensor> {
    match first {
        Some(first) => first.and(second),
        None => Ok(second.clone()),
    }
}
