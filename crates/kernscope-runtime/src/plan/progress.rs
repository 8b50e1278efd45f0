//! One run of a function, as it goes from segment to segment.

use std::collections::HashMap;
use std::sync::Arc;

use kernscope_graph::{Caller, NodeSource, Tensor, Value, check_visits};
use kernscope_profiler::clock::Instant;
use kernscope_profiler::{Fate, Kernel, Lap, SourceNode, TensorInfo, Time, layer_of};
use kernscope_tensor::{HostTensor, Result, TensorType, error};

use super::loops::LoopPlan;
use super::replay::Plan;
use super::watch::Watcher;
use crate::engine::{Engine, set_sources};

/// A part of a function that reads nothing which it computes itself, or a loop.
pub(super) struct Segment {
    pub(super) work: Work,
    /// The values for which the plan holds, in the order in which they were read.
    pub(super) guards: Vec<Guard>,
}

/// What a segment does.
pub(super) enum Work {
    Once(Arc<Plan>),
    Loop(Box<LoopPlan>),
}

impl Work {
    fn takes(&self, inputs: &[Tensor]) -> bool {
        let types = inputs.iter().map(Tensor::ty);
        match self {
            Self::Once(plan) => types.eq(&plan.inputs),
            Self::Loop(plan) => types.eq(plan.input_types()),
        }
    }
}

/// The value that one of a segment's inputs had when it decided a shape or a branch.
pub(super) struct Guard {
    pub(super) input: usize,
    pub(super) value: HostTensor,
    /// How a profile shows the wait for it.
    wait: Arc<Kernel>,
}

/// A run that is under way.
#[derive(Clone)]
pub(super) struct Progress {
    engine: Arc<Engine>,
    caller: Caller,
    watcher: Option<Watcher>,
    /// The inputs of the next segment, and the values of those that have been read.
    tensors: Vec<Tensor>,
    values: HashMap<usize, HostTensor>,
    /// The segments that have run, and the types of the results of those that are loops.
    segments: Vec<Arc<Segment>>,
    loop_results: HashMap<usize, Vec<TensorType>>,
    /// Each run of a plan, after the position of its first kernel in a profile of the run.
    plans: Vec<(usize, Arc<Plan>)>,
    steps: usize,
    replayed_visits: usize,
}

impl Progress {
    pub(super) fn new(
        engine: &Arc<Engine>,
        inputs: Vec<Tensor>,
        caller: Caller,
        watcher: Option<Watcher>,
    ) -> Result<Self> {
        // An input from another device is refused before anything is planned.
        for input in &inputs {
            engine.stored(input)?;
        }
        Ok(Self {
            engine: engine.clone(),
            caller,
            watcher,
            tensors: inputs,
            values: HashMap::new(),
            segments: Vec::new(),
            loop_results: HashMap::new(),
            plans: Vec::new(),
            steps: 0,
            replayed_visits: 0,
        })
    }

    pub(super) fn segments(&self) -> &[Arc<Segment>] {
        &self.segments
    }

    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// The types of the results of the loop that was the segment with this index.
    pub(super) fn loop_results(&self, segment: usize) -> Option<&[TensorType]> {
        self.loop_results.get(&segment).map(Vec::as_slice)
    }

    /// Whether a segment holds for the tensors at hand. It reads none past the first guard that fails.
    pub(super) fn passes(&mut self, segment: &Segment) -> Result<bool> {
        // Only a loop can give other types than it did when the trace was made: its stacks have an entry for each trip.
        let follows_loop = self
            .segments
            .last()
            .is_some_and(|last| matches!(last.work, Work::Loop(_)));
        if follows_loop && !segment.work.takes(&self.tensors) {
            return Ok(false);
        }
        for Guard { input, value, wait } in &segment.guards {
            if self.read(*input, wait)? != *value {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads an input of the next segment, on behalf of a node.
    pub(super) fn read_as_guard(
        &mut self,
        input: usize,
        reader: Option<&NodeSource>,
    ) -> Result<Guard> {
        let wait = wait_kernel(self.tensor(input)?.ty(), reader);
        Ok(Guard {
            input,
            value: self.read(input, &wait)?,
            wait,
        })
    }

    pub(super) fn advance(&mut self, segment: Arc<Segment>) -> Result<()> {
        let mut inputs = std::mem::take(&mut self.tensors);
        self.tensors = match &segment.work {
            Work::Once(plan) => self.run_plan(plan, &inputs)?,
            Work::Loop(plan) => {
                let mut results = plan.run(&inputs, self)?;
                let types = results.iter().map(|result| result.ty().clone()).collect();
                self.loop_results.insert(self.segments.len(), types);
                inputs.append(&mut results);
                inputs
            }
        };
        self.values.clear();
        self.segments.push(segment);
        Ok(())
    }

    /// Queues a plan as the next part of the run.
    pub(super) fn run_plan(&mut self, plan: &Arc<Plan>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let outputs = plan.run(inputs, self.caller, self.watcher.as_ref())?;
        self.plans.push((self.steps, plan.clone()));
        self.steps += plan.steps.len();
        Ok(outputs)
    }

    /// Counts the nodes of a loop's trip against the limit of a run.
    pub(super) fn count_visits(&mut self, visits: usize) -> Result<()> {
        self.replayed_visits += visits;
        check_visits(self.replayed_visits)
    }

    /// Groups the outputs of the last segment.
    pub(super) fn finish(self, groups: &[Value<()>]) -> Result<QueuedRun> {
        let mut tensors = self.tensors.into_iter();
        let mut next = |(): &()| {
            tensors
                .next()
                .ok_or_else(|| error!(Invalid, "the plan has too few outputs"))
        };
        let outputs = groups
            .iter()
            .map(|group| group.try_map(&mut next))
            .collect::<Result<_>>()?;
        Ok(QueuedRun {
            outputs,
            plans: self.plans,
        })
    }

    fn tensor(&self, input: usize) -> Result<&Tensor> {
        self.tensors
            .get(input)
            .ok_or_else(|| error!(Invalid, "the plan has no input {input}"))
    }

    fn read(&mut self, input: usize, wait: &Arc<Kernel>) -> Result<HostTensor> {
        if let Some(value) = self.values.get(&input) {
            return Ok(value.clone());
        }
        let tensor = self.tensor(input)?.clone();
        let value = self.wait_for(&tensor, wait)?;
        self.values.insert(input, value.clone());
        Ok(value)
    }

    /// Reads a tensor, as a step of the run.
    pub(super) fn wait_for(&mut self, tensor: &Tensor, wait: &Arc<Kernel>) -> Result<HostTensor> {
        let mut read = self.engine.profiler.kernel(wait, self.caller, |laps| {
            let start = Instant::now();
            let read = self.engine.download_for(self.caller, &[tensor]);
            if let Some(laps) = laps {
                laps.push(Lap::new(
                    "read a shape or a condition",
                    Time::Host(start.elapsed()),
                ));
            }
            read
        })?;
        self.steps += 1;
        Ok(read.swap_remove(0))
    }
}

/// How a profile shows the wait for a value that a node reads.
pub(super) fn wait_kernel(ty: &TensorType, reader: Option<&NodeSource>) -> Arc<Kernel> {
    let mut wait = Kernel::new(Kernel::WAIT);
    wait.inputs.push(TensorInfo::new("x", ty.dtype, &ty.shape));
    set_sources(&mut wait, reader.as_slice());
    wait.bytes = ty.bytes() as u64;
    Arc::new(wait)
}

/// A run that has been queued.
pub struct QueuedRun {
    /// What the function returned.
    pub outputs: Vec<Value>,
    /// Each run of a plan, after the position of its first kernel in a profile of the run.
    plans: Vec<(usize, Arc<Plan>)>,
}

impl QueuedRun {
    /// What became of each node of the source model. One in a loop is listed once, with all its steps.
    pub fn source_nodes(&self) -> Vec<SourceNode> {
        let mut nodes = Vec::new();
        let mut positions = HashMap::new();
        for (first_step, plan) in &self.plans {
            for (source, fate) in &plan.fates {
                let key = (&source.name, &source.operator);
                let position = *positions.entry(key).or_insert_with(|| {
                    nodes.push(describe(source));
                    nodes.len() - 1
                });
                merge(&mut nodes[position].fate, fate, *first_step);
            }
        }
        nodes
    }
}

/// A node that has yet to be given its fate.
fn describe(source: &NodeSource) -> SourceNode {
    let details = &source.details;
    let mut node = SourceNode::new(&source.name, &source.operator, Fate::Dead);
    node.layer = layer_of(&source.name, &details.module).join("/");
    node.module.clone_from(&details.module);
    node.location.clone_from(&details.location);
    node.code.clone_from(&details.code);
    node.inputs.clone_from(&details.inputs);
    node.outputs.clone_from(&details.outputs);
    node
}

/// A node ran if any of its uses did, and is dead only if all are.
fn merge(so_far: &mut Fate, next: &Fate, first_step: usize) {
    let shifted = |steps: &[usize]| {
        steps
            .iter()
            .map(|step| first_step + step)
            .collect::<Vec<_>>()
    };
    match (so_far, next) {
        (Fate::Ran(all), Fate::Ran(steps)) => all.extend(shifted(steps)),
        (so_far, Fate::Ran(steps)) => *so_far = Fate::Ran(shifted(steps)),
        (Fate::Ran(_), _) | (_, Fate::Dead) => {}
        (so_far, next) => *so_far = next.clone(),
    }
}
