//! The core of all softmax attention: from queries, keys and masks to weighted values.

use kernscope_graph::{Attention, Reduction, Tensor};
use kernscope_tensor::{DType, Layout, Result};

use super::heads::{Heads, group, ungroup};
use crate::lower::Node;
use crate::lower::positions::positions;
use crate::lower::product::plus;

/// How scores become weights. Every mask broadcasts to `[batch, heads, queries, keys]`.
pub(super) struct Scoring<'a> {
    heads: &'a Heads,
    scale: f64,
    /// The `i32` position of each query among the new tokens, as a column.
    pub(super) queries: Tensor,
    /// The `i32` position of each key, as a row.
    pub(super) keys: Tensor,
    /// If this is positive, scores are squashed to within it, before any mask.
    pub(super) softcap: f32,
    /// A score for each head that takes its share of every softmax, but has no value.
    pub(super) sinks: Option<Tensor>,
    bias: Option<Tensor>,
    visible: Option<Tensor>,
    /// Whether query `i` sees only the keys up to `i`, which a kernel can do without a mask.
    triangular: bool,
}

impl<'a> Scoring<'a> {
    /// Scales by the attribute `scale`, unless it is absent or zero, and hides nothing.
    pub(super) fn new(node: &Node, heads: &'a Heads) -> Result<Self> {
        let [_, _, queries, keys] = heads.scores_shape();
        Ok(Self {
            heads,
            scale: scale(node, heads.q.shape()[3])?,
            queries: positions(&heads.q, queries, DType::I32)?.unsqueeze(1)?,
            keys: positions(&heads.q, keys, DType::I32)?,
            softcap: 0.0,
            sinks: None,
            bias: None,
            visible: None,
            triangular: false,
        })
    }

    /// Adds a float mask to the scores, or hides the keys where a boolean one is false.
    pub(super) fn mask(&mut self, mask: &Tensor) -> Result<()> {
        let fits = Layout::contiguous(mask.shape()).broadcast(&self.heads.scores_shape().into());
        fits.map_err(|error| error.at("the mask"))?;
        if mask.dtype() == DType::Bool {
            self.visible = Some(both(self.visible.take(), mask)?);
        } else {
            let mask = mask.cast(self.heads.q.dtype())?;
            self.bias = Some(
                self.bias
                    .take()
                    .map_or(Ok(mask.clone()), |bias| bias.add(&mask))?,
            );
        }
        Ok(())
    }

    /// Lets query `i` see only the keys up to `past + i`.
    pub(super) fn causal(&mut self, past: usize) -> Result<()> {
        if past == 0 {
            self.triangular = true;
        } else if past + 1 < self.keys.shape()[0] {
            self.mask(&self.keys.le(self.queries.add(past as i64)?)?)?;
        }
        Ok(())
    }

    /// The weighted values, by the one op that has a fused kernel if the settings allow.
    pub(super) fn attend(&self) -> Result<Tensor> {
        if self.softcap > 0.0 || self.sinks.is_some() {
            return self.combine(&self.weights()?);
        }
        let Heads { q, k, v } = self.heads;
        let mut settings = Attention::new().scale(self.scale).causal(self.triangular);
        let mask = match (&self.visible, &self.bias) {
            (Some(visible), Some(bias)) => Some(visible.select(bias, lowest(bias.dtype()))?),
            (visible, bias) => visible.clone().or(bias.clone()),
        };
        if let Some(mask) = mask {
            let mask = mask.reshape([&vec![1; 4 - mask.rank()], &mask.shape()[..]].concat())?;
            settings = settings.mask(&group(
                &mask,
                if mask.shape()[1] == 1 {
                    1
                } else {
                    k.shape()[1]
                },
            )?);
        }
        let v = v.cast(q.dtype())?.unsqueeze(2)?;
        ungroup(&group(q, k.shape()[1])?.attention(&k.unsqueeze(2)?, &v, &settings)?)
    }

    /// The scaled products of queries and keys. This and the later stages are in wide floats.
    pub(super) fn scores(&self) -> Result<Tensor> {
        let Heads { q, k, .. } = self.heads;
        Heads::product(&q.cast(q.dtype().arithmetic())?, &k.transpose(2, 3)?)?.mul(self.scale)
    }

    pub(super) fn capped(&self) -> Result<Tensor> {
        if self.softcap > 0.0 {
            self.scores()?.div(self.softcap)?.tanh()?.mul(self.softcap)
        } else {
            self.scores()
        }
    }

    /// The scores with their bias, and `hidden` for the keys that are not seen.
    pub(super) fn masked(&self, hidden: f32) -> Result<Tensor> {
        let scores = plus(&self.capped()?, self.bias.as_ref())?;
        self.all_visible()?.map_or(Ok(scores.clone()), |visible| {
            visible.select(&scores, hidden)
        })
    }

    pub(super) fn weights(&self) -> Result<Tensor> {
        let scores = self.masked(f32::MIN)?;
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

    pub(super) fn combine(&self, weights: &Tensor) -> Result<Tensor> {
        Heads::product(weights, &self.heads.v)?.cast(self.heads.q.dtype())
    }

    /// Zeroes the rows of `x` whose queries see no key at all.
    pub(super) fn zero_blind_rows(&self, x: &Tensor) -> Result<Tensor> {
        let seen = match (&self.bias, &self.visible) {
            (Some(bias), _) => Some(both(self.all_visible()?, &bias.ne(f32::NEG_INFINITY)?)?),
            (None, Some(_)) => self.all_visible()?,
            (None, None) => None,
        };
        let Some(seen) = seen else {
            return Ok(x.clone());
        };
        let seen = if seen.rank() == 0 {
            seen
        } else {
            seen.reduce(Reduction::Max, -1, true)?
        };
        seen.select(x, 0)
    }

    fn all_visible(&self) -> Result<Option<Tensor>> {
        if !self.triangular {
            return Ok(self.visible.clone());
        }
        both(self.visible.clone(), &self.keys.le(&self.queries)?).map(Some)
    }
}

pub(super) fn scale(node: &Node, depth: usize) -> Result<f64> {
    let given = node.float("scale")?.filter(|&scale| scale != 0.0);
    Ok(given.map_or((depth.max(1) as f64).sqrt().recip(), f64::from))
}

fn both(first: Option<Tensor>, second: &Tensor) -> Result<Tensor> {
    first.map_or(Ok(second.clone()), |first| first.and(second))
}

/// The least finite value, which hides a key without giving debug mode an infinity to find.
fn lowest(dtype: DType) -> f32 {
    match dtype {
        DType::F16 => -65504.0,
        DType::BF16 => -3.389_531_4e38,
        _ => f32::MIN,
    }
}
