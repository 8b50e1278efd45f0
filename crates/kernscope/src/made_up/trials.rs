//! Tries sizes against a model, within a budget, and scores them by how far the model gets.

use std::cmp::Reverse;
use std::collections::HashMap;

use kernscope_graph::CustomOp;
use kernscope_onnx::Dim;
use kernscope_tensor::{Result, Shape};

use super::config::ModelConfig;
use super::conventions::{dim_name, dims};
use super::dry_run::{DryInput, DryRun, DryRunEnd, RefusingNode, dry_run};
use super::filling::FillingContext;
use super::variables::SizeVariables;

/// The work that finding sizes which run may take, in nodes lowered.
const WORK_BUDGET: usize = 200_000;
/// Before its first node, a lowering checks this many nodes of the model for the work of lowering one.
const CHECKS_PER_NODE: usize = 32;
/// The least work that a trial counts as.
const LEAST_WORK: usize = 20;
/// A trial knows the values of inputs of at most so many elements. Integers are often indices, masks or
/// conditions, while only a few floats can decide a shape.
const MAX_KNOWN_INTEGERS: usize = 1 << 16;
const MAX_KNOWN_FLOATS: usize = 8;

/// How well some sizes suit a model, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// It failed after this many nodes.
    Fails(usize),
    /// It runs, but this many axes of its outputs are not as it declares.
    Runs(Reverse<usize>),
}

impl Fit {
    pub(super) const PERFECT: Self = Self::Runs(Reverse(0));

    pub(super) fn runs(self) -> bool {
        matches!(self, Self::Runs(_))
    }
}

#[derive(Clone)]
pub(super) struct TrialResult {
    pub(super) fit: Fit,
    /// What stands in the way of a better fit, if other sizes may remove it.
    pub(super) obstacle: Option<RefusingNode>,
}

pub(super) struct Trials<'a> {
    model: &'a kernscope_onnx::Model,
    custom_ops: &'a [CustomOp],
    variables: &'a SizeVariables<'a>,
    config: &'a ModelConfig,
    /// The work of a trial that fails at once.
    fixed_work: usize,
    work_left: usize,
    /// The part of that which no new trial may start on.
    held_back: usize,
    tried: HashMap<Vec<usize>, TrialResult>,
}

impl<'a> Trials<'a> {
    pub(super) fn new(
        model: &'a kernscope_onnx::Model,
        custom_ops: &'a [CustomOp],
        variables: &'a SizeVariables<'a>,
        config: &'a ModelConfig,
        node_count: usize,
    ) -> Self {
        let ports = model.inputs().len() + model.overridable_inputs().len();
        Self {
            model,
            custom_ops,
            variables,
            config,
            fixed_work: LEAST_WORK + node_count / CHECKS_PER_NODE + ports,
            work_left: WORK_BUDGET,
            held_back: 0,
            tried: HashMap::new(),
        }
    }

    pub(super) fn are_spent(&self) -> bool {
        self.work_left <= self.held_back
    }

    pub(super) fn hold_back_half(&mut self) {
        self.held_back = self.work_left / 2;
    }

    /// Sets what is left to a part of the whole budget.
    pub(super) fn allow_a_quarter(&mut self) {
        self.work_left = WORK_BUDGET / 4;
        self.held_back = 0;
    }

    pub(super) fn try_sizes(&mut self, sizes: &[usize]) -> TrialResult {
        if let Some(result) = self.tried.get(sizes) {
            // This bounds a search that has run out of new sizes.
            self.work_left = self.work_left.saturating_sub(1);
            return result.clone();
        }
        self.work_left = self.work_left.saturating_sub(self.fixed_work);
        let result = self.lower(sizes).unwrap_or(TrialResult {
            fit: Fit::Fails(0),
            obstacle: None,
        });
        // A trial that ran out of work says nothing of its sizes.
        if self.work_left > 0 {
            self.tried.insert(sizes.to_vec(), result.clone());
        }
        result
    }

    fn lower(&mut self, sizes: &[usize]) -> Result<TrialResult> {
        let shapes = self.variables.shapes(sizes)?;
        let inputs = self.inputs(&shapes)?;
        let DryRun { nodes, work, end } =
            dry_run(self.model, self.custom_ops, inputs, self.work_left);
        self.work_left = self.work_left.saturating_sub(work);
        let (fit, obstacle) = match end {
            DryRunEnd::Outputs(outputs) => return Ok(self.judge_outputs(&shapes, &outputs)),
            DryRunEnd::NeedsData => (Fit::PERFECT, None),
            DryRunEnd::Refused(node) => (Fit::Fails(nodes), Some(node)),
            DryRunEnd::Stopped => (Fit::Fails(nodes), None),
        };
        Ok(TrialResult { fit, obstacle })
    }

    /// The inputs in the order of the model's ports.
    fn inputs(&self, shapes: &[Shape]) -> Result<Vec<Option<DryInput>>> {
        let demands = self.variables.demands;
        let context = FillingContext {
            demands,
            shapes,
            token_axes: self.variables.token_axes,
            config: self.config,
        };
        let mut inputs = Vec::new();
        for (index, (demand, shape)) in demands.iter().zip(shapes).enumerate() {
            let limit = if demand.dtype.is_float() {
                MAX_KNOWN_FLOATS
            } else {
                MAX_KNOWN_INTEGERS
            };
            let input = if shape.elements() > limit {
                DryInput::Type(demand.ty(shape))
            } else if let Some(given) = demand.given {
                DryInput::Value(given.clone())
            } else {
                DryInput::Value(context.filling(index).fill(demand, shape)?)
            };
            inputs.resize_with(demand.position, || None);
            inputs.push(Some(input));
        }
        let required = self.model.inputs().len();
        inputs.resize_with(inputs.len().max(required), || None);
        Ok(inputs)
    }

    /// Compares the outputs with the sizes that the model fixes for them, and with the batch of its images. A
    /// `Reshape` to `[-1, 400]` takes many sizes of image, but only one keeps the batch.
    fn judge_outputs(&self, inputs: &[Shape], outputs: &[Option<Shape>]) -> TrialResult {
        let mut batches = HashMap::new();
        for (demand, shape) in self.variables.demands.iter().zip(inputs) {
            if let Some(name) = dims(demand.port).first().and_then(dim_name)
                && let [batch, _, _, _] = **shape
            {
                batches.insert(name, batch);
            }
        }
        let mut obstacle = RefusingNode::default();
        for (port, shape) in self.model.outputs().iter().zip(outputs) {
            let Some(shape) = shape else { continue };
            for (dim, &size) in dims(port).iter().zip(shape.iter()) {
                let declared = match dim {
                    Dim::Fixed(declared) => Some(*declared),
                    Dim::Named(name) => name.parse().ok().or(batches.get(name.as_str()).copied()),
                    _ => None,
                };
                if let Some(declared) = declared.filter(|&declared| declared != size) {
                    obstacle.reads.push(port.name.clone());
                    obstacle.sizes.extend([size, declared]);
                }
            }
        }
        let mismatches = obstacle.reads.len();
        TrialResult {
            fit: Fit::Runs(Reverse(mismatches)),
            obstacle: Some(obstacle).filter(|_| mismatches > 0),
        }
    }
}
