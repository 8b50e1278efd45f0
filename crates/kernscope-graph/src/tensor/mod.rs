//! The tensor API, written once for tensors that are computed and tensors that are recorded.

pub mod builder;
mod decompose;
mod detection;
mod elementwise;
mod layers;
mod operators;
mod reductions;
mod shaping;

use std::{any::Any, fmt, panic::Location, pin::Pin, sync::Arc};

pub use elementwise::Operand;
use kernscope_tensor::{
    DType, Element, HostTensor, Result, Shape, TensorType, bail, ensure, error,
};
pub use layers::Attention;
pub use reductions::Axes;

use crate::ops::{self, Attributes, CustomOp, Op};

/// The place in the user's source that asked for an op.
pub type Caller = &'static Location<'static>;

/// The future value of a tensor. The transfer is under way whether or not this is polled.
pub type Reading = Pin<Box<dyn Future<Output = Result<HostTensor>> + Send>>;

/// What a [`Tensor`] belongs to: a device, which runs ops, or a recorder, which collects them.
pub trait Builder: Send + Sync {
    /// Runs or records an op, and returns its outputs.
    fn apply(self: Arc<Self>, op: Op, inputs: &[&Tensor], caller: Caller) -> Result<Vec<Tensor>>;

    /// Makes a tensor with the given value.
    fn constant(self: Arc<Self>, value: HostTensor) -> Result<Tensor>;

    /// Starts to fetch a tensor's value.
    fn read(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Reading;

    /// Fetches a tensor's value on the calling thread.
    fn read_blocking(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Result<HostTensor>;

    /// Whether ops are recorded. An op with inputs from both kinds of builder goes to the recorder.
    fn records(&self) -> bool;
}

/// An immutable array on a device. Clones and views share memory, which is freed when the last is dropped.
///
/// A method queues its work and returns at once; only reading waits. A fault that only the device can
/// see, such as an index out of range, is the error of reading any tensor that depends on it.
#[derive(Clone)]
pub struct Tensor(Arc<Inner<dyn Any + Send + Sync>>);

struct Inner<Handle: ?Sized> {
    ty: TensorType,
    builder: Arc<dyn Builder>,
    handle: Handle,
}

impl Tensor {
    /// The element type and the shape.
    pub fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.0.ty.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &Shape {
        &self.0.ty.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().rank()
    }

    /// Starts to copy the tensor to the host. The future works on any executor.
    #[track_caller]
    pub fn read(&self) -> Reading {
        self.builder().read(self, Location::caller())
    }

    /// Copies the tensor to the host, and blocks until it is there.
    #[track_caller]
    pub fn to_host(&self) -> Result<HostTensor> {
        self.builder().read_blocking(self, Location::caller())
    }

    /// Copies the elements to the host in row-major order. `T` must be the tensor's own type.
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.to_host()?.to_vec()
    }

    /// Copies the only element to the host. `T` must be the tensor's own type.
    #[track_caller]
    pub fn item<T: Element>(&self) -> Result<T> {
        ensure!(
            self.shape().elements() == 1,
            "{} is not a single element",
            self.ty()
        );
        Ok(self.to_vec()?[0])
    }

    /// Makes a tensor with the given value on the same device.
    pub fn beside(&self, value: HostTensor) -> Result<Self> {
        self.builder().constant(value)
    }

    /// Applies an op that a user defined.
    #[track_caller]
    pub fn custom(op: &CustomOp, inputs: &[&Self], attributes: Attributes) -> Result<Vec<Self>> {
        Op::from(ops::Custom {
            op: op.clone(),
            attributes,
        })
        .apply(inputs)
    }

    /// Applies a built-in op that has one output.
    #[track_caller]
    fn single(op: impl Into<Op>, inputs: &[&Self]) -> Result<Self> {
        let mut outputs = op.into().apply(inputs)?;
        outputs
            .pop()
            .ok_or_else(|| error!(Invalid, "the op gave no output"))
    }

    fn builder(&self) -> Arc<dyn Builder> {
        Arc::clone(&self.0.builder)
    }
}

impl Op {
    /// Runs or records the op. The methods of [`Tensor`] are all written in terms of this one.
    #[track_caller]
    pub fn apply(self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        self.apply_for(Location::caller(), inputs)
    }

    fn apply_for(self, caller: Caller, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let recorded = inputs.iter().find(|input| builder::is_recorded(input));
        let Some(owner) = recorded.or(inputs.first()) else {
            bail!(
                Invalid,
                "{} needs at least one input",
                self.name().escape_debug()
            );
        };
        owner.builder().apply(self, inputs, caller)
    }
}

impl fmt::Debug for Tensor {
    /// Prints the type only, so that it never waits for the device.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.ty())
    }
}

impl fmt::Display for Tensor {
    /// Reads the tensor and prints its values, or the reason why it could not be read.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if builder::is_recorded(self) {
            return write!(f, "{} (being recorded)", self.ty());
        }
        match self.to_host() {
            Ok(value) => value.fmt(f),
            Err(error) => write!(f, "{} (unreadable: {error})", self.ty()),
        }
    }
}
