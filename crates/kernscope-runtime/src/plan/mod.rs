//! A graph as a flat list of prepared steps, and how that list is replayed.

mod build;
mod cache;
mod residents;
mod run;
mod slots;
mod tracer;
mod watch;

use std::sync::Arc;

pub use cache::{PlanCache, PlanOptions, Precision};
use kernscope_graph::{Caller, Tensor};
use kernscope_profiler::SourceNode;
use kernscope_registry::{Buffer, Input};
use kernscope_tensor::{HostTensor, Result, TensorType, ensure, error};
pub(crate) use residents::{Identity, Residents, identity};
pub use run::Run;
pub use watch::{Watched, Watcher};

use crate::Engine;
use crate::step::Step;
use crate::stored::Counted;
use crate::verdicts::Verdict;

/// The kernels that compute a graph for inputs of fixed types, and the buffers that they need.
///
/// A plan owns its weights but no working memory. Each run takes its slots from the backend's pool and
/// gives them back, so any number of threads can run one plan, and idle plans cost nothing.
struct Plan {
    engine: Arc<Engine>,
    inputs: Vec<TensorType>,
    /// Buffers that every run reads. The residents keep the weights among them shared with other plans.
    fixed: Vec<Buffer>,
    _residents: Vec<Arc<residents::Resident>>,
    /// How many tensors of random bits each run draws.
    draws: usize,
    /// The verdict on the captured tensors.
    verdict: Verdict,
    slot_sizes: Vec<usize>,
    steps: Vec<Scheduled>,
    outputs: Vec<(Place, Input)>,
    source_nodes: Vec<SourceNode>,
}

/// Where a tensor's data is during a run.
#[derive(Clone, Copy, Debug)]
enum Place {
    Input(usize),
    Fixed(usize),
    Drawn(usize),
    Slot(usize),
}

struct Scheduled {
    step: Step,
    inputs: Vec<Place>,
    /// The slots that it writes.
    outputs: Vec<usize>,
    /// The input of the plan whose buffer it writes in place of a slot's, if that input is donated.
    overwrites: Option<usize>,
    /// The slots whose tensors nothing reads after this step, each with whether it is done with for good.
    vacates: Vec<(usize, bool)>,
    /// The line that applied the op, if the graph was recorded from code and not from a model.
    caller: Option<Caller>,
}

impl Plan {
    /// Queues a run and returns its outputs, without waiting for it.
    fn run(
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
        let drawn = (0..self.draws).map(draw).collect::<Result<Vec<_>>>()?;
        let dense = inputs
            .iter()
            .map(|input| engine.dense(input, caller))
            .collect::<Result<Vec<_>>>()?;
        let inputs = dense
            .iter()
            .map(|input| engine.stored(input))
            .collect::<Result<Vec<_>>>()?;
        let mut verdict = engine.verdicts.join(
            inputs
                .iter()
                .map(|input| &input.verdict)
                .chain([&self.verdict]),
            None,
        );

        let mut slots: Vec<Option<Buffer>> = vec![None; self.slot_sizes.len()];
        let mut occupants: Vec<Option<Counted>> = slots.iter().map(|_| None).collect();
        let find = |place: Place, slots: &[Option<Buffer>]| match place {
            Place::Input(index) => Ok(inputs[index].buffer.clone()),
            Place::Fixed(index) => Ok(self.fixed[index].clone()),
            Place::Drawn(index) => Ok(drawn[index].clone()),
            Place::Slot(index) => slots[index]
                .clone()
                .ok_or_else(|| error!(Invalid, "the plan reads an empty slot")),
        };

        for scheduled in &self.steps {
            let buffers = scheduled
                .inputs
                .iter()
                .map(|&place| find(place, &slots))
                .collect::<Result<Vec<_>>>()?;
            if let Some(input) = scheduled
                .overwrites
                .filter(|&input| inputs[input].is_donated)
            {
                slots[scheduled.outputs[0]] = Some(inputs[input].buffer.clone());
            }
            let allocate = |output: usize| {
                let slot = scheduled.outputs[output];
                slots[slot]
                    .clone()
                    .map_or_else(|| engine.backend.allocate(self.slot_sizes[slot]), Ok)
            };
            let caller = scheduled.caller.unwrap_or(caller);
            let produced =
                engine.dispatch(&scheduled.step, &buffers, allocate, &mut verdict, caller)?;
            if let Some(watcher) = watcher {
                let Step {
                    call,
                    description: kernel,
                    ..
                } = &scheduled.step;
                watcher(&Watched {
                    engine,
                    call,
                    kernel,
                    inputs: &buffers,
                    outputs: &produced.buffers,
                })?;
            }
            for ((&slot, buffer), counted) in scheduled
                .outputs
                .iter()
                .zip(produced.buffers)
                .zip(produced.counts)
            {
                (slots[slot], occupants[slot]) = (Some(buffer), Some(counted));
            }
            for &(slot, for_good) in &scheduled.vacates {
                occupants[slot] = None;
                slots[slot].take_if(|_| for_good);
            }
        }

        let output = |(place, view): &(Place, Input)| {
            Ok(engine.tensor(
                view.clone(),
                find(*place, &slots)?,
                verdict.clone(),
                engine.census.count(),
            ))
        };
        self.outputs.iter().map(output).collect()
    }
}
