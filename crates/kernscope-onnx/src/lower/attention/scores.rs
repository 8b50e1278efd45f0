//! The core of all softmax attention: from queries, keys and masks to weighted values.

use kernscope_graph::{Arg, Attention, Expr, Function, Op, Reduction, Scoring, Tensor, ops};
use kernscope_tensor::{DType, Layout, Result};

use super::heads::{Heads, group, grouped_matmul, ungroup};
use crate::lower::OnnxNode;
use crate::lower::matmul::add_bias;
use crate::lower::positions::{filled, positions};

/// The score of a key that a query may not see. It is finite, so that debug mode has no infinity to find.
const HIDDEN: f32 = f32::MIN;
/// Without matrix units, deeper heads leave room for such small tiles that two matmuls are faster.
const MAX_CAPPED_DEPTH: usize = 128;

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
    /// The first key that each query sees, if not all see key 0.
    first_keys: Option<Tensor>,
    /// The last key that each query sees, if not all see the last of all.
    last_keys: Option<Tensor>,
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
            first_keys: None,
            last_keys: None,
        })
    }

    /// Hides the keys where a boolean mask is false.
    pub(super) fn show_only(&mut self, visible: &Tensor) -> Result<()> {
        self.check_broadcasts(visible)?;
        self.visible = Some(and(self.visible.take(), visible)?);
        Ok(())
    }

    /// Hides the keys before a column of `i32` positions, which must not fall from one query to the next.
    pub(super) fn show_from(&mut self, first_keys: &Tensor) -> Result<()> {
        self.first_keys = Some(match self.first_keys.take() {
            Some(earlier) => earlier.maximum(first_keys)?,
            None => first_keys.clone(),
        });
        Ok(())
    }

    /// Hides the keys after a column of `i32` positions, which must not fall from one query to the next.
    pub(super) fn show_up_to(&mut self, last_keys: &Tensor) -> Result<()> {
        self.last_keys = Some(match self.last_keys.take() {
            Some(earlier) => earlier.minimum(last_keys)?,
            None => last_keys.clone(),
        });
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
        self.first_keys = None;
        self.last_keys = None;
        self.visible = Some(visible.or(bias.gt(HIDDEN)?)?);
        self.add_bias(&visible.select(bias, HIDDEN)?)
    }

    /// Lets query `i` see only the keys up to `past_length + i`.
    pub(super) fn make_causal(&mut self, past_length: usize) -> Result<()> {
        if past_length == 0 {
            self.is_triangular = true;
        } else if past_length + 1 < self.key_positions.shape()[0] {
            self.show_up_to(&self.query_positions.add(past_length as i64)?)?;
        }
        Ok(())
    }

    /// The weighted values. They come from the fused attention op, unless there is a sink, or a softcap without ranges.
    pub(super) fn attend(&self) -> Result<Tensor> {
        if !self.is_fused() {
            return self.weigh_values(&self.weights()?);
        }
        let Heads { q, k, v } = self.heads;
        let kv_heads = k.shape()[1];
        let v = v.cast(q.dtype())?.unsqueeze(2)?;
        let k = k.unsqueeze(2)?;
        let q = group(q, kv_heads)?;

        if self.takes_ranges() {
            let mut scoring = Scoring::scaled(self.scale);
            scoring.adjustment = self.cap();
            scoring.has_ranges = true;
            let ranges = group_mask(&self.ranges()?, kv_heads)?;
            let op = Op::from(ops::Attention { scoring, heads: 0 });
            return ungroup(&op.apply(&[&q, &k, &v, &ranges])?[0]);
        }
        let mut settings = Attention::new()
            .scale(self.scale)
            .causal(self.is_triangular);
        if let Some(mask) = self.single_mask()? {
            settings = settings.mask(&group_mask(&mask, kv_heads)?);
        }
        ungroup(&q.attention(&k, &v, &settings)?)
    }

    /// Like [`Self::attend`], but a query that sees no key gives zeros.
    pub(super) fn attend_or_zero(&self) -> Result<Tensor> {
        let output = self.attend()?;
        if self.takes_ranges() {
            return Ok(output);
        }
        self.zero_fully_masked_rows(&output)
    }

    fn is_fused(&self) -> bool {
        let is_capped = self.softcap > 0.0;
        self.takes_ranges() || (!is_capped && self.sinks.is_none())
    }

    /// What the softcap does to a scaled score.
    fn cap(&self) -> Expr {
        if self.softcap > 0.0 {
            let limit = || Arg::Constant(self.softcap.into(), self.heads.q.dtype());
            let divided = Expr::IDENTITY.then(Function::Div, limit());
            let squashed = Expr::unary(Function::Tanh).after(divided);
            squashed.then(Function::Mul, limit())
        } else {
            Expr::IDENTITY
        }
    }

    fn has_bounds(&self) -> bool {
        self.first_keys.is_some() || self.last_keys.is_some()
    }

    /// Whether positions alone hide keys. The fused op then needs no mask, and skips those keys.
    fn takes_ranges(&self) -> bool {
        let [_, _, queries, _] = self.heads.scores_shape();
        let has_small_tiles = queries > 1 && self.heads.q.shape()[3] > MAX_CAPPED_DEPTH;
        let stays_apart = self.sinks.is_some() || (self.softcap > 0.0 && has_small_tiles);
        !stays_apart && self.has_bounds() && self.bias.is_none() && self.visible.is_none()
    }

    /// For each query, its first key and the key after its last.
    fn ranges(&self) -> Result<Tensor> {
        let q = &self.heads.q;
        let keys = self.key_positions.shape()[0] as i64;
        let mut ends = match &self.last_keys {
            Some(last_keys) => last_keys.add(1)?,
            None => filled(q, keys, DType::I32, [])?,
        };
        if self.is_triangular {
            ends = ends.minimum(self.query_positions.add(1)?)?;
        }
        let is_end = positions(q, 2, DType::I32)?.eq(1)?;
        match &self.first_keys {
            Some(first_keys) => is_end.select(&ends, first_keys),
            None => is_end.select(&ends, 0),
        }
    }

    /// The boolean mask, the bounds and the bias as one tensor, since the fused op takes only one.
    fn single_mask(&self) -> Result<Option<Tensor>> {
        let visible = self.visible_within_bounds()?;
        let Some(bias) = self.bias_above_hidden()? else {
            return Ok(visible);
        };
        match visible {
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
        let hides_keys = self.visible.is_some() || self.is_triangular || self.has_bounds();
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
        if self.bias.is_none() && self.visible.is_none() && !self.has_bounds() {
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

    fn visible_within_bounds(&self) -> Result<Option<Tensor>> {
        let mut visible = self.visible.clone();
        if let Some(first_keys) = &self.first_keys {
            visible = Some(and(visible, &self.key_positions.ge(first_keys)?)?);
        }
        if let Some(last_keys) = &self.last_keys {
            visible = Some(and(visible, &self.key_positions.le(last_keys)?)?);
        }
        Ok(visible)
    }

    fn visible_with_triangle(&self) -> Result<Option<Tensor>> {
        let visible = self.visible_within_bounds()?;
        if !self.is_triangular {
            return Ok(visible);
        }
        let triangle = self.key_positions.le(&self.query_positions)?;
        and(visible, &triangle).map(Some)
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
