//! Lowers a model on inputs of some shapes without running it, to see how far it gets.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use kernscope_graph::{
    CustomOp, Graph, NodeDetails, NodeSource, Op, RecordedLoop, Recorder, Target, Tensor, Value,
    Visit, Visitor,
};
use kernscope_tensor::{Error, ErrorKind, HostTensor, Result, Shape, TensorType, error};

/// Folding this many bytes is as much work as lowering a node.
const BYTES_PER_NODE: usize = 2048;
/// A constant of at most this many integers may be a shape.
const MAX_SHAPE_ELEMENTS: usize = 8;

/// An input of a dry run. With its value known, branches, shapes and indices that depend on it are tried too.
pub(super) enum DryInput {
    Value(HostTensor),
    Type(TensorType),
}

pub(super) struct DryRun {
    /// The nodes that were lowered. One in a loop counts once, or else a longer input would seem to get further.
    pub(super) nodes: usize,
    /// The work that it took, in nodes.
    pub(super) work: usize,
    pub(super) end: DryRunEnd,
}

pub(super) enum DryRunEnd {
    /// The model takes the inputs, and its outputs have these shapes where they are tensors.
    Outputs(Vec<Option<Shape>>),
    /// The model takes them as far as it can be followed without running kernels.
    NeedsData,
    Refused(RefusingNode),
    /// It stopped for a reason that other sizes will not cure, or it ran out of work.
    Stopped,
}

/// The node at which a dry run failed.
#[derive(Clone, Default)]
pub(super) struct RefusingNode {
    /// The names of its operands, and of those of the functions and subgraphs around it.
    pub(super) reads: Vec<String>,
    /// The sizes of its operands' axes, and the numbers in operands that may be shapes.
    pub(super) sizes: Vec<usize>,
    /// The number of elements that each operand has or, if it may be a shape, describes.
    pub(super) element_counts: Vec<usize>,
    /// Whether it took its operands' shapes but not their values, as with an index out of range.
    pub(super) refused_values: bool,
}

/// `inputs` is in the order of the model's ports.
pub(super) fn dry_run(
    model: &kernscope_onnx::Model,
    custom_ops: &[CustomOp],
    inputs: Vec<Option<DryInput>>,
    work_limit: usize,
) -> DryRun {
    let target = Arc::new(FoldingOnly::default());
    let visitor = CountingVisitor {
        recorder: Recorder::new(target.clone()),
        target: &target,
        work_limit,
        lowered: RefCell::default(),
        refusing: RefCell::default(),
    };
    let placeholder = |input| match input {
        Some(DryInput::Value(value)) => visitor.weight("", value).map(Value::from),
        Some(DryInput::Type(ty)) => visitor.recorder.input(ty).map(Value::from),
        None => Ok(Value::Absent),
    };
    let inputs: Result<Vec<_>> = inputs.into_iter().map(placeholder).collect();
    let end = match inputs.and_then(|inputs| model.lower(&visitor, &inputs, custom_ops)) {
        Ok(outputs) => DryRunEnd::Outputs(outputs.into_iter().map(shape_of).collect()),
        Err(_) if target.needs_data.load(Ordering::Relaxed) => DryRunEnd::NeedsData,
        Err(error) => match visitor.refusing.take() {
            Some(node) if error.kind() == ErrorKind::Invalid => DryRunEnd::Refused(node),
            _ => DryRunEnd::Stopped,
        },
    };
    DryRun {
        nodes: visitor.lowered.take().len(),
        work: target.work.load(Ordering::Relaxed),
        end,
    }
}

fn shape_of(value: Value) -> Option<Shape> {
    Some(value.into_tensor().ok()?.shape().clone())
}

/// A target that folds constants, and runs nothing.
#[derive(Default)]
struct FoldingOnly {
    work: AtomicUsize,
    needs_data: AtomicBool,
    refused_values: AtomicBool,
}

impl FoldingOnly {
    fn refuse_to_run(&self) -> Error {
        self.needs_data.store(true, Ordering::Relaxed);
        error!(Unsupported, "a dry run computes no values")
    }
}

impl Target for FoldingOnly {
    fn evaluate(&self, op: &Op, inputs: &[HostTensor]) -> Result<Vec<HostTensor>> {
        let outputs = kernscope_cpu::evaluate(op, inputs)
            .inspect_err(|_| self.refused_values.store(true, Ordering::Relaxed))?;
        let bytes: usize = outputs.iter().map(|output| output.ty().bytes()).sum();
        self.work
            .fetch_add(bytes / BYTES_PER_NODE, Ordering::Relaxed);
        Ok(outputs)
    }

    fn decomposes(&self, _: &Op) -> bool {
        false
    }

    fn keeps_f32(&self, _: &str, _: &str, _: &NodeDetails) -> bool {
        false
    }

    fn read(&self, _: usize, _: Option<&NodeSource>) -> Result<HostTensor> {
        Err(self.refuse_to_run())
    }

    fn run(&self, _: Graph) -> Result<()> {
        Err(self.refuse_to_run())
    }

    fn repeat(&self, _: RecordedLoop) -> Result<Vec<TensorType>> {
        Err(self.refuse_to_run())
    }
}

/// Passes nodes on to a recorder, counts them, and describes the one that fails. It has loops unrolled, since
/// replaying one would take a run.
struct CountingVisitor<'a> {
    recorder: Arc<Recorder>,
    target: &'a FoldingOnly,
    work_limit: usize,
    lowered: RefCell<HashSet<String>>,
    refusing: RefCell<Option<RefusingNode>>,
}

impl CountingVisitor<'_> {
    fn describe(&self, visit: &Visit<'_>) -> RefusingNode {
        let mut node = RefusingNode {
            refused_values: self.target.refused_values.load(Ordering::Relaxed),
            ..RefusingNode::default()
        };
        for operand in visit.inputs.iter().flat_map(Value::tensors) {
            let sizes = self.as_shape(operand).unwrap_or(operand.shape().clone());
            node.sizes.extend(sizes.iter());
            node.element_counts.push(sizes.elements());
        }
        node
    }

    /// The numbers in a short list of constant integers. The 0 and -1 of a `Reshape` count as 1.
    fn as_shape(&self, operand: &Tensor) -> Option<Shape> {
        let shape = operand.shape();
        let is_short_list = shape.rank() == 1 && shape.elements() <= MAX_SHAPE_ELEMENTS;
        if !is_short_list || !operand.dtype().is_integer() {
            return None;
        }
        let value = self.recorder.constant_value(operand)?;
        let sizes = value.scalars().map(|number| number.to_i128().max(1));
        sizes.map(|size| usize::try_from(size).ok()).collect()
    }
}

impl Visitor for CountingVisitor<'_> {
    fn weight(&self, name: &str, value: HostTensor) -> Result<Tensor> {
        self.recorder.weight(name, value)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.recorder.entropy()
    }

    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        if self.target.work.fetch_add(1, Ordering::Relaxed) > self.work_limit {
            return Err(error!(Unsupported, "the dry run is too long"));
        }
        let outputs = self.recorder.node(visit);
        if outputs.is_ok() {
            self.lowered.borrow_mut().insert(visit.name.to_owned());
        } else {
            // An error passes through the innermost node first.
            let mut refusing = self.refusing.borrow_mut();
            let node = refusing.get_or_insert_with(|| self.describe(visit));
            node.reads.extend_from_slice(visit.input_names);
        }
        outputs
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        self.node(visit)
    }
}
