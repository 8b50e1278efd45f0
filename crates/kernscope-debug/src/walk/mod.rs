//! Runs a model node by node, each as a plan of its own, under an [`Observer`].
//!
//! The model's branches, loops and functions are followed as when it is recorded: their code works on tensors
//! of the walk, which hold a real value and the observer's note on it.

mod held;
mod node;

use std::sync::Arc;

pub(crate) use held::{Held, survey_host};
use kernscope_graph::{Builder, Caller, Op, Reading, Tensor, Value, Visit, Visitor};
use kernscope_runtime::{Engine, PlanOptions};
use kernscope_tensor::{HostTensor, Result, error};
pub(crate) use node::{Node, Ran, Setting};
use parking_lot::Mutex;

use crate::Case;
use crate::case::flatten;
use crate::text::quoted;

/// Decides how each node of a walk runs, and draws its conclusions.
pub(crate) trait Observer: Send + 'static {
    /// What it remembers of a tensor for as long as that is alive.
    type Note: Clone + Send + Sync + 'static;

    /// Sees an input of the model, which is on the device, or a weight, which is known on the host.
    fn given(&mut self, name: &str, value: &Held) -> Result<Self::Note>;

    /// Runs a node. The walk goes on with the outputs that this returns, each with its note.
    fn node(&mut self, node: &Node<'_>, notes: &[Self::Note]) -> Result<(Ran, Vec<Self::Note>)>;
}

/// Walks the whole model, and returns the notes on its outputs under their names.
pub(crate) fn walk<O: Observer>(
    case: &Case<'_>,
    observer: &Arc<Mutex<O>>,
) -> Result<Vec<(String, O::Note)>> {
    let walker = Walker(Arc::new(Walk {
        engine: case.engine().clone(),
        options: case.plans.options().clone(),
        observer: observer.clone(),
        groups: Mutex::default(),
    }));
    let enter = |(name, input): (&String, &Value)| {
        input.try_map(|tensor| walker.0.given(name, Held::Computed(tensor.clone())))
    };
    let inputs = case
        .names
        .iter()
        .zip(&case.inputs)
        .map(enter)
        .collect::<Result<Vec<_>>>()?;
    let names = case.model.output_names();
    let outputs = case.model.visit(&walker, &inputs)?;
    flatten(&names, &outputs)
        .map(|(name, x)| Ok((name.to_owned(), walker.0.open(x)?.1.clone())))
        .collect()
}

struct Walk<O> {
    engine: Arc<Engine>,
    options: PlanOptions,
    observer: Arc<Mutex<O>>,
    /// The name and the operator of each group that the walk is inside, outermost first.
    groups: Mutex<Vec<(String, String)>>,
}

struct Walker<O>(Arc<Walk<O>>);

impl<O: Observer> Walk<O> {
    fn tensor(self: &Arc<Self>, value: Held, note: O::Note) -> Tensor {
        Tensor::from_parts(value.ty().clone(), self.clone(), (value, note))
    }

    fn open<'t>(&self, tensor: &'t Tensor) -> Result<&'t (Held, O::Note)> {
        tensor
            .handle(self)
            .ok_or_else(|| error!(Invalid, "{} is not of this model", tensor.ty()))
    }

    fn given(self: &Arc<Self>, name: &str, value: Held) -> Result<Tensor> {
        let note = self.observer.lock().given(name, &value)?;
        Ok(self.tensor(value, note))
    }

    fn run(self: &Arc<Self>, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let opened = visit
            .inputs
            .iter()
            .flat_map(Value::tensors)
            .map(|input| self.open(input).cloned());
        let (inputs, notes): (Vec<_>, Vec<_>) = opened.collect::<Result<_>>()?;
        let outermost = self.groups.lock().first().map(|group| group.0.clone());
        let node = Node {
            visit,
            inputs,
            outermost,
            engine: &self.engine,
            options: &self.options,
        };
        let (
            Ran {
                outputs, groups, ..
            },
            notes,
        ) = self.observer.lock().node(&node, &notes)?;
        node::regroup(
            &groups,
            outputs
                .into_iter()
                .zip(notes)
                .map(|(value, note)| self.tensor(value, note)),
        )
    }

    /// Runs what a group does between its nodes, such as stacking the results of a loop, in its name.
    fn run_for_group(
        self: &Arc<Self>,
        inputs: &[Value],
        work: impl Fn(&dyn Visitor, &[&Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let (name, operator) = self.groups.lock().last().cloned().unwrap_or_default();
        let lower = |visitor: &dyn Visitor, inputs: &[Value], _| {
            let inputs: Vec<_> = inputs.iter().flat_map(Value::tensors).collect();
            Ok(work(visitor, &inputs)?
                .into_iter()
                .map(Value::from)
                .collect())
        };
        self.run(&Visit::new(&name, &operator, inputs, &lower))?
            .into_iter()
            .map(Value::into_tensor)
            .collect()
    }
}

impl<O: Observer> Visitor for Walker<O> {
    fn weight(&self, name: &str, value: HostTensor) -> Result<Tensor> {
        self.0.given(name, Held::Known(value))
    }

    fn entropy(&self) -> Result<Tensor> {
        Ok(self
            .0
            .run_for_group(&[], |visitor, _| Ok(vec![visitor.entropy()?]))?
            .swap_remove(0))
    }

    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        self.0.run(visit)
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        self.0
            .groups
            .lock()
            .push((visit.name.to_owned(), visit.operator.to_owned()));
        let outputs = (visit.lower)(self, visit.inputs, false);
        self.0.groups.lock().pop();
        let place = format_args!(
            "node {} ({})",
            quoted(visit.name),
            visit.operator.escape_debug()
        );
        let outputs = outputs.map_err(|error| error.at(place))?;
        // The observer learns under which names the results leave the group.
        let handover = Visit::new(visit.name, visit.operator, &outputs, &|_, results, _| {
            Ok(results.to_vec())
        });
        self.0.run(&handover.named(&[], visit.output_names))
    }
}

impl<O: Observer> Builder for Walk<O> {
    fn apply(self: Arc<Self>, op: Op, inputs: &[&Tensor], _: Caller) -> Result<Vec<Tensor>> {
        let inputs: Vec<_> = inputs.iter().map(|&input| input.into()).collect();
        self.run_for_group(&inputs, |_, inputs| Tensor::apply(op.clone(), inputs))
    }

    fn constant(self: Arc<Self>, value: HostTensor) -> Result<Tensor> {
        self.given("", Held::Known(value))
    }

    fn read(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Reading {
        Box::pin(std::future::ready(self.read_blocking(tensor, caller)))
    }

    fn read_blocking(self: Arc<Self>, tensor: &Tensor, _: Caller) -> Result<HostTensor> {
        self.open(tensor)?.0.to_host()
    }

    fn records(&self) -> bool {
        true
    }
}
