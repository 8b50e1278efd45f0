//! What is debugged, and the ways to run it whole.

use std::sync::Arc;

use kernscope_graph::{Value, Visitor};
use kernscope_runtime::{Engine, PlanCache, PlanOptions, Run, Watched, Watcher};
use kernscope_tensor::{ErrorKind, HostTensor, Result};
use parking_lot::Mutex;

use crate::seeded::{SEED, Seeded};

/// A model, in any format.
pub trait Subject {
    /// The names of what [`Subject::visit`] returns.
    fn output_names(&self) -> Vec<String>;

    /// Hands each node to the visitor, and returns the outputs.
    fn visit(&self, visitor: &dyn Visitor, inputs: &[Value]) -> Result<Vec<Value>>;
}

/// A model together with the inputs on which it misbehaves.
pub struct Case<'a> {
    pub(crate) model: &'a dyn Subject,
    pub(crate) plans: &'a PlanCache,
    pub(crate) names: Vec<String>,
    pub(crate) inputs: Vec<Value>,
}

impl<'a> Case<'a> {
    /// `plans` is the cache through which the model runs in earnest. The inputs are in the model's order.
    pub fn new(model: &'a dyn Subject, plans: &'a PlanCache, inputs: Vec<(String, Value)>) -> Self {
        let (names, inputs) = inputs.into_iter().unzip();
        Self {
            model,
            plans,
            names,
            inputs,
        }
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        self.plans.engine()
    }

    /// Runs the real plan, and waits for any fault that the device finds in it.
    pub(crate) fn watch(&self, watcher: Watcher) -> Result<Run> {
        let run = self.plans.watch(watcher, &self.inputs, |recorder, x| {
            self.model.visit(recorder, x)
        })?;
        run.outputs
            .iter()
            .flat_map(Value::tensors)
            .try_for_each(|x| self.engine().expose(x).map(drop))?;
        Ok(run)
    }

    /// The outputs of a fused plan with these options. Random numbers are the same in every such run.
    pub(crate) fn outputs(&self, options: PlanOptions) -> Result<Vec<(String, HostTensor)>> {
        let plans = self.plans.sibling(options);
        let run = plans.run(&self.inputs, |recorder, x| {
            self.model.visit(&Seeded::new(recorder, SEED), x)
        })?;
        let names = self.model.output_names();
        let (names, tensors): (Vec<_>, Vec<_>) = flatten(&names, &run.outputs).unzip();
        Ok(names
            .into_iter()
            .map(str::to_owned)
            .zip(self.engine().download(&tensors)?)
            .collect())
    }
}

/// Each tensor of the values, under the name of the value that it is in.
pub(crate) fn flatten<'v, T>(
    names: &'v [String],
    values: &'v [Value<T>],
) -> impl Iterator<Item = (&'v str, &'v T)> {
    let name = |index: usize| names.get(index).map_or("", String::as_str);
    values
        .iter()
        .enumerate()
        .flat_map(move |(at, value)| value.tensors().iter().map(move |x| (name(at), x)))
}

/// A watcher that shows each step to a method of some state.
pub(crate) fn watcher<S: Send + 'static>(
    state: &Arc<Mutex<S>>,
    see: fn(&mut S, &Watched<'_>) -> Result<()>,
) -> Watcher {
    let state = state.clone();
    Arc::new(move |step| see(&mut state.lock(), step))
}

/// For an experiment on altered data or nodes, which may well be refused. A failing device is still an error.
pub(crate) fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}
