//! The builder that collects ops into a graph, and folds those whose inputs are constant.

use std::{collections::HashMap, sync::Arc};

use kernscope_tensor::{HostTensor, Result, TensorType, bail, ensure, error};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::{Builder, Caller, Graph, Op, Origin, Reading, Source, Tensor, ValueId};

/// An op on constants is folded if it moves at most this many bytes and does at most this many FLOPs.
/// That covers shape arithmetic and small tables. Large weights stay as they are, so that the plans for
/// all shapes share one upload.
const FOLD_LIMIT: u64 = 4 << 20;
/// A view costs nothing at run time, so it is folded only if it is as small as a shape.
const VIEW_FOLD_LIMIT: u64 = 4 << 10;
/// The bytes that folding may add to one graph. Past it, ops on constants are left to the device.
const FOLD_BUDGET: usize = 256 << 20;

/// What a [`Recorder`] asks of the runtime that will run the graph.
pub trait Target: Send + Sync {
    /// Computes an op on the host.
    fn evaluate(&self, op: &Op, inputs: &[HostTensor]) -> Result<Vec<HostTensor>>;

    /// Whether a composite op should be recorded as its parts, because no kernel computes it whole.
    fn decomposes(&self, op: &Op) -> bool;
}

/// Records the ops that are applied to its tensors.
pub struct Recorder {
    target: Option<Arc<dyn Target>>,
    /// `None` once the graph has been taken.
    state: Mutex<Option<State>>,
}

#[derive(Default)]
struct State {
    graph: Graph,
    examples: Vec<Option<Tensor>>,
    source: Option<usize>,
    folded_bytes: usize,
}

impl Recorder {
    /// A recorder that folds constants, and can give the value of a recorded tensor.
    pub fn new(target: Arc<dyn Target>) -> Arc<Self> {
        Arc::new(Self { target: Some(target), state: Mutex::new(Some(State::default())) })
    }

    /// A recorder that keeps every op as it was applied.
    pub fn without_folding() -> Arc<Self> {
        Arc::new(Self { target: None, state: Mutex::new(Some(State::default())) })
    }

    /// Declares the next input.
    ///
    /// The example is read only if the recorded code reads a tensor that depends on this input. Its value
    /// is then one of the graph's [assumptions](Graph::assumptions).
    pub fn input(self: &Arc<Self>, ty: TensorType, example: Option<Tensor>) -> Result<Tensor> {
        ty.shape.check()?;
        let mut state = self.state()?;
        let index = state.examples.len();
        let id = state.graph.value(ty, Origin::Input(index));
        state.graph.inputs.push(id);
        state.examples.push(example);
        Ok(self.tensor(&state.graph, id))
    }

    /// Attributes the ops that `lower` applies to a node of the source model, and names it in errors.
    pub fn source(
        &self,
        name: &str,
        operator: &str,
        lower: impl FnOnce() -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let (index, outer) = {
            let mut state = self.state()?;
            let index = state.graph.sources.len();
            let source =
                Source { name: name.into(), operator: operator.into(), folded: false, recorded: false };
            state.graph.sources.push(source);
            (index, state.source.replace(index))
        };
        let outputs = lower();
        let mut state = self.state()?;
        state.source = outer;
        let place = format_args!("node '{}' ({})", name.escape_debug(), operator.escape_debug());
        let outputs = outputs.map_err(|error| error.at(place))?;
        let is_constant = |tensor: &Tensor| {
            tensor.handle(self).is_some_and(|&id| matches!(state.graph.origin(id), Origin::Constant(_)))
        };
        state.graph.sources[index].folded = outputs.iter().all(is_constant);
        Ok(outputs)
    }

    /// Ends the recording and returns the graph that computes `outputs`.
    pub fn finish(&self, outputs: &[Tensor]) -> Result<Graph> {
        let mut graph = std::mem::take(&mut self.state()?.graph);
        *self.state.lock() = None;
        let outputs =
            outputs.iter().map(|output| self.value_of(&mut graph, output)).collect::<Result<Vec<_>>>()?;
        graph.retain(&outputs);
        graph.outputs = outputs;
        Ok(graph)
    }

    fn state(&self) -> Result<MappedMutexGuard<'_, State>> {
        MutexGuard::try_map(self.state.lock(), Option::as_mut)
            .map_err(|_| error!(Invalid, "the tensor belongs to a recording that has ended"))
    }

    fn tensor(self: &Arc<Self>, graph: &Graph, id: ValueId) -> Tensor {
        Tensor::from_parts(graph.ty(id).clone(), self.clone(), id)
    }

    fn value_of(&self, graph: &mut Graph, tensor: &Tensor) -> Result<ValueId> {
        if let Some(&id) = tensor.handle(self) {
            return Ok(id);
        }
        ensure!(!tensor.is_recorded(), "the tensor belongs to another recording");
        Ok(graph.value(tensor.ty().clone(), Origin::Captured(tensor.clone())))
    }

    /// Computes an op now if its inputs are constant and it is cheap.
    fn fold(
        &self,
        state: &mut State,
        op: &Op,
        inputs: &[ValueId],
        types: [&[TensorType]; 2],
    ) -> Result<Option<Vec<HostTensor>>> {
        let constant = |&id: &ValueId| match state.graph.origin(id) {
            Origin::Constant(value) => Some(value.clone()),
            _ => None,
        };
        let (Some(target), Some(values)) =
            (&self.target, inputs.iter().map(constant).collect::<Option<Vec<_>>>())
        else {
            return Ok(None);
        };
        let (cost, bytes) =
            (op.cost(types[0], types[1]), types[1].iter().map(TensorType::bytes).sum::<usize>());
        let limit = if matches!(op, Op::View(_)) { VIEW_FOLD_LIMIT } else { FOLD_LIMIT };
        let cheap = cost.flops.max(cost.bytes).max(bytes as u64) <= limit;
        if !cheap || state.folded_bytes + bytes > FOLD_BUDGET || matches!(op, Op::Custom(..)) {
            return Ok(None);
        }
        state.folded_bytes += bytes;
        target.evaluate(op, &values).map(Some)
    }

    /// Computes a value on the host from constants and from the examples of the inputs.
    fn evaluate(&self, state: &mut State, wanted: ValueId) -> Result<HostTensor> {
        let mut known: HashMap<ValueId, HostTensor> = HashMap::new();
        let mut pending = vec![wanted];
        while let Some(id) = pending.pop() {
            if known.contains_key(&id) {
                continue;
            }
            match state.graph.origin(id).clone() {
                Origin::Constant(value) => known.extend([(id, value)]),
                Origin::Captured(tensor) => known.extend([(id, tensor.to_host()?)]),
                Origin::Input(index) => known.extend([(id, state.assume(index)?)]),
                Origin::Node(producer) => {
                    let node = &state.graph[producer];
                    let Some(target) = &self.target else {
                        bail!(Unsupported, "this recorder computes nothing")
                    };
                    match node
                        .inputs
                        .iter()
                        .map(|input| known.get(input).cloned())
                        .collect::<Option<Vec<_>>>()
                    {
                        Some(inputs) => known
                            .extend(node.outputs.iter().copied().zip(target.evaluate(&node.op, &inputs)?)),
                        None => pending.extend([id].iter().chain(&node.inputs)),
                    }
                }
            }
        }
        known.remove(&wanted).ok_or_else(|| error!(Invalid, "an op gave too few outputs"))
    }
}

impl State {
    fn assume(&mut self, input: usize) -> Result<HostTensor> {
        if let Some((_, value)) = self.graph.assumptions.iter().find(|assumed| assumed.0 == input) {
            return Ok(value.clone());
        }
        let Some(example) = &self.examples[input] else {
            bail!(Unsupported, "the value of input {input} is needed, but only its type is known");
        };
        let value = example.to_host()?;
        self.graph.assumptions.push((input, value.clone()));
        Ok(value)
    }
}

impl Builder for Recorder {
    fn apply(self: Arc<Self>, op: Op, inputs: &[&Tensor], caller: Caller) -> Result<Vec<Tensor>> {
        if op.is_composite() && self.target.as_ref().is_some_and(|target| target.decomposes(&op)) {
            return Ok(vec![op.decompose(inputs, caller)?]);
        }
        let mut state = self.state()?;
        let input_types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
        let types = op.infer(&input_types).map_err(|error| match state.source {
            Some(_) => error,
            None => error.at(op.name().escape_debug()),
        })?;
        let inputs =
            inputs.iter().map(|input| self.value_of(&mut state.graph, input)).collect::<Result<Vec<_>>>()?;
        let outputs = match self.fold(&mut state, &op, &inputs, [&input_types, &types])? {
            Some(values) => values.into_iter().map(|value| state.graph.constant(value)).collect(),
            None => {
                let source = state.source;
                if let Some(source) = source {
                    state.graph.sources[source].recorded = true;
                }
                state.graph.push(op, inputs, types, source.into_iter().collect(), caller)
            }
        };
        Ok(outputs.into_iter().map(|id| self.tensor(&state.graph, id)).collect())
    }

    fn constant(self: Arc<Self>, value: HostTensor) -> Result<Tensor> {
        let mut state = self.state()?;
        let id = state.graph.constant(value);
        Ok(self.tensor(&state.graph, id))
    }

    fn read(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Reading {
        Box::pin(std::future::ready(self.read_blocking(tensor, caller)))
    }

    fn read_blocking(self: Arc<Self>, tensor: &Tensor, _: Caller) -> Result<HostTensor> {
        let mut state = self.state()?;
        let id = self.value_of(&mut state.graph, tensor)?;
        self.evaluate(&mut state, id)
    }

    fn records(&self) -> bool {
        true
    }
}
