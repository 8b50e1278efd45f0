//! A *walk* runs a model node by node, each as a plan of its own, under an [`Observer`].
//!
//! Branches, loops and functions need no second interpreter. The code that lowers them works on tensors of the
//! walk, each of which holds a real value and the observer's note on it.

mod held;
mod node;

use std::sync::Arc;

pub(crate) use held::{Held, statistics_of};
use kernscope_graph::{Builder, Caller, Op, Reading, Tensor, Value, Visit, Visitor, builder};
use kernscope_runtime::{Engine, PlanOptions};
use kernscope_tensor::{HostTensor, Result, error};
pub(crate) use node::{NodeRun, Overrides, WalkNode};
use parking_lot::Mutex;

use crate::case::{Case, named_tensors};
use crate::progress::ProgressMeter;
use crate::wording::quoted;

/// Decides how each node of a walk runs, and draws its conclusions.
pub(crate) trait Observer: Send + 'static {
    /// What it remembers of a tensor for as long as that is alive.
    type Note: Clone + Send + Sync + 'static;

    /// Sees an input of the model, which is on the device, or a weight, which is a constant.
    fn given(&mut self, name: &str, value: &Held) -> Result<Self::Note>;

    /// Runs a node. The walk goes on with the outputs that this returns, each with its note.
    fn node(
        &mut self,
        node: &WalkNode<'_>,
        notes: &[Self::Note],
    ) -> Result<(NodeRun, Vec<Self::Note>)>;

    /// Learns that a tensor's value decides a branch, or how often a loop runs.
    fn steers(&mut self, _note: &Self::Note) {}
}

/// Walks the whole model, and returns the notes on its outputs under their names.
pub(crate) fn walk<O: Observer>(
    case: &Case<'_>,
    observer: &Arc<Mutex<O>>,
) -> Result<Vec<(String, O::Note)>> {
    case.progress.begin_trial();
    let state = Arc::new(WalkState {
        progress: case.progress.clone(),
        engine: case.engine().clone(),
        options: case.plans.options().clone(),
        observer: observer.clone(),
        open_groups: Mutex::default(),
    });
    let mut inputs = Vec::new();
    for (name, input) in case.input_names.iter().zip(&case.inputs) {
        inputs.push(input.try_map(|tensor| state.given(name, Held::Computed(tensor.clone())))?);
    }
    let outputs = case.model.visit(&Walker(state.clone()), &inputs)?;

    let mut notes = Vec::new();
    for (name, output) in named_tensors(&case.model.output_names(), &outputs) {
        let (_, note) = state.open(output)?;
        notes.push((name.to_owned(), note.clone()));
    }
    Ok(notes)
}

/// What the tensors of a walk belong to.
struct WalkState<O> {
    progress: ProgressMeter,
    engine: Arc<Engine>,
    options: PlanOptions,
    observer: Arc<Mutex<O>>,
    /// The groups that the walk is inside, outermost first.
    open_groups: Mutex<Vec<OpenGroup>>,
}

/// A node that has others inside it: a branch, a loop or a call of a function.
#[derive(Clone, Default)]
struct OpenGroup {
    id: Option<usize>,
    name: String,
    operator: String,
}

/// What the model shows its nodes to.
struct Walker<O>(Arc<WalkState<O>>);

impl<O: Observer> WalkState<O> {
    fn tensor(self: &Arc<Self>, value: Held, note: O::Note) -> Tensor {
        builder::tensor(value.ty().clone(), self.clone(), (value, note))
    }

    fn open<'t>(&self, tensor: &'t Tensor) -> Result<&'t (Held, O::Note)> {
        builder::handle(tensor, self)
            .ok_or_else(|| error!(Invalid, "{} is not of this model", tensor.ty()))
    }

    fn given(self: &Arc<Self>, name: &str, value: Held) -> Result<Tensor> {
        let note = self.observer.lock().given(name, &value)?;
        Ok(self.tensor(value, note))
    }

    fn run(self: &Arc<Self>, visit: &Visit<'_>, is_handover: bool) -> Result<Vec<Value>> {
        let mut inputs = Vec::new();
        let mut input_notes = Vec::new();
        for input in visit.inputs.iter().flat_map(Value::tensors) {
            let (value, note) = self.open(input)?;
            inputs.push(value.clone());
            input_notes.push(note.clone());
        }
        let enclosing = self
            .open_groups
            .lock()
            .iter()
            .map(|group| group.id)
            .collect();
        let node = WalkNode {
            visit,
            inputs,
            enclosing,
            is_handover,
            engine: &self.engine,
            options: &self.options,
        };
        let (run, output_notes) = self.observer.lock().node(&node, &input_notes)?;
        self.progress.count_node()?;
        let outputs = std::iter::zip(run.outputs, output_notes)
            .map(|(value, note)| self.tensor(value, note))
            .collect();
        node::regroup(&run.structure, outputs)
    }

    /// Runs what a group does between its nodes, such as stacking the results of a loop, as a node of the group's name.
    fn run_for_group(
        self: &Arc<Self>,
        inputs: &[Value],
        work: impl Fn(&dyn Visitor, &[&Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let group = self.open_groups.lock().last().cloned().unwrap_or_default();
        let lower = |visitor: &dyn Visitor, inputs: &[Value], _| {
            let tensors: Vec<_> = inputs.iter().flat_map(Value::tensors).collect();
            let outputs = work(visitor, &tensors)?;
            Ok(outputs.into_iter().map(Value::from).collect())
        };
        let outputs = self.run(
            &Visit::new(&group.name, &group.operator, inputs, &lower),
            false,
        )?;
        outputs.into_iter().map(Value::into_tensor).collect()
    }
}

impl<O: Observer> Visitor for Walker<O> {
    fn weight(&self, name: &str, value: HostTensor) -> Result<Tensor> {
        self.0.given(name, Held::Constant(value))
    }

    fn entropy(&self) -> Result<Tensor> {
        let mut outputs = self
            .0
            .run_for_group(&[], |visitor, _| Ok(vec![visitor.entropy()?]))?;
        Ok(outputs.swap_remove(0))
    }

    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        self.0.run(visit, false)
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        self.0.open_groups.lock().push(OpenGroup {
            id: visit.id,
            name: visit.name.to_owned(),
            operator: visit.operator.to_owned(),
        });
        let outputs = (visit.lower)(self, visit.inputs, false);
        self.0.open_groups.lock().pop();
        let place = format_args!(
            "node {} ({})",
            quoted(visit.name),
            visit.operator.escape_debug()
        );
        let outputs = outputs.map_err(|error| error.at(place))?;

        // A node that only passes the results on tells the observer under which names they leave the group.
        let pass_on = |_: &dyn Visitor, results: &[Value], _| Ok(results.to_vec());
        let handover = Visit::new(visit.name, visit.operator, &outputs, &pass_on);
        self.0.run(&handover.named(&[], visit.output_names), true)
    }
}

impl<O: Observer> Builder for WalkState<O> {
    fn apply(self: Arc<Self>, op: Op, inputs: &[&Tensor], _: Caller) -> Result<Vec<Tensor>> {
        let inputs: Vec<_> = inputs.iter().map(|&input| input.into()).collect();
        self.run_for_group(&inputs, |_, inputs| op.clone().apply(inputs))
    }

    fn constant(self: Arc<Self>, value: HostTensor) -> Result<Tensor> {
        self.given("", Held::Constant(value))
    }

    fn read(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Reading {
        Box::pin(std::future::ready(self.read_blocking(tensor, caller)))
    }

    fn read_blocking(self: Arc<Self>, tensor: &Tensor, _: Caller) -> Result<HostTensor> {
        let (value, note) = self.open(tensor)?;
        self.observer.lock().steers(note);
        value.to_host()
    }

    fn records(&self) -> bool {
        true
    }
}
