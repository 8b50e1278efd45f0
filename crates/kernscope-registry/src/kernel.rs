//! Kernels, the calls that they are offered, and the programs that they prepare.

use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_profiler::Lap;
use kernscope_tensor::{DType, Layout, Result, Shape, TensorType};

use crate::backend::Buffer;
use crate::deferred::DeferredCheck;

/// An input as a kernel sees it: elements of one type, laid out in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Input {
    /// The type of the elements.
    pub dtype: DType,
    /// Where each lies in the buffer.
    pub layout: Layout,
}

impl Input {
    /// Pairs an element type with a layout.
    pub fn new(dtype: DType, layout: Layout) -> Self {
        Self { dtype, layout }
    }

    /// A tensor that is stored densely in row-major order.
    pub fn dense(ty: &TensorType) -> Self {
        Self::new(ty.dtype, Layout::contiguous(&ty.shape))
    }

    /// The size of each axis.
    pub fn shape(&self) -> &Shape {
        self.layout.shape()
    }

    /// The element type and the shape.
    pub fn ty(&self) -> TensorType {
        TensorType::new(self.dtype, self.shape())
    }
}

/// An op on inputs of known layouts. Making one runs inference, so a kernel need validate nothing.
#[derive(Clone, Debug)]
pub struct Call {
    op: Op,
    inputs: Vec<Input>,
    outputs: Vec<TensorType>,
}

impl Call {
    /// Checks the inputs and infers the outputs.
    pub fn new(op: Op, inputs: Vec<Input>) -> Result<Self> {
        let outputs = op.infer(&inputs.iter().map(Input::ty).collect::<Vec<_>>())?;
        Ok(Self {
            op,
            inputs,
            outputs,
        })
    }

    /// The op.
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// The inputs, which may be any views.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The outputs, of which there is at least one. They are dense, and share no buffer with an input, except
    /// that [`Op::DynamicUpdateSlice`] may be given the buffer of a dense first input to update in place.
    pub fn outputs(&self) -> &[TensorType] {
        &self.outputs
    }
}

/// One way to compute some ops on one backend.
pub trait Kernel: Send + Sync {
    /// The name under which its reasons for declining are reported.
    fn name(&self) -> &str;

    /// Whether the op is of a kind that this kernel computes.
    fn handles(&self, op: &Op) -> bool;

    /// Whether to offer it this call. A kernel that exists for unusual calls alone says no to all others, and
    /// so adds nothing to their reasons for being declined.
    fn concerns(&self, call: &Call) -> bool {
        self.handles(call.op())
    }

    /// Starts the compilations that [`Kernel::prepare`] will wait for, where those run in the background. It returns
    /// whether the kernel expects to take the call, so that the kernels after it need not start theirs.
    fn start_compiling(&self, _call: &Call) -> bool {
        true
    }

    /// Does everything that needs no data, such as compiling. It is called from many threads at once,
    /// and never for a call whose outputs are all empty.
    fn prepare(&self, call: &Call) -> Result<Choice>;

    /// Whether a call that it declined is of its kind, so that a profile should name it. `is_runner_up` says that
    /// the very next kernel took the call.
    fn nearly_took(&self, _call: &Call, _is_runner_up: bool) -> bool {
        true
    }
}

/// A kernel's answer to a call.
pub enum Choice {
    /// It will compute the call with this program.
    Accepted(Arc<dyn Program>),
    /// It will not, for this reason.
    Declined(String),
}

/// A kernel that is ready to run one call, on any buffers, any number of times.
pub trait Program: Send + Sync {
    /// Queues the work. If there is a list of laps, it adds the time of each thing that it launches.
    ///
    /// A fault in the data that only the device can see comes back through the check.
    fn dispatch(
        &self,
        inputs: &[Buffer],
        outputs: &[Buffer],
        laps: Option<&mut Vec<Lap>>,
    ) -> Result<Option<DeferredCheck>>;

    /// The memory that a dispatch borrows beyond its inputs and outputs.
    fn scratch_bytes(&self) -> usize {
        0
    }
}
