//! One run of a function, as it goes from segment to segment.

use std::collections::HashMap;
use std::sync::Arc;

use kernscope_graph::{Caller, NodeSource, Tensor, Value};
use kernscope_profiler::clock::Instant;
use kernscope_profiler::{Fate, Kernel, Lap, SourceNode, TensorInfo, Time, layer_of};
use kernscope_tensor::{HostTensor, Result, error};

use super::replay::Plan;
use super::watch::Watcher;
use crate::engine::{Engine, set_sources};

/// The plan for a part of a function that reads nothing which it computes itself.
pub(super) struct Segment {
    pub(super) plan: Plan,
    /// The values for which the plan holds, in the order in which they were read.
    pub(super) guards: Vec<Guard>,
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
    /// The segments that have run, and the position of each one's first kernel in a profile of the run.
    segments: Vec<Arc<Segment>>,
    first_steps: Vec<usize>,
    steps: usize,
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
            first_steps: Vec::new(),
            steps: 0,
        })
    }

    pub(super) fn segments(&self) -> &[Arc<Segment>] {
        &self.segments
    }

    /// Whether the next segment's inputs have these values. It reads none past the first that does not.
    pub(super) fn passes(&mut self, guards: &[Guard]) -> Result<bool> {
        for Guard { input, value, wait } in guards {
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
        let ty = self.tensor(input)?.ty();
        let mut wait = Kernel::new(Kernel::WAIT);
        wait.inputs.push(TensorInfo::new("x", ty.dtype, &ty.shape));
        set_sources(&mut wait, reader.as_slice());
        wait.bytes = ty.bytes() as u64;
        let wait = Arc::new(wait);
        Ok(Guard {
            input,
            value: self.read(input, &wait)?,
            wait,
        })
    }

    pub(super) fn advance(&mut self, segment: Arc<Segment>) -> Result<()> {
        self.tensors = segment
            .plan
            .run(&self.tensors, self.caller, self.watcher.as_ref())?;
        self.values.clear();
        self.first_steps.push(self.steps);
        self.steps += segment.plan.steps.len();
        self.segments.push(segment);
        Ok(())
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
            segments: self.first_steps.into_iter().zip(self.segments).collect(),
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
        let tensor = self.tensor(input)?;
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
        let value = read.swap_remove(0);
        self.values.insert(input, value.clone());
        Ok(value)
    }
}

/// A run that has been queued.
pub struct QueuedRun {
    /// What the function returned.
    pub outputs: Vec<Value>,
    /// Each segment, after the position of its first kernel in a profile of the run.
    segments: Vec<(usize, Arc<Segment>)>,
}

impl QueuedRun {
    /// What became of each node of the source model. One in a loop is listed once, with all its steps.
    pub fn source_nodes(&self) -> Vec<SourceNode> {
        let mut nodes = Vec::new();
        let mut positions = HashMap::new();
        for (first_step, segment) in &self.segments {
            for (source, fate) in &segment.plan.fates {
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
