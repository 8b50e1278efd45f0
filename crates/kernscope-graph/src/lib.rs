//! Kernscope's operations, the tensor API that is written over them, and graphs of them.
//!
//! An [`Op`] knows its result's type and its cost, but not how to run. A [`Tensor`] hands each op to
//! its [`Builder`]: a device runs it, and a [`Recorder`] adds it to a [`Graph`].
//!
//! ```
//! use kernscope_tensor::{DType, TensorType};
//! use kernscope_graph::Recorder;
//!
//! let recorder = Recorder::without_folding();
//! let x = recorder.input(TensorType::new(DType::F32, [8, 16]))?;
//! let scores = x.matmul(&x.transpose(0, 1)?)?.softmax(-1)?;
//! assert_eq!(scores.ty().to_string(), "f32[8, 8]");
//!
//! let graph = recorder.finish(&[scores])?;
//! let names: Vec<_> = graph.schedule().iter().map(|&id| graph[id].op.name()).collect();
//! assert_eq!(names, ["Transpose", "MatMul", "Softmax"]);
//! # Ok::<(), kernscope_tensor::Error>(())
//! ```

mod details;
mod graph;
mod limits;
mod loops;
pub mod ops;
mod recorder;
mod tensor;
mod value;
mod visit;
mod weight;

pub use details::NodeDetails;
pub use graph::{Graph, Node, NodeId, NodeSource, Origin, ValueId};
pub use limits::{check_visits, check_waits};
pub use loops::{LoopBody, LoopCondition, RecordedLoop, Repetition};
pub use ops::{
    Arg, Attribute, Attributes, Cost, CustomOp, Expr, Function, Op, OpKind, Pooling, Reduction,
    Rounding, Scoring, Slide, Tally, TensorStatistics, Term, View, Window,
};
pub use recorder::{FOLD_LIMIT, Recorder, Target};
pub use tensor::{Attention, Axes, Builder, Caller, Operand, Reading, Tensor, builder};
pub use value::Value;
pub use visit::{Lowering, Visit, Visitor};
pub use weight::{Derivation, DerivedWeight, Weight, WeightId};
