//! The plans of one function, by the types of its inputs.

use std::collections::VecDeque;
use std::{panic::Location, sync::Arc};

use kernscope_graph::{Graph, Recorder, Value};
use kernscope_profiler::Activity;
use kernscope_tensor::{Result, TensorType};
use parking_lot::Mutex;

use super::run::{Progress, Run, Segment};
use super::tracer::Tracer;
use super::{Plan, Watcher, build::build};
use crate::Selection;
use crate::engine::{Engine, Kernels};
use crate::rewrite::{self, DerivedWeights};

/// The routes that are kept. They share weights and compiled code, so one that is dropped is cheap to remake.
const MAX_ROUTES: usize = 64;

/// The arithmetic in which a graph runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Every op runs in the type that it was given.
    #[default]
    Declared,
    /// Products, convolutions and attention of `f32` round their operands to `f16`. They still accumulate in `f32`,
    /// and everything else stays as declared.
    F16,
}

/// How graphs are planned.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PlanOptions {
    /// The arithmetic.
    pub precision: Precision,
    /// The nodes of a source model that run in `f32`, whatever the precision and their declared types.
    pub keep_f32: Selection,
}

/// Runs one function of tensors, and keeps its most recently used plans.
///
/// A plan is found by the types of the inputs, and by the values of just those tensors that the function
/// read while it was recorded. A function that reads what it has computed has a plan for each segment
/// between two reads.
pub struct PlanCache {
    planning: Arc<Planning>,
    /// Most recently used first.
    routes: Mutex<VecDeque<Arc<Route>>>,
}

/// What all the plans of a function share.
pub(super) struct Planning {
    engine: Arc<Engine>,
    pub(super) options: PlanOptions,
    derived: Arc<DerivedWeights>,
}

/// One way through the function. Routes share the segments before the read at which they part.
struct Route {
    kernels: Arc<Kernels>,
    inputs: Vec<Value<TensorType>>,
    segments: Vec<Arc<Segment>>,
    /// How the last segment's outputs are grouped.
    outputs: Vec<Value<()>>,
}

impl PlanCache {
    /// An empty cache.
    pub fn new(engine: Arc<Engine>, options: PlanOptions) -> Self {
        Self::of(Planning {
            engine,
            options,
            derived: Arc::default(),
        })
    }

    /// An empty cache for another function of the same weights, which it then does not convert a second time.
    pub fn sibling(&self, options: PlanOptions) -> Self {
        Self::of(Planning {
            engine: self.engine().clone(),
            options,
            derived: self.planning.derived.clone(),
        })
    }

    /// The engine on which its plans run.
    pub fn engine(&self) -> &Arc<Engine> {
        &self.planning.engine
    }

    /// How its plans are made.
    pub fn options(&self) -> &PlanOptions {
        &self.planning.options
    }

    /// Queues a run. Where no plan suits the inputs, `function` is recorded on stand-ins for them.
    #[track_caller]
    pub fn run(
        &self,
        inputs: &[Value],
        function: impl FnOnce(&Arc<Recorder>, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Run> {
        self.start(None, inputs, function)
    }

    /// Like [`PlanCache::run`], on the same plans, and shows each of their steps to `watcher`.
    #[track_caller]
    pub fn watch(
        &self,
        watcher: Watcher,
        inputs: &[Value],
        function: impl FnOnce(&Arc<Recorder>, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Run> {
        self.start(Some(watcher), inputs, function)
    }

    fn of(planning: Planning) -> Self {
        Self {
            planning: Arc::new(planning),
            routes: Mutex::default(),
        }
    }

    #[track_caller]
    fn start(
        &self,
        watcher: Option<Watcher>,
        inputs: &[Value],
        function: impl FnOnce(&Arc<Recorder>, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Run> {
        let engine = self.engine();
        let tensors = inputs.iter().flat_map(Value::tensors);
        let mut progress = Progress::new(
            engine,
            tensors.cloned().collect(),
            Location::caller(),
            watcher,
        )?;
        let kernels = engine.kernels();
        let inputs: Vec<_> = inputs
            .iter()
            .map(|input| input.map(|tensor| tensor.ty().clone()))
            .collect();

        let route = match self.replay(&kernels, &inputs, &mut progress)? {
            Some(route) => route,
            None => {
                let tracer = Tracer::new(self.planning.clone(), kernels.clone(), progress);
                let outputs;
                (progress, outputs) = engine
                    .profiler
                    .activity(Activity::Plan, || tracer.record(&inputs, function))?;
                Arc::new(Route {
                    kernels,
                    inputs,
                    segments: progress.segments().to_vec(),
                    outputs,
                })
            }
        };
        let run = progress.finish(&route.outputs);
        let mut routes = self.routes.lock();
        routes.retain(|other| {
            !Arc::ptr_eq(other, &route) && Arc::ptr_eq(&other.kernels, &route.kernels)
        });
        routes.push_front(route);
        routes.truncate(MAX_ROUTES);
        run
    }

    /// Runs segments for as long as a known route holds, and returns that route if it holds to the end.
    fn replay(
        &self,
        kernels: &Arc<Kernels>,
        inputs: &[Value<TensorType>],
        progress: &mut Progress,
    ) -> Result<Option<Arc<Route>>> {
        let suits =
            |route: &&Arc<Route>| Arc::ptr_eq(&route.kernels, kernels) && route.inputs == inputs;
        let mut routes: Vec<_> = self.routes.lock().iter().filter(suits).cloned().collect();
        loop {
            let depth = progress.segments().len();
            for route in std::mem::take(&mut routes) {
                if let Some(segment) = route.segments.get(depth)
                    && progress.meets(&segment.assumptions)?
                {
                    routes.push(route);
                }
            }
            let Some(route) = routes.first() else {
                return Ok(None);
            };
            progress.advance(route.segments[depth].clone())?;
            if route.segments.len() == depth + 1 {
                return Ok(Some(route.clone()));
            }
        }
    }
}

impl Planning {
    pub(super) fn plan(&self, kernels: &Kernels, mut graph: Graph) -> Result<Plan> {
        self.derived.forget_unreachable();
        rewrite::recognise(&mut graph, &kernels.registry, &self.derived)?;
        if self.options.precision == Precision::F16 {
            rewrite::narrow_products(
                &mut graph,
                &kernels.registry,
                &self.options.keep_f32,
                &self.derived,
            )?;
        }
        rewrite::fuse(&mut graph, &kernels.registry)?;
        rewrite::move_channels_last(&mut graph, &kernels.registry, &self.derived)?;
        build(&self.engine, kernels, &graph)
    }
}
