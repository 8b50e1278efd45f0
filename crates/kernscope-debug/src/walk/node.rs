//! One node of a walk, which an observer can run on any inputs, any number of times.

use std::sync::Arc;

use kernscope_graph::{NodeDetails, Op, Recorder, Tensor, Value, Visit, Visitor};
use kernscope_registry::Call;
use kernscope_runtime::{Engine, PlanCache, PlanOptions, Selection, Watched, Watcher};
use kernscope_tensor::{Result, error};
use parking_lot::Mutex;

use super::held::Held;
use crate::case::named_tensors;
use crate::seeded::{SEED, Seeded};

/// The node that a walk has come to, with the values of its inputs.
pub(crate) struct WalkNode<'a> {
    pub(crate) visit: &'a Visit<'a>,
    pub(super) engine: &'a Arc<Engine>,
    pub(super) options: &'a PlanOptions,
    /// Every tensor among its inputs.
    pub(crate) inputs: Vec<Held>,
    /// The id of each group that it is inside, outermost first.
    pub(crate) enclosing: Vec<Option<usize>>,
    /// Whether it only passes on the results of a group, under the names that they have outside.
    pub(crate) is_handover: bool,
}

/// How one run of a node differs from what the model's options ask for.
#[derive(Clone, Default)]
pub(crate) struct Overrides {
    /// Whether the node is kept in `f32`.
    pub(crate) in_f32: Option<bool>,
    /// Whether it draws other random numbers than every other run does.
    pub(crate) is_reseeded: bool,
    /// Sees each of its steps.
    pub(crate) watcher: Option<Watcher>,
}

/// The result of running a node.
pub(crate) struct NodeRun {
    /// Every tensor among its outputs.
    pub(crate) outputs: Vec<Held>,
    /// Which outputs are single tensors, and which are sequences.
    pub(crate) structure: Vec<Value<()>>,
    /// Its kernels. It has none if it was folded, or only changed a shape.
    pub(crate) calls: Vec<Arc<Call>>,
    pub(crate) is_random: bool,
}

impl WalkNode<'_> {
    pub(crate) fn name(&self) -> &str {
        self.visit.name
    }

    pub(crate) fn operator(&self) -> &str {
        self.visit.operator
    }

    pub(crate) fn details(&self) -> &Arc<NodeDetails> {
        self.visit.details
    }

    /// The ids of the groups that it is inside and then its own, if it is a node of the model's file.
    pub(crate) fn path(&self) -> Option<Vec<usize>> {
        let ids = self.enclosing.iter().copied();
        ids.chain([self.visit.id]).collect()
    }

    /// Whether the model's options keep it in `f32`.
    pub(crate) fn is_kept_in_f32(&self) -> bool {
        self.options
            .keep_f32
            .contains(self.name(), self.operator(), self.visit.details)
    }

    /// A name for each of [`WalkNode::inputs`].
    pub(crate) fn input_names(&self) -> impl Iterator<Item = &str> {
        named_tensors(self.visit.input_names, self.visit.inputs).map(|(name, _)| name)
    }

    /// For each of [`NodeRun::outputs`], its name if it is a single tensor.
    pub(crate) fn output_names(&self, run: &NodeRun) -> Vec<Option<&str>> {
        let mut names = Vec::new();
        for (index, output) in run.structure.iter().enumerate() {
            if matches!(output, Value::Tensor(())) {
                names.push(self.visit.output_names.get(index).map(String::as_str));
            } else {
                names.extend(output.tensors().iter().map(|()| None));
            }
        }
        names
    }

    /// Runs it on its own inputs, with the model's options.
    pub(crate) fn run(&self) -> Result<NodeRun> {
        self.run_on(&self.inputs, Overrides::default())
    }

    /// Plans it alone, and runs it on these inputs.
    pub(crate) fn run_on(&self, inputs: &[Held], overrides: Overrides) -> Result<NodeRun> {
        let mut options = self.options.clone();
        match overrides.in_f32 {
            Some(true) => options.keep_f32 = Selection::all(),
            Some(false) => options.keep_f32 = Selection::default(),
            None => {}
        }
        let calls = Arc::new(Mutex::new(Vec::new()));
        let watcher = {
            let calls = calls.clone();
            move |step: &Watched<'_>| {
                calls.lock().push(step.call.clone());
                match &overrides.watcher {
                    Some(watcher) => watcher(step),
                    None => Ok(()),
                }
            }
        };

        // Constants neither enter nor leave the plan. They are absent among its inputs and its outputs.
        let plan_inputs: Vec<_> = inputs
            .iter()
            .map(|input| match input {
                Held::Constant(_) => Value::Absent,
                Held::Computed(tensor) => tensor.into(),
            })
            .collect();
        let mut folded = Vec::new();
        let mut structure = Vec::new();
        let mut is_random = false;
        let record = |recorder: &Arc<Recorder>, stand_ins: &[Value]| {
            let mut recorded = Vec::new();
            for (input, stand_in) in inputs.iter().zip(stand_ins) {
                recorded.push(match input {
                    Held::Constant(value) => recorder.weight("", value.clone())?,
                    Held::Computed(_) => stand_in.clone().into_tensor()?,
                });
            }
            let seeded = Seeded::new(recorder, SEED + u64::from(overrides.is_reseeded));
            let outputs = self.lower(&seeded, recorded)?;
            is_random = seeded.has_drawn();
            structure = outputs.iter().map(|output| output.map(|_| ())).collect();

            let mut plan_outputs = Vec::new();
            for output in outputs.iter().flat_map(Value::tensors) {
                let constant = recorder.constant_value(output);
                plan_outputs.push(match constant {
                    Some(_) => Value::Absent,
                    None => output.into(),
                });
                folded.push(constant);
            }
            Ok(plan_outputs)
        };
        let plans = PlanCache::new(self.engine.clone(), options);
        let run = plans.watch(Arc::new(watcher), &plan_inputs, record)?;

        let mut outputs = Vec::new();
        for (constant, computed) in folded.into_iter().zip(run.outputs) {
            outputs.push(match constant {
                Some(value) => Held::Constant(value),
                None => Held::Computed(computed.into_tensor()?),
            });
        }
        let calls = std::mem::take(&mut *calls.lock());
        Ok(NodeRun {
            outputs,
            structure,
            calls,
            is_random,
        })
    }

    /// Hands the node to another visitor, with that visitor's tensors as its inputs.
    pub(crate) fn lower(&self, visitor: &dyn Visitor, inputs: Vec<Tensor>) -> Result<Vec<Value>> {
        let inputs = regroup(self.visit.inputs, inputs)?;
        let mut visit = *self.visit;
        visit.inputs = &inputs;
        visitor.node(&visit)
    }
}

impl NodeRun {
    /// The ops of its kernels.
    pub(crate) fn ops(&self) -> impl Iterator<Item = &Op> {
        self.calls.iter().map(|call| call.op())
    }

    /// Whether it was folded, or did nothing but lay out its inputs anew.
    pub(crate) fn computes_nothing(&self) -> bool {
        self.ops().all(|op| *op == Op::COPY)
    }
}

/// Puts tensors into values of the same kinds and lengths as those of `structure`.
pub(super) fn regroup<T>(structure: &[Value<T>], tensors: Vec<Tensor>) -> Result<Vec<Value>> {
    let mut tensors = tensors.into_iter();
    let mut next = |_: &T| {
        tensors
            .next()
            .ok_or_else(|| error!(Invalid, "a node has too few tensors"))
    };
    structure
        .iter()
        .map(|value| value.try_map(&mut next))
        .collect()
}
