//! The builder that collects ops into graphs, and folds those whose inputs are constant.

mod loops;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};

use kernscope_tensor::{DType, DataId, HostTensor, Result, TensorType, bail, ensure, error};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::details::NodeDetails;
use crate::graph::{Graph, NodeSource, Origin, ValueId};
use crate::limits::check_waits;
use crate::loops::{RecordedLoop, Repetition};
use crate::ops::{Expr, Function, Op, View};
use crate::tensor::{Builder, Caller, Reading, Tensor, builder};
use crate::value::Value;
use crate::visit::{Visit, Visitor};

/// An op on constants is folded if it moves at most this many bytes and does at most this many FLOPs.
/// That covers shape arithmetic and small tables. Large weights stay as they are, so that the plans for
/// all shapes share one upload.
pub const FOLD_LIMIT: u64 = 4 << 20;
/// A view costs nothing at run time, so it is folded only if it is as small as a shape.
const VIEW_FOLD_LIMIT: u64 = 4 << 10;
/// The same for a view of what is no weight. No other plan shares that, and the ops that follow can then be folded too.
const TABLE_VIEW_FOLD_LIMIT: u64 = 64 << 10;
/// An op's input counts as constant through this many views that have not been folded.
const MAX_FOLDED_VIEWS: usize = 8;
/// The bytes that folding may add to one graph. Past it, ops on constants are left to the device.
const FOLD_BUDGET: usize = 256 << 20;

/// The tensors of one recording, each counted in every segment that it lives in. This bounds its memory.
const MAX_TENSORS: usize = 4_000_000;

/// What a [`Recorder`] asks of the runtime that will run its graphs.
pub trait Target: Send + Sync {
    /// Computes an op on the host.
    fn evaluate(&self, op: &Op, inputs: &[HostTensor]) -> Result<Vec<HostTensor>>;

    /// Whether a composite op should be recorded as its parts, because no kernel computes it whole.
    fn decomposes(&self, op: &Op) -> bool;

    /// Whether a node of the source model should compute in `f32` what it declares in a 16-bit float.
    fn keeps_f32(&self, name: &str, operator: &str, details: &NodeDetails) -> bool;

    /// The value of an input of the segment that is being recorded, which then holds only for that value.
    fn read(&self, input: usize, reader: Option<&NodeSource>) -> Result<HostTensor>;

    /// Runs a segment that has ended. Its outputs are the inputs of the next.
    fn run(&self, segment: Graph) -> Result<()>;

    /// Runs a segment that is a loop, and gives the types of the loop's results.
    fn repeat(&self, segment: RecordedLoop) -> Result<Vec<TensorType>>;
}

/// Records the ops that are applied to its tensors.
///
/// Reading a tensor that has yet to be computed ends a *segment*: the ops so far become a graph, which the
/// [`Target`] runs, and every tensor that is still alive becomes an input of the next graph. So code that
/// is being recorded should drop the tensors that it is done with.
pub struct Recorder {
    target: Option<Arc<dyn Target>>,
    /// `None` once the last graph has been taken.
    state: Mutex<Option<State>>,
}

#[derive(Default)]
struct State {
    graph: Graph,
    /// One for each value of the graph that was handed out as a tensor.
    handles: Vec<Weak<Handle>>,
    /// The sources that are being lowered, outermost first.
    open_sources: Vec<usize>,
    folded_bytes: usize,
    /// While a loop's body is being recorded, how many of the graph's inputs come from outside the loop.
    inputs_before_body: Option<usize>,
    waits: usize,
    /// The results of folding.
    folded: HashSet<DataId>,
    tensors: usize,
}

struct Handle {
    /// The tensor's value in the present segment.
    id: Mutex<ValueId>,
    /// What reading it gave, so that no later segment waits for it again.
    read: OnceLock<HostTensor>,
}

impl Recorder {
    /// A recorder that folds constants, and can give the value of a recorded tensor.
    pub fn new(target: Arc<dyn Target>) -> Arc<Self> {
        Arc::new(Self {
            target: Some(target),
            state: Mutex::new(Some(State::default())),
        })
    }

    /// A recorder that keeps every op as it was applied, and can give only the values of constants.
    pub fn without_folding() -> Arc<Self> {
        Arc::new(Self {
            target: None,
            state: Mutex::new(Some(State::default())),
        })
    }

    /// Declares the next input.
    pub fn input(self: &Arc<Self>, ty: TensorType) -> Result<Tensor> {
        ty.shape.check()?;
        let mut state = self.state()?;
        let id = state.graph.input(ty);
        Ok(self.tensor(&mut state, id))
    }

    /// The value of one of its tensors, if that is a weight or has been folded.
    pub fn constant_value(&self, tensor: &Tensor) -> Option<HostTensor> {
        let id = self.handle(tensor)?.id();
        self.state().ok()?.graph.stored_value(id).cloned()
    }

    /// Ends the recording, and returns its last segment: the graph that computes `outputs`.
    pub fn finish(&self, outputs: &[Tensor]) -> Result<Graph> {
        let mut graph = std::mem::take(&mut self.state()?.graph);
        *self.state.lock() = None;
        let outputs = outputs
            .iter()
            .map(|output| self.value_of(&mut graph, output))
            .collect::<Result<Vec<_>>>()?;
        graph.set_outputs(outputs);
        Ok(graph)
    }

    fn state(&self) -> Result<MappedMutexGuard<'_, State>> {
        MutexGuard::try_map(self.state.lock(), Option::as_mut)
            .map_err(|_| error!(Invalid, "the tensor belongs to a recording that has ended"))
    }

    fn tensor(self: &Arc<Self>, state: &mut State, id: ValueId) -> Tensor {
        let handle = Arc::new(Handle {
            id: id.into(),
            read: OnceLock::new(),
        });
        state.tensors += 1;
        state.handles.push(Arc::downgrade(&handle));
        builder::tensor(state.graph.ty(id).clone(), self.clone(), handle)
    }

    fn handle<'t>(&self, tensor: &'t Tensor) -> Option<&'t Arc<Handle>> {
        builder::handle(tensor, self)
    }

    fn value_of(&self, graph: &mut Graph, tensor: &Tensor) -> Result<ValueId> {
        if let Some(handle) = self.handle(tensor) {
            return Ok(handle.id());
        }
        ensure!(
            !builder::is_recorded(tensor),
            "the tensor belongs to another recording"
        );
        Ok(graph.value(tensor.ty().clone(), Origin::Captured(tensor.clone())))
    }

    /// Computes an op now if its inputs are constant and it is cheap.
    fn fold(
        &self,
        state: &mut State,
        op: &Op,
        inputs: &[ValueId],
        input_types: &[TensorType],
        output_types: &[TensorType],
    ) -> Result<Option<Vec<HostTensor>>> {
        let Some(target) = &self.target else {
            return Ok(None);
        };
        // An empty result needs no input. Folding it lets a large one, such as the positions along a long axis, die.
        let is_empty = output_types.iter().all(|ty| ty.bytes() == 0);
        if is_empty && input_types.iter().any(|ty| ty.bytes() as u64 > FOLD_LIMIT) {
            let empty = |ty: &TensorType| HostTensor::from_bytes(ty.clone(), Vec::new());
            return output_types
                .iter()
                .map(empty)
                .collect::<Result<_>>()
                .map(Some);
        }
        // Elementwise work on a broadcast is left to a plan, which does it once for all that repeats.
        let takes_views = !matches!(op, Op::View(_) | Op::Map(_));
        let mut constants = Vec::new();
        for &input in inputs {
            match ViewedConstant::find(&state.graph, input) {
                Some(constant) if constant.views.is_empty() => constants.push(constant),
                Some(table) if takes_views && table.is_small() => constants.push(table),
                _ => return Ok(None),
            }
        }
        let cost = op.cost(input_types, output_types);
        let bytes = output_types.iter().map(TensorType::bytes).sum::<usize>();
        let limit = match op {
            // A table may start as one number, but other broadcasts would only be larger.
            Op::View(_) if input_types[0].shape.elements() == 1 => TABLE_VIEW_FOLD_LIMIT,
            Op::View(View::Broadcast(_)) => VIEW_FOLD_LIMIT,
            Op::View(_) if state.folded.contains(&constants[0].stored.data_id()) => {
                TABLE_VIEW_FOLD_LIMIT
            }
            Op::View(_) => VIEW_FOLD_LIMIT,
            _ => FOLD_LIMIT,
        };
        let is_cheap = cost.flops.max(cost.bytes).max(bytes as u64) <= limit;
        // A plan may multiply quantised weights as they are. If it does not, it folds their widening itself.
        let widens_weights = *op == Op::Map(Expr::unary(Function::Cast(DType::I32)))
            && matches!(input_types[0].dtype, DType::U8 | DType::I8)
            && input_types[0].bytes() as u64 > VIEW_FOLD_LIMIT;
        // Weights of the narrow types stay as small as they are in the file.
        let reads_narrow_weights = input_types
            .iter()
            .any(|ty| ty.dtype.is_narrow() && ty.bytes() as u64 > VIEW_FOLD_LIMIT);
        if widens_weights || reads_narrow_weights {
            return Ok(None);
        }
        if !is_cheap || state.folded_bytes + bytes > FOLD_BUDGET || matches!(op, Op::Custom(_)) {
            return Ok(None);
        }
        state.folded_bytes += bytes;
        let mut values = Vec::new();
        for constant in constants {
            let mut value = constant.stored;
            for view in constant.views {
                value = target.evaluate(&view, &[value])?.swap_remove(0);
            }
            values.push(value);
        }
        let results = target.evaluate(op, &values)?;
        state.folded.extend(results.iter().map(HostTensor::data_id));
        Ok(Some(results))
    }

    /// The value of a tensor. If it has yet to be computed, this ends the segment and has it run.
    fn fetch(&self, handle: &Handle) -> Result<HostTensor> {
        if let Some(value) = self.state()?.graph.stored_value(handle.id()) {
            return Ok(value.clone());
        }
        ensure!(
            self.state()?.may_read(handle.id()),
            "a value is needed that may differ from trip to trip"
        );
        let Some(target) = &self.target else {
            bail!(Unsupported, "a value is needed, but only its type is known");
        };
        // Once a segment has ended, every live tensor is an input of the next.
        let input = loop {
            if let &Origin::Input(input) = self.state()?.graph.origin(handle.id()) {
                break input;
            }
            self.run_or_end(|state| {
                state.waits += 1;
                check_waits(state.waits)?;
                target.run(state.end_segment())
            })?;
        };
        target.read(input, self.state()?.innermost_source())
    }

    /// Has the target run a segment. If that fails, the next segment has no inputs, so the recording ends: code that
    /// ignores the error must not go on.
    fn run_or_end<T>(&self, run: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let outcome = run(&mut *self.state()?);
        if outcome.is_err() {
            *self.state.lock() = None;
        }
        outcome
    }
}

/// A constant, and the views of it that have not been folded.
struct ViewedConstant {
    stored: HostTensor,
    /// In the order in which they apply.
    views: Vec<Op>,
    /// The size of the largest of them, or of the constant.
    most_bytes: usize,
}

impl ViewedConstant {
    fn find(graph: &Graph, mut value: ValueId) -> Option<Self> {
        let mut views = Vec::new();
        let mut most_bytes = graph.ty(value).bytes();
        while views.len() < MAX_FOLDED_VIEWS
            && let Some(node) = graph.producer(value)
            && matches!(node.op, Op::View(_))
        {
            views.insert(0, node.op.clone());
            value = node.inputs[0];
            most_bytes = most_bytes.max(graph.ty(value).bytes());
        }
        Some(Self {
            stored: graph.stored_value(value)?.clone(),
            views,
            most_bytes,
        })
    }

    fn is_small(&self) -> bool {
        self.most_bytes as u64 <= TABLE_VIEW_FOLD_LIMIT
    }
}

impl Handle {
    fn id(&self) -> ValueId {
        *self.id.lock()
    }
}

impl State {
    fn innermost_source(&self) -> Option<&NodeSource> {
        let &index = self.open_sources.last()?;
        Some(&self.graph.sources[index])
    }

    fn open_source(&mut self, name: &str, operator: &str, details: &Arc<NodeDetails>) {
        self.open_sources.push(self.graph.sources.len());
        self.graph.sources.push(NodeSource {
            name: name.to_owned(),
            operator: operator.to_owned(),
            details: details.clone(),
            folded: false,
            recorded: false,
        });
    }

    /// Takes the graph so far, and moves the live tensors and the open sources to a new one.
    fn end_segment(&mut self) -> Graph {
        let mut ended = std::mem::take(&mut self.graph);
        let mut outputs = Vec::new();
        self.handles.retain(|handle| {
            let Some(handle) = handle.upgrade() else {
                return false;
            };
            let mut id = handle.id.lock();
            *id = if let Some(value) = ended.stored_value(*id) {
                self.graph.constant(value.clone())
            } else {
                outputs.push(*id);
                self.graph.input(ended.ty(*id).clone())
            };
            true
        });
        self.tensors += self.handles.len();
        for index in std::mem::take(&mut self.open_sources) {
            let source = &ended.sources[index];
            self.open_source(&source.name, &source.operator, &source.details);
        }
        ended.set_outputs(outputs);
        ended
    }
}

impl Visitor for Arc<Recorder> {
    fn weight(&self, _: &str, value: HostTensor) -> Result<Tensor> {
        self.clone().constant(value)
    }

    fn entropy(&self) -> Result<Tensor> {
        let mut state = self.state()?;
        let id = state
            .graph
            .value(TensorType::new(DType::U32, [2]), Origin::Entropy);
        Ok(self.tensor(&mut state, id))
    }

    /// The ops that the node applies get it as their source.
    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let name = visit.name;
        let operator = visit.operator;
        self.state()?.open_source(name, operator, visit.details);
        let in_f32 = self
            .target
            .as_ref()
            .is_some_and(|target| target.keeps_f32(name, operator, visit.details));
        let outputs = (visit.lower)(self, visit.inputs, in_f32);
        let index = self
            .state()
            .ok()
            .and_then(|mut state| state.open_sources.pop());
        let outputs = outputs.map_err(|error| error.at(visit.place()))?;
        let folded = outputs
            .iter()
            .flat_map(Value::tensors)
            .all(|x| self.constant_value(x).is_some());
        let mut state = self.state()?;
        if let Some(index) = index {
            state.graph.sources[index].folded = folded;
        }
        Ok(outputs)
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        self.node(visit)
    }

    fn repeat(&self, repetition: &Repetition<'_>) -> Result<Option<Vec<Tensor>>> {
        self.record_loop(repetition)
    }
}

impl Builder for Recorder {
    fn apply(self: Arc<Self>, op: Op, inputs: &[&Tensor], caller: Caller) -> Result<Vec<Tensor>> {
        if let Some(target) = &self.target
            && op.is_composite()
            && target.decomposes(&op)
        {
            return Ok(vec![op.decompose(inputs, caller)?]);
        }
        let mut state = self.state()?;
        if state.tensors > MAX_TENSORS {
            bail!(Unsupported, "a run may make at most {MAX_TENSORS} tensors");
        }
        let input_types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
        let types = op
            .infer(&input_types)
            .map_err(|error| match state.open_sources.last() {
                Some(_) => error,
                None => error.at(op.name().escape_debug()),
            })?;
        let inputs = inputs
            .iter()
            .map(|input| self.value_of(&mut state.graph, input))
            .collect::<Result<Vec<_>>>()?;
        let outputs = match self.fold(&mut state, &op, &inputs, &input_types, &types)? {
            Some(values) => values
                .into_iter()
                .map(|value| state.graph.constant(value))
                .collect(),
            None => {
                let source = state.open_sources.last().copied();
                if let Some(source) = source {
                    state.graph.sources[source].recorded = true;
                }
                state
                    .graph
                    .push(op, inputs, types, source.into_iter().collect(), caller)
            }
        };
        Ok(outputs
            .into_iter()
            .map(|id| self.tensor(&mut state, id))
            .collect())
    }

    fn constant(self: Arc<Self>, value: HostTensor) -> Result<Tensor> {
        let mut state = self.state()?;
        let id = state.graph.constant(value);
        Ok(self.tensor(&mut state, id))
    }

    fn read(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Reading {
        Box::pin(std::future::ready(self.read_blocking(tensor, caller)))
    }

    fn read_blocking(self: Arc<Self>, tensor: &Tensor, _: Caller) -> Result<HostTensor> {
        let handle = self
            .handle(tensor)
            .ok_or_else(|| error!(Invalid, "the tensor is not of this recording"))?;
        if let Some(value) = handle.read.get() {
            return Ok(value.clone());
        }
        let value = self.fetch(handle)?;
        Ok(handle.read.get_or_init(|| value).clone())
    }

    fn records(&self) -> bool {
        true
    }
}
