//! The plans of one function, by the types of its inputs.

use std::collections::VecDeque;
use std::{panic::Location, sync::Arc};

use kernscope_graph::{Recorder, Value};
use kernscope_profiler::Activity;
use kernscope_tensor::{Result, TensorType};
use parking_lot::Mutex;

use super::progress::{Progress, QueuedRun, Segment, Work};
use super::tracer::Tracer;
use super::watch::Watcher;
use crate::engine::{Engine, Kernels};
use crate::options::PlanOptions;

/// The traces that are kept. They share weights and compiled code, so one that is dropped is cheap to remake.
const MAX_TRACES: usize = 64;

/// Runs one function of tensors, and keeps its most recently used plans.
///
/// A plan is found by the types of the inputs, and by the values of just those tensors that the function
/// read while it was recorded. A function that reads what it has computed has a plan for each segment
/// between two reads.
pub struct PlanCache {
    engine: Arc<Engine>,
    options: PlanOptions,
    /// Most recently used first.
    traces: Mutex<VecDeque<Arc<Trace>>>,
}

/// One way through the function, for some values of what it reads. Traces share the segments before the read at which they part.
struct Trace {
    kernels: Arc<Kernels>,
    inputs: Vec<Value<TensorType>>,
    segments: Vec<Arc<Segment>>,
    /// How the last segment's outputs are grouped.
    outputs: Vec<Value<()>>,
}

impl PlanCache {
    /// An empty cache.
    pub fn new(engine: Arc<Engine>, options: PlanOptions) -> Self {
        Self {
            engine,
            options,
            traces: Mutex::default(),
        }
    }

    /// The engine on which its plans run.
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// How its plans are made.
    pub fn options(&self) -> &PlanOptions {
        &self.options
    }

    /// Queues a run. Where no plan suits the inputs, `function` is recorded on placeholders for them.
    #[track_caller]
    pub fn run(
        &self,
        inputs: &[Value],
        function: impl FnOnce(&Arc<Recorder>, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<QueuedRun> {
        self.start(None, inputs, function)
    }

    /// Like [`PlanCache::run`], on the same plans, and shows each of their steps to `watcher`.
    #[track_caller]
    pub fn watch(
        &self,
        watcher: Watcher,
        inputs: &[Value],
        function: impl FnOnce(&Arc<Recorder>, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<QueuedRun> {
        self.start(Some(watcher), inputs, function)
    }

    #[track_caller]
    fn start(
        &self,
        watcher: Option<Watcher>,
        inputs: &[Value],
        function: impl FnOnce(&Arc<Recorder>, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<QueuedRun> {
        let tensors = inputs.iter().flat_map(Value::tensors).cloned().collect();
        let mut progress = Progress::new(&self.engine, tensors, Location::caller(), watcher)?;
        let kernels = self.engine.kernels();
        let types: Vec<_> = inputs
            .iter()
            .map(|input| input.map(|tensor| tensor.ty().clone()))
            .collect();

        if let Some(trace) = self.replay(&kernels, &types, &mut progress)? {
            return progress.finish(&self.remember(trace).outputs);
        }
        let tracer = Tracer::new(
            self.engine.clone(),
            kernels.clone(),
            self.options.clone(),
            progress,
        );
        let record = || tracer.record(&types, function);
        let (progress, outputs) = self.engine.profiler.activity(Activity::Plan, record)?;
        let trace = Arc::new(Trace {
            kernels,
            inputs: types,
            segments: progress.segments().to_vec(),
            outputs,
        });
        progress.finish(&self.remember(trace).outputs)
    }

    /// Puts a trace first, and forgets those that are too old or were planned with other kernels.
    fn remember(&self, trace: Arc<Trace>) -> Arc<Trace> {
        let mut traces = self.traces.lock();
        traces.retain(|other| {
            !Arc::ptr_eq(other, &trace) && Arc::ptr_eq(&other.kernels, &trace.kernels)
        });
        traces.push_front(trace.clone());
        traces.truncate(MAX_TRACES);
        trace
    }

    /// Runs segments for as long as a known trace holds, and returns that trace if it holds to the end.
    fn replay(
        &self,
        kernels: &Arc<Kernels>,
        inputs: &[Value<TensorType>],
        progress: &mut Progress,
    ) -> Result<Option<Arc<Trace>>> {
        let suits =
            |trace: &&Arc<Trace>| Arc::ptr_eq(&trace.kernels, kernels) && trace.inputs == inputs;
        let mut traces: Vec<_> = self.traces.lock().iter().filter(suits).cloned().collect();
        loop {
            let depth = progress.segments().len();
            for trace in std::mem::take(&mut traces) {
                if let Some(segment) = trace.segments.get(depth)
                    && progress.passes(segment)?
                {
                    traces.push(trace);
                }
            }
            let Some(trace) = traces.first() else {
                return Ok(None);
            };
            let segment = &trace.segments[depth];
            // While a function is recorded, the recorder names the loop.
            progress
                .advance(segment.clone())
                .map_err(|error| match &segment.work {
                    Work::Loop(plan) => plan.locate(error),
                    Work::Once(_) => error,
                })?;
            if trace.segments.len() == depth + 1 {
                return Ok(Some(trace.clone()));
            }
        }
    }
}
