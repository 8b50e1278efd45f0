//! A model with its inputs, and the ways to run it as a whole.

use std::collections::HashMap;
use std::sync::Arc;

use kernscope_graph::{NodeDetails, Value, Visitor};
use kernscope_profiler::TensorInfo;
use kernscope_runtime::{Engine, PlanCache, PlanOptions, QueuedRun, Watched, Watcher};
use kernscope_tensor::{ErrorKind, HostTensor, Result};
use parking_lot::Mutex;

use crate::diagnosis::Diagnosis;
use crate::progress::ProgressMeter;
use crate::seeded::{SEED, Seeded};

/// A model, in any format.
pub trait Subject {
    /// The names of what [`Subject::visit`] returns.
    fn output_names(&self) -> Vec<String>;

    /// Hands each node to the visitor, and returns the outputs.
    fn visit(&self, visitor: &dyn Visitor, inputs: &[Value]) -> Result<Vec<Value>>;

    /// The module and the line of code of each node, by its name, where the model has them.
    fn details(&self) -> HashMap<String, Arc<NodeDetails>> {
        HashMap::new()
    }
}

/// A model together with the inputs on which it misbehaves.
pub struct Case<'a> {
    pub(crate) model: &'a dyn Subject,
    pub(crate) plans: &'a PlanCache,
    pub(crate) input_names: Vec<String>,
    pub(crate) inputs: Vec<Value>,
    /// Counts the nodes of its walks.
    pub(crate) progress: ProgressMeter,
}

/// The outputs of a run, under their names.
pub(crate) type NamedTensors = Vec<(String, HostTensor)>;

impl<'a> Case<'a> {
    /// `plans` is the cache that the model's ordinary runs use. The inputs are in the model's order.
    pub fn new(model: &'a dyn Subject, plans: &'a PlanCache, inputs: Vec<(String, Value)>) -> Self {
        let (input_names, inputs) = inputs.into_iter().unzip();
        Self {
            model,
            plans,
            input_names,
            inputs,
            progress: ProgressMeter::default(),
        }
    }

    /// The same inputs for another model, or for plans with other options.
    pub(crate) fn with<'b>(&self, model: &'b dyn Subject, plans: &'b PlanCache) -> Case<'b> {
        Case {
            model,
            plans,
            input_names: self.input_names.clone(),
            inputs: self.inputs.clone(),
            progress: self.progress.clone(),
        }
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        self.plans.engine()
    }

    /// Gives a diagnosis the types of the inputs and the names of the outputs.
    pub(crate) fn describe_ports(&self, diagnosis: &mut Diagnosis) {
        diagnosis.inputs = named_tensors(&self.input_names, &self.inputs)
            .map(|(name, tensor)| TensorInfo::new(name, tensor.dtype(), tensor.shape()))
            .collect();
        diagnosis.outputs = self.model.output_names();
    }

    /// Runs the real plan, shows each step to the watcher, and waits for any deferred error.
    pub(crate) fn watch(&self, watcher: Watcher) -> Result<QueuedRun> {
        let run = self
            .plans
            .watch(watcher, &self.inputs, |recorder, inputs| {
                self.model.visit(recorder, inputs)
            })?;
        for output in run.outputs.iter().flat_map(Value::tensors) {
            self.engine().expose(output)?;
        }
        Ok(run)
    }

    /// The outputs of a fused plan with these options. Random numbers are the same in every such run.
    pub(crate) fn outputs(&self, options: PlanOptions) -> Result<NamedTensors> {
        let plans = PlanCache::new(self.plans.engine().clone(), options);
        let run = plans.run(&self.inputs, |recorder, inputs| {
            self.model.visit(&Seeded::new(recorder, SEED), inputs)
        })?;
        let output_names = self.model.output_names();
        let (names, tensors): (Vec<_>, Vec<_>) = named_tensors(&output_names, &run.outputs).unzip();
        let values = self.engine().download(&tensors)?;
        Ok(names.into_iter().map(str::to_owned).zip(values).collect())
    }
}

/// Each tensor of the values, under the name of the value that it is in.
pub(crate) fn named_tensors<'v, T>(
    names: &'v [String],
    values: &'v [Value<T>],
) -> impl Iterator<Item = (&'v str, &'v T)> {
    values.iter().enumerate().flat_map(|(index, value)| {
        let name = names.get(index).map_or("", String::as_str);
        value.tensors().iter().map(move |tensor| (name, tensor))
    })
}

/// A watcher that shows each step to a method of some state.
pub(crate) fn watcher<S: Send + 'static>(
    state: &Arc<Mutex<S>>,
    see: fn(&mut S, &Watched<'_>) -> Result<()>,
) -> Watcher {
    let state = state.clone();
    Arc::new(move |step| see(&mut state.lock(), step))
}

/// Turns a refusal into `None`, for an experiment on altered data or nodes. A failing device is still an error.
pub(crate) fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
