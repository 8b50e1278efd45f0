//! Finds the layers for which a language model picks another token than its reference does.
//!
//! The *lead* is the logit of the reference's token less that of the model's. The model is run again and again, each
//! time with the results of one more block taken from the reference. That moves the lead from the model's to the
//! reference's, and each block's share is how far it moves it. The two may be different files, as long as the tensors
//! between their blocks have the same names, which quantisers and converters keep.

mod blocks;
mod splice;

use blocks::{Block, block_of_output, blocks, numbered_layer};
use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure, error};
use splice::{ReachedNode, TensorsByName};

use super::distance::distance;
use crate::case::Case;
use crate::diagnosis::{Diagnosis, Finding, FindingKind, StepSummary};
use crate::options::{DebugOptions, Reference};

/// The blocks with the largest shares are findings, until they have this much of the change, or are this many.
const EXPLAINED_SHARE: f64 = 0.5;
const MAX_CULPRITS: usize = 5;
/// The block that stands for whatever computed the inputs that are floats.
const ENCODER: &str = "encoder";
/// The one block of a model whose layers cannot be told apart. As a pattern it selects every node.
const WHOLE_MODEL: &str = "*";

/// Two tokens, by their places in the last row of a model's logits.
#[derive(Clone, Copy, Debug)]
pub struct TokenContest<'a> {
    /// The name of the output that has the logits, in both models.
    pub logits: &'a str,
    /// The token that the reference picks.
    pub expected: usize,
    /// The token that the model picks.
    pub picked: usize,
}

/// What one block does to the lead.
struct BlockEffect {
    summary: StepSummary,
    operator: String,
    /// The lead before and after the block's results are the reference's.
    before: f64,
    after: f64,
}

impl Case<'_> {
    /// Names the layers that make this model prefer one token, where `reference` prefers another.
    ///
    /// Both run on the same whole sequence, so that no cache carries one layer's error into another.
    pub fn blame(
        &self,
        reference: &Case<'_>,
        contest: TokenContest<'_>,
        options: &DebugOptions,
    ) -> Result<Diagnosis> {
        let mut diagnosis = Diagnosis::new(self.engine().name(), Some(&Reference::F32));
        self.describe_ports(&mut diagnosis);
        let effects = effects(self, reference, contest)?;
        if effects.len() < 2 {
            let note = "The two models name no tensor between their layers alike, so the layers cannot be told apart.";
            diagnosis.notes.push(note.to_owned());
        }
        let is_same_device = self.engine().name() == reference.engine().name();
        let kind = if is_same_device {
            FindingKind::Precision
        } else {
            FindingKind::Mismatch
        };
        diagnosis.findings = culprits(&effects, kind);
        diagnosis.steps = effects.into_iter().map(|effect| effect.summary).collect();
        diagnosis.locate_and_filter(self.model, options);
        Ok(diagnosis)
    }
}

fn effects(
    case: &Case<'_>,
    reference: &Case<'_>,
    contest: TokenContest<'_>,
) -> Result<Vec<BlockEffect>> {
    let logits = contest.logits_of(case)?;
    let own = splice::run(case, &[], logits, |nodes| {
        let results = blocks(nodes, |_| true)
            .into_iter()
            .flat_map(|block| block.results);
        let inputs = case.input_names.iter().cloned();
        results.map(str::to_owned).chain(inputs).collect()
    })?;
    let exact = splice::run(reference, &[], contest.logits_of(reference)?, |_| {
        own.kept.keys().cloned().collect()
    })?;
    let mut exact_tensors = TensorsByName::new();
    for (name, tensor) in &exact.kept {
        if tensor.shape() == own.kept[name].shape() && tensor.shape().elements() > 0 {
            exact_tensors.insert(name.clone(), case.engine().upload(&tensor.to_host()?)?);
        }
    }

    let head = block_of_output(&own.nodes, contest.logits);
    let mut head = head.ok_or_else(|| error!(Invalid, "no node computes the logits"))?;
    let encoder_node = encoder_node();
    let encoder = encoder_block(case, &encoder_node, &own.kept, &exact_tensors)?;
    let mut stages = Vec::from_iter(encoder);
    stages.extend(blocks(&own.nodes, |name| exact_tensors.contains_key(name)));
    stages.retain(|block| block.name != head.name);
    // Whatever no block explains falls to the head, which would be blamed for layers that have no counterparts.
    let is_repeated = |node: &ReachedNode| numbered_layer(node).is_some();
    let has_repeats = own.nodes.iter().any(is_repeated);
    if stages.is_empty()
        || (has_repeats && !stages.iter().any(|block| is_repeated(block.last_node)))
    {
        stages.clear();
        WHOLE_MODEL.clone_into(&mut head.name);
    }

    let mut effects = Vec::new();
    let mut replacements = Vec::new();
    let mut lead = contest.lead(&own.output)?;
    // The tensors of the run in which all earlier blocks are exact.
    let mut isolated = own.kept.clone();
    for (index, block) in stages.iter().enumerate() {
        let mut summary = summary_of(block);
        let mut total_error = 0.0_f64;
        for &name in &block.results {
            let exact = &exact_tensors[name];
            summary.error = Some(summary.own_error().max(error_of(&isolated[name], exact)?));
            summary.output = own.kept[name].ty().to_string();
            total_error = total_error.max(error_of(&own.kept[name], exact)?);
            replacements.push((name, exact));
        }
        summary.inherited = Some((total_error - summary.own_error()).max(0.0));

        let next_results = stages.get(index + 1).map_or(&[][..], |next| &next.results);
        let spliced = splice::run(case, &replacements, logits, |_| {
            next_results.iter().map(|&name| name.to_owned()).collect()
        })?;
        let after = contest.lead(&spliced.output)?;
        effects.push(BlockEffect::new(summary, block, lead, after));
        lead = after;
        isolated = spliced.kept;
    }
    let exact_lead = contest.lead(&exact.output)?;
    effects.push(BlockEffect::new(summary_of(&head), &head, lead, exact_lead));
    Ok(effects)
}

fn encoder_node() -> ReachedNode {
    ReachedNode {
        name: ENCODER.to_owned(),
        operator: String::new(),
        layer: Vec::new(),
        inputs: Vec::new(),
        outputs: Vec::new(),
    }
}

/// On a whole sequence, the only inputs in which two decoders differ are their encoders' results.
fn encoder_block<'a>(
    case: &'a Case<'_>,
    node: &'a ReachedNode,
    own_tensors: &TensorsByName,
    exact_tensors: &TensorsByName,
) -> Result<Option<Block<'a>>> {
    let mut results = Vec::new();
    for name in &case.input_names {
        if let Some(exact) = exact_tensors.get(name)
            && error_of(&own_tensors[name], exact)? > 0.0
        {
            results.push(name.as_str());
        }
    }
    if results.is_empty() {
        return Ok(None);
    }
    Ok(Some(Block {
        name: ENCODER.to_owned(),
        last_node: node,
        results,
    }))
}

fn summary_of(block: &Block<'_>) -> StepSummary {
    StepSummary {
        name: block.name.clone(),
        nodes: vec![block.last_node.name.clone()],
        ..StepSummary::default()
    }
}

/// The reference is rounded first, since a mask has the lowest number of its own type.
fn error_of(actual: &Tensor, exact: &Tensor) -> Result<f64> {
    let rounded = exact.to_host()?.cast(actual.dtype())?;
    Ok(distance(&actual.to_host()?, &rounded))
}

impl TokenContest<'_> {
    fn logits_of(&self, case: &Case<'_>) -> Result<usize> {
        let outputs = case.model.output_names();
        let position = outputs.iter().position(|name| name == self.logits);
        position.ok_or_else(|| error!(Invalid, "there is no output '{}'", self.logits))
    }

    fn lead(&self, logits: &Tensor) -> Result<f64> {
        let vocabulary = logits.shape().last().copied().unwrap_or(0);
        ensure!(
            self.expected.max(self.picked) < vocabulary && logits.shape().elements() > 0,
            "the logits, {}, lack one of the tokens",
            logits.ty()
        );
        let rows = logits.shape().elements() / vocabulary;
        let last_row = logits.reshape([rows, vocabulary])?.slice(0, rows - 1..)?;
        let last_row = last_row.cast(DType::F32)?.to_vec::<f32>()?;
        Ok(f64::from(last_row[self.expected]) - f64::from(last_row[self.picked]))
    }
}

impl BlockEffect {
    fn new(summary: StepSummary, block: &Block<'_>, before: f64, after: f64) -> Self {
        Self {
            summary,
            operator: block.last_node.operator.clone(),
            before,
            after,
        }
    }

    /// How much of the lead the block loses. The one that makes it NaN loses all.
    fn loss(&self) -> f64 {
        match (self.before.is_finite(), self.after.is_finite()) {
            (true, true) => (self.after - self.before).max(0.0),
            (false, true) => f64::from(f32::MAX),
            (_, false) => 0.0,
        }
    }

    fn finding(&self, kind: FindingKind, share: f64) -> Finding {
        let mut message = format!(
            "The lead of the reference's token is {:.3} with this layer's own results, and {:.3} with the reference's.",
            self.before, self.after
        );
        if let Some(error) = self.summary.error {
            message += &format!("\nGiven exact inputs, its results are off by {error:.1e}.");
        }
        Finding {
            layer: self.summary.name.clone(),
            share: Some(share),
            ..Finding::new(kind, &self.summary.nodes[0], &self.operator, message)
        }
    }
}

/// The findings, in the order of execution.
fn culprits(effects: &[BlockEffect], kind: FindingKind) -> Vec<Finding> {
    let total_loss: f64 = effects.iter().map(BlockEffect::loss).sum();
    let mut by_loss: Vec<usize> = (0..effects.len()).collect();
    by_loss.sort_by(|&a, &b| effects[b].loss().total_cmp(&effects[a].loss()));
    let mut chosen = Vec::new();
    let mut explained = 0.0;
    for index in by_loss.into_iter().take(MAX_CULPRITS) {
        if explained >= EXPLAINED_SHARE * total_loss {
            break;
        }
        explained += effects[index].loss();
        chosen.push(index);
    }
    chosen.sort_unstable();
    let finding = |index: usize| effects[index].finding(kind, effects[index].loss() / total_loss);
    chosen.into_iter().map(finding).collect()
}
