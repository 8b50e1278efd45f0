//! The plans of one function, by the types of its inputs.

use std::collections::VecDeque;
use std::sync::Arc;

use kernscope_graph::{Recorder, Tensor};
use kernscope_tensor::{HostTensor, Result};
use parking_lot::Mutex;

use super::{Plan, build::build};
use crate::engine::{Engine, Kernels};
use crate::rewrite::{self, HalfWeights};

/// The plans that are kept. They share weights and compiled code, so one that is dropped is cheap to remake.
const MAX_PLANS: usize = 64;

/// The arithmetic in which a graph runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Every op runs in the type that it was given.
    #[default]
    Declared,
    /// Products and convolutions of `f32` round their operands to `f16`. They still accumulate in `f32`,
    /// and everything else stays as declared.
    F16,
}

/// How graphs are planned.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct PlanOptions {
    /// The arithmetic.
    pub precision: Precision,
}

/// Keeps the most recently used plans of one function of tensors.
///
/// A plan is found by the types of the inputs, and by the values of just those inputs that the function
/// read while it was recorded.
pub struct PlanCache {
    engine: Arc<Engine>,
    options: PlanOptions,
    half_weights: Mutex<HalfWeights>,
    /// Most recently used first.
    entries: Mutex<VecDeque<Arc<Entry>>>,
}

struct Entry {
    plan: Arc<Plan>,
    assumptions: Vec<(usize, HostTensor)>,
    kernels: Arc<Kernels>,
}

impl PlanCache {
    /// An empty cache.
    pub fn new(engine: Arc<Engine>, options: PlanOptions) -> Self {
        Self { engine, options, half_weights: Mutex::default(), entries: Mutex::default() }
    }

    /// The plan for these inputs. If there is none, `function` is recorded on stand-ins for them.
    pub fn plan(
        &self,
        inputs: &[&Tensor],
        function: impl FnOnce(&Arc<Recorder>, &[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Arc<Plan>> {
        let kernels = self.engine.kernels();
        let entry = match self.find(&kernels, inputs)? {
            Some(entry) => entry,
            None => Arc::new(self.make(kernels, inputs, function)?),
        };
        let mut entries = self.entries.lock();
        entries.retain(|other| !Arc::ptr_eq(other, &entry) && Arc::ptr_eq(&other.kernels, &entry.kernels));
        entries.push_front(entry.clone());
        entries.truncate(MAX_PLANS);
        Ok(entry.plan.clone())
    }

    fn find(&self, kernels: &Arc<Kernels>, inputs: &[&Tensor]) -> Result<Option<Arc<Entry>>> {
        let suits = |entry: &&Arc<Entry>| {
            Arc::ptr_eq(&entry.kernels, kernels)
                && inputs.iter().map(|input| input.ty()).eq(&entry.plan.inputs)
        };
        let candidates: Vec<_> = self.entries.lock().iter().filter(suits).cloned().collect();
        let mut values: Vec<Option<HostTensor>> = vec![None; inputs.len()];
        for entry in candidates {
            for &(input, _) in &entry.assumptions {
                if values[input].is_none() {
                    values[input] = Some(inputs[input].to_host()?);
                }
            }
            if entry.assumptions.iter().all(|(input, assumed)| values[*input].as_ref() == Some(assumed)) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    fn make(
        &self,
        kernels: Arc<Kernels>,
        inputs: &[&Tensor],
        function: impl FnOnce(&Arc<Recorder>, &[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Entry> {
        let recorder = Recorder::new(kernels.clone());
        let stand_in = |&input: &&Tensor| {
            self.engine.stored(input)?;
            recorder.input(input.ty().clone(), Some(input.clone()))
        };
        let stand_ins = inputs.iter().map(stand_in).collect::<Result<Vec<_>>>()?;
        let mut graph = recorder.finish(&function(&recorder, &stand_ins)?)?;
        if self.options.precision == Precision::F16 {
            rewrite::narrow_products(&mut graph, &kernels.registry, &mut self.half_weights.lock())?;
        }
        rewrite::optimise(&mut graph, &kernels.registry)?;
        let plan = Arc::new(build(&self.engine, &kernels, &graph)?);
        Ok(Entry { plan, assumptions: graph.assumptions().to_vec(), kernels })
    }
}
