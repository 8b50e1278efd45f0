//! A graph as a flat list of prepared steps, and how that list is replayed.

use std::sync::Arc;

use kernscope_graph::{Caller, NodeSource, Tensor};
use kernscope_profiler::Fate;
use kernscope_registry::{Buffer, Input};
use kernscope_tensor::{HostTensor, Result, TensorType, ensure, error};

use super::slots::Release;
use super::watch::{Watched, Watcher};
use crate::engine::{CountedTensor, DeferredError, Engine, Step, Stored};

/// The kernels that compute a graph for inputs of fixed types, and the buffers that they need.
///
/// A plan owns its weights but no working memory. Each run takes its slots from the backend's pool and
/// gives them back, so any number of threads can run one plan, and idle plans cost nothing.
pub(super) struct Plan {
    pub(super) engine: Arc<Engine>,
    pub(super) inputs: Vec<TensorType>,
    pub(super) weights: Vec<Arc<Buffer>>,
    /// The buffers of the device tensors that the function used.
    pub(super) captured: Vec<Buffer>,
    pub(super) captured_error: DeferredError,
    /// How many tensors of random bits each run draws.
    pub(super) random_draws: usize,
    pub(super) slot_sizes: Vec<usize>,
    pub(super) steps: Vec<PlannedStep>,
    pub(super) outputs: Vec<Located>,
    pub(super) fates: Vec<(NodeSource, Fate)>,
}

/// Which buffer holds a tensor's data during a run.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Input(usize),
    Weight(usize),
    Captured(usize),
    Random(usize),
    Slot(usize),
}

/// A view of the data in some place.
#[derive(Clone)]
pub(super) struct Located {
    pub(super) place: Place,
    pub(super) view: Input,
}

pub(super) struct PlannedStep {
    pub(super) step: Step,
    pub(super) inputs: Vec<Place>,
    /// The slots that it writes.
    pub(super) outputs: Vec<usize>,
    /// The input of the plan whose buffer it writes in place of a slot's, if that input is donated.
    pub(super) overwrites: Option<usize>,
    /// The slots whose tensors nothing reads after this step.
    pub(super) releases: Vec<Release>,
    /// The line that applied the op, if the graph was recorded from code and not from a model.
    pub(super) caller: Option<Caller>,
}

/// The buffers of one run.
struct Buffers<'a> {
    plan: &'a Plan,
    inputs: Vec<&'a Stored>,
    random: Vec<Buffer>,
    slots: Vec<Option<Buffer>>,
    /// Each slot's tensor, as the device's count of live tensors has it.
    counted: Vec<Option<CountedTensor>>,
}

impl Plan {
    /// Queues a run and returns its outputs, without waiting for it.
    pub(super) fn run(
        &self,
        inputs: &[Tensor],
        caller: Caller,
        watcher: Option<&Watcher>,
    ) -> Result<Vec<Tensor>> {
        let engine = &self.engine;
        ensure!(
            inputs.iter().map(Tensor::ty).eq(&self.inputs),
            "the plan was made for other inputs"
        );
        let draw = |_| engine.upload_buffer(&HostTensor::new(&[fastrand::u64(..)], [])?);
        let random = (0..self.random_draws).map(draw).collect::<Result<_>>()?;
        let dense_inputs = inputs
            .iter()
            .map(|input| engine.dense(input, caller))
            .collect::<Result<Vec<_>>>()?;
        let mut buffers = Buffers {
            plan: self,
            inputs: dense_inputs
                .iter()
                .map(|input| engine.stored(input))
                .collect::<Result<_>>()?,
            random,
            slots: vec![None; self.slot_sizes.len()],
            counted: self.slot_sizes.iter().map(|_| None).collect(),
        };
        let input_errors = buffers.inputs.iter().map(|input| &input.error);
        let mut error = engine
            .deferred
            .join(input_errors.chain([&self.captured_error]));

        for planned in &self.steps {
            let caller = planned.caller.unwrap_or(caller);
            self.run_step(planned, &mut buffers, &mut error, caller, watcher)?;
        }

        let output = |located: &Located| {
            let buffer = buffers.at(located.place)?;
            let counted = engine.tensor_count.add_one();
            Ok(engine.tensor(located.view.clone(), buffer, error.clone(), counted))
        };
        self.outputs.iter().map(output).collect()
    }

    fn run_step(
        &self,
        planned: &PlannedStep,
        buffers: &mut Buffers<'_>,
        error: &mut DeferredError,
        caller: Caller,
        watcher: Option<&Watcher>,
    ) -> Result<()> {
        let engine = &self.engine;
        let step = &planned.step;
        let inputs = planned
            .inputs
            .iter()
            .map(|&place| buffers.at(place))
            .collect::<Result<Vec<_>>>()?;
        if let Some(input) = planned.overwrites
            && buffers.inputs[input].is_donated
        {
            buffers.slots[planned.outputs[0]] = Some(buffers.inputs[input].buffer.clone());
        }
        let allocate = |output: usize| {
            let slot = planned.outputs[output];
            match &buffers.slots[slot] {
                Some(buffer) => Ok(buffer.clone()),
                None => engine.backend.allocate(self.slot_sizes[slot]),
            }
        };
        let produced = engine.dispatch(step, &inputs, allocate, error, caller)?;
        if let Some(watcher) = watcher {
            watcher(&Watched {
                engine,
                call: &step.call,
                kernel: &step.description,
                inputs: &inputs,
                outputs: &produced.buffers,
            })?;
        }

        let outputs = produced.buffers.into_iter().zip(produced.counted);
        for (&slot, (buffer, counted)) in planned.outputs.iter().zip(outputs) {
            buffers.slots[slot] = Some(buffer);
            buffers.counted[slot] = Some(counted);
        }
        for release in &planned.releases {
            buffers.counted[release.slot] = None;
            if release.is_last {
                buffers.slots[release.slot] = None;
            }
        }
        Ok(())
    }
}

impl Buffers<'_> {
    fn at(&self, place: Place) -> Result<Buffer> {
        let buffer = match place {
            Place::Input(index) => &self.inputs[index].buffer,
            Place::Weight(index) => &self.plan.weights[index],
            Place::Captured(index) => &self.plan.captured[index],
            Place::Random(index) => &self.random[index],
            Place::Slot(index) => self.slots[index]
                .as_ref()
                .ok_or_else(|| error!(Invalid, "the plan reads an empty slot"))?,
        };
        Ok(buffer.clone())
    }
}
