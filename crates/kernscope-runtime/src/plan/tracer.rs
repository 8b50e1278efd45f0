//! Records a function from the point at which a run has left all known traces.
//!
//! A function can only be recorded from its start. The segments that the run is already past are recorded
//! again and thrown away, with their reads answered from memory, so no kernel runs twice.

use std::sync::Arc;

use kernscope_graph::{Graph, NodeDetails, NodeSource, Op, RecordedLoop, Recorder, Target, Value};
use kernscope_tensor::{Error, HostTensor, Result, TensorType, error};
use parking_lot::Mutex;

use super::build::build;
use super::loops::LoopPlan;
use super::progress::{Guard, Progress, Segment, Work};
use crate::decomposition::decomposes;
use crate::engine::{Engine, Kernels};
use crate::options::PlanOptions;

pub(super) struct Tracer {
    engine: Arc<Engine>,
    kernels: Arc<Kernels>,
    options: PlanOptions,
    state: Mutex<State>,
}

struct State {
    progress: Progress,
    /// The number of segments that the recorder has ended.
    ended: usize,
    /// The guards of the segment that is being recorded.
    guards: Vec<Guard>,
}

impl Tracer {
    pub(super) fn new(
        engine: Arc<Engine>,
        kernels: Arc<Kernels>,
        options: PlanOptions,
        progress: Progress,
    ) -> Arc<Self> {
        let state = Mutex::new(State {
            progress,
            ended: 0,
            guards: Vec::new(),
        });
        Arc::new(Self {
            engine,
            kernels,
            options,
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
        let placeholder =
            |input: &Value<TensorType>| input.try_map(|ty| recorder.input(ty.clone()));
        let placeholders = inputs.iter().map(placeholder).collect::<Result<Vec<_>>>()?;
        let outputs = function(&recorder, &placeholders)?;
        let tensors: Vec<_> = outputs.iter().flat_map(Value::tensors).cloned().collect();
        self.run(recorder.finish(&tensors)?)?;

        let state = self.state.lock();
        if state.ended != state.progress.segments().len() {
            return Err(inconsistent());
        }
        let groups = outputs.iter().map(|output| output.map(|_| ())).collect();
        Ok((state.progress.clone(), groups))
    }
}

impl Target for Tracer {
    fn evaluate(&self, op: &Op, inputs: &[HostTensor]) -> Result<Vec<HostTensor>> {
        kernscope_cpu::evaluate(op, inputs)
    }

    fn decomposes(&self, op: &Op) -> bool {
        decomposes(&self.kernels.registry, op)
    }

    fn keeps_f32(&self, name: &str, operator: &str, details: &NodeDetails) -> bool {
        self.options.keep_f32.contains(name, operator, details)
    }

    fn read(&self, input: usize, reader: Option<&NodeSource>) -> Result<HostTensor> {
        let mut state = self.state.lock();
        if let Some(past) = state.progress.segments().get(state.ended) {
            let guard = past.guards.iter().find(|guard| guard.input == input);
            return Ok(guard.ok_or_else(inconsistent)?.value.clone());
        }
        let guard = state.progress.read_as_guard(input, reader)?;
        let value = guard.value.clone();
        state.guards.push(guard);
        Ok(value)
    }

    fn run(&self, graph: Graph) -> Result<()> {
        self.state.lock().end_segment(|| {
            let plan = build(&self.engine, &self.kernels, &self.options, graph)?;
            Ok(Work::Once(Arc::new(plan)))
        })
    }

    fn repeat(&self, recorded: RecordedLoop) -> Result<Vec<TensorType>> {
        let mut state = self.state.lock();
        let segment = state.ended;
        state.end_segment(|| {
            let plan = LoopPlan::new(&self.engine, &self.kernels, &self.options, recorded)?;
            Ok(Work::Loop(Box::new(plan)))
        })?;
        let types = state.progress.loop_results(segment);
        Ok(types.ok_or_else(inconsistent)?.to_vec())
    }
}

impl State {
    /// Plans and runs the segment that has ended, unless the run is already past it.
    fn end_segment(&mut self, plan: impl FnOnce() -> Result<Work>) -> Result<()> {
        if self.ended == self.progress.segments().len() {
            let work = plan()?;
            let guards = std::mem::take(&mut self.guards);
            self.progress.advance(Arc::new(Segment { work, guards }))?;
        }
        self.ended += 1;
        Ok(())
    }
}

fn inconsistent() -> Error {
    error!(
        Invalid,
        "the function did something else than when it was first recorded on the same values"
    )
}
