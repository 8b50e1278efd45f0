//! Which experts each token goes to, and what their results weigh.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, Result, ensure};

use crate::lower::OnnxNode;
use crate::lower::advanced_indexing::take_along;
use crate::lower::checks::{count, count_or, dims, shaped};
use crate::lower::gates::{features, split_features};
use crate::lower::positions::positions;

/// SparseMixer's softmax leaves out the logits that are further than this share below the chosen one.
const MIXER_THRESHOLD: f32 = 0.02;

/// Which of several experts with equal logits is chosen.
#[derive(Clone, Copy)]
pub(super) enum Ties {
    First,
    Last,
}

pub(super) struct Routes {
    pub(super) experts: usize,
    /// The experts of each token, as `i32[tokens, slots]`, with the best first.
    pub(super) choices: Tensor,
    /// The factor on each choice's result, as `f32[tokens, slots]`.
    pub(super) weights: Tensor,
    /// The logits of the choices, if the weights are their part of a softmax.
    chosen_logits: Option<Tensor>,
}

impl Routes {
    /// Chooses by input 1, which holds logits, although it is called `router_probs`.
    pub(super) fn new(node: &OnnxNode, ties: Ties) -> Result<Self> {
        let logits = node.input(1)?.cast(DType::F32)?;
        let [_, experts] = dims("router_probs", &logits)?;
        let slots = count_or(node, "k", 1)?;
        ensure!(
            slots <= experts,
            "k is {slots}, but there are {experts} experts"
        );

        let choices = match ties {
            Ties::First => logits.top_k(1, slots, true)?.cast(DType::I32)?,
            Ties::Last => {
                let from_the_end = logits.slice_by(1, .., -1)?.top_k(1, slots, true)?;
                from_the_end
                    .cast(DType::I32)?
                    .neg()?
                    .add(experts as i64 - 1)?
            }
        };
        let chosen = take_along(&logits, &choices, 1)?;
        let mut routes = Self {
            experts,
            weights: take_along(&logits.softmax(1)?, &choices, 1)?,
            choices,
            chosen_logits: None,
        };
        if node.flag("use_sparse_mixer")?.unwrap_or(false) {
            ensure!(slots == 2, "use_sparse_mixer needs k = 2, not {slots}");
            routes.weights = sparse_mixer(&logits, &routes.choices, &chosen)?;
        } else {
            routes.chosen_logits = Some(chosen);
        }
        Ok(routes)
    }

    /// Makes each token's weights add up to one. SparseMixer's stay as they are.
    pub(super) fn normalise(&mut self) -> Result<()> {
        if let Some(logits) = &self.chosen_logits {
            self.weights = logits.softmax(1)?;
        }
        Ok(())
    }

    /// Takes the weights from a table of their own.
    pub(super) fn weigh_by(&mut self, table: &Tensor) -> Result<()> {
        let tokens = self.choices.shape()[0];
        let table = shaped("router_weights", table, &[tokens, self.experts])?;
        self.weights = take_along(table, &self.choices, 1)?.cast(DType::F32)?;
        Ok(())
    }

    /// Makes each token's weights from a table add up to one, unless their sum is zero.
    pub(super) fn divide_by_total(&mut self) -> Result<()> {
        let total = self.weights.reduce(Reduction::Sum, 1, true)?;
        self.weights = total.eq(0)?.select(0, self.weights.div(&total)?)?;
        Ok(())
    }
}

/// The weights of Phi-3.5's router. Each is a softmax over the logits that are close to the chosen one, and the second
/// leaves out the first choice.
fn sparse_mixer(logits: &Tensor, choices: &Tensor, chosen: &Tensor) -> Result<Tensor> {
    let experts = positions(logits, features(logits)?, DType::I32)?;
    let logits = logits.unsqueeze(1)?;
    let chosen = chosen.unsqueeze(2)?;
    let gaps = chosen.sub(&logits)?;
    let is_far = gaps.gt(logits.abs()?.maximum(&chosen)?.mul(MIXER_THRESHOLD)?)?;
    let is_second_slot = positions(&logits, 2, DType::I32)?.eq(1)?.unsqueeze(1)?;
    let is_first_choice = choices.slice(1, ..1)?.unsqueeze(2)?.eq(experts)?;
    let is_left_out = is_far.or(is_first_choice.and(is_second_slot)?)?;
    1.0 / is_left_out.select(0, gaps.neg()?.exp()?)?.sum(2)?
}

/// `MoEGroupRouter`, the router of DeepSeek-V3: it keeps the best groups of experts, and chooses among theirs.
pub(super) fn group_router(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let tokens = x.shape().elements() / features(x)?.max(1);
    let mut logits = x.cast(DType::F32)?.reshape([tokens, features(x)?])?;
    if let Some(projection) = node.optional_input(2) {
        dims::<2>("projection_weight", projection)?;
        logits = logits.matmul(&projection.cast(DType::F32)?.transpose(0, 1)?)?;
    }
    let experts = features(&logits)?;
    let scores = logits.sigmoid()?;
    let biased = scores.add(shaped("expert_bias", node.input(1)?, &[experts])?)?;

    let groups = count_or(node, "n_group", 1)?;
    let by_group = split_features(&biased, groups, experts / groups)?;
    let summed = count_or(node, "group_topk", 2)?;
    let leaders = is_among_best(&by_group, summed.min(experts / groups))?;
    let group_scores = leaders.select(&by_group, 0)?.sum(2)?;
    let kept_groups = count_or(node, "topk_group", 1)?;
    let candidates = is_among_best(&group_scores, kept_groups)?
        .unsqueeze(2)?
        .select(&by_group, f32::MIN)?
        .reshape([tokens, experts])?;
    let is_chosen = is_among_best(&candidates, count(node, "top_k")?)?;
    let sentinel = node.float("router_sentinel")?.unwrap_or(-10_000.0);
    let routed = is_chosen.select(scores.maximum(1e-20)?.log()?, sentinel)?;
    Ok(vec![routed.cast(x.dtype())?, biased, scores])
}

/// Whether each entry is one of the `count` greatest along the last axis.
fn is_among_best(scores: &Tensor, count: usize) -> Result<Tensor> {
    let entries = features(scores)?;
    ensure!(count <= entries, "it cannot keep {count} of {entries}");
    let best = scores.top_k(-1, count, true)?.cast(DType::I32)?;
    let is_hit = best
        .unsqueeze(-1)?
        .eq(positions(scores, entries, DType::I32)?)?;
    is_hit.reduce(Reduction::Max, -2, false)
}
