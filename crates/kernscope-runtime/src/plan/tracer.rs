//! Records a function from the point at which a run has left all known routes.
//!
//! A function can only be recorded from its start. The segments that the run is already past are recorded
//! again and thrown away, with their reads answered from memory, so no kernel runs twice.

use std::sync::Arc;

use kernscope_graph::{Graph, Op, Recorder, Source, Target, Value};
use kernscope_tensor::{Error, HostTensor, Result, TensorType, error};
use parking_lot::Mutex;

use super::cache::Planning;
use super::run::{Assumption, Progress, Segment};
use crate::engine::Kernels;

pub(super) struct Tracer {
    planning: Arc<Planning>,
    kernels: Arc<Kernels>,
    state: Mutex<State>,
}

struct State {
    progress: Progress,
    /// The number of segments that the recorder has ended.
    ended: usize,
    /// Those of the segment that is being recorded.
    assumptions: Vec<Assumption>,
}

impl Tracer {
    pub(super) fn new(
        planning: Arc<Planning>,
        kernels: Arc<Kernels>,
        progress: Progress,
    ) -> Arc<Self> {
        let state = Mutex::new(State {
            progress,
            ended: 0,
            assumptions: Vec::new(),
        });
        Arc::new(Self {
            planning,
            kernels,
            state,
        })
    }

    /// Takes the run to its end, and tells how its outputs are grouped.
    pub(super) fn record(
        self: Arc<Self>,
        inputs: &[Value<TensorType>],
        function: impl FnOnce(&Arc<Recorder>, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<(Progress, Vec<Value<()>>)> {
        let recorder = Recorder::new(self.clone());
        let stand_ins = inputs
            .iter()
            .map(|input| input.try_map(|ty| recorder.input(ty.clone())));
        let outputs = function(&recorder, &stand_ins.collect::<Result<Vec<_>>>()?)?;
        self.run(
            recorder.finish(
                &outputs
                    .iter()
                    .flat_map(Value::tensors)
                    .cloned()
                    .collect::<Vec<_>>(),
            )?,
        )?;
        let state = self.state.lock();
        if state.ended != state.progress.segments().len() {
            return Err(inconsistent());
        }
        Ok((
            state.progress.clone(),
            outputs.iter().map(|output| output.map(|_| ())).collect(),
        ))
    }
}

impl Target for Tracer {
    fn evaluate(&self, op: &Op, inputs: &[HostTensor]) -> Result<Vec<HostTensor>> {
        kernscope_cpu::evaluate(op, inputs)
    }

    fn decomposes(&self, op: &Op) -> bool {
        self.kernels.decomposes(op)
    }

    fn keeps_f32(&self, name: &str, operator: &str) -> bool {
        self.planning.options.keep_f32.contains(name, operator)
    }

    fn read(&self, input: usize, reader: Option<&Source>) -> Result<HostTensor> {
        let State {
            progress,
            ended,
            assumptions,
        } = &mut *self.state.lock();
        if let Some(past) = progress.segments().get(*ended) {
            let remembered = past
                .assumptions
                .iter()
                .find(|assumption| assumption.input == input);
            return remembered
                .map(|assumption| assumption.value.clone())
                .ok_or_else(inconsistent);
        }
        let assumption = progress.assume(input, reader)?;
        let value = assumption.value.clone();
        assumptions.push(assumption);
        Ok(value)
    }

    fn run(&self, graph: Graph) -> Result<()> {
        let State {
            progress,
            ended,
            assumptions,
        } = &mut *self.state.lock();
        if *ended == progress.segments().len() {
            let plan = self.planning.plan(&self.kernels, graph)?;
            progress.advance(Arc::new(Segment {
                plan,
                assumptions: std::mem::take(assumptions),
            }))?;
        }
        *ended += 1;
        Ok(())
    }
}

fn inconsistent() -> Error {
    error!(
        Invalid,
        "the function did something else than when it was first recorded on the same values"
    )
}
