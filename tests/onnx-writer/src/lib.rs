//! Writes the small ONNX files that Kernscope's tests run. It checks nothing, so it can write bad ones too.
//!
//! Tensors and nodes are written in a line notation. A mistake in it is a mistake in a test, and panics.
//!
//! | What | Notation |
//! |---|---|
//! | A tensor | `w f32[2,1] 0.5 -inf`: its name, its type and its elements |
//! | An input | `x f32[batch,2]`, or `x` alone to declare no type |
//! | A node | `y,z = Split x _ axis=1`, where `_` is an input that is left out |
//! | An operator | `Relu`, or `com.example::Scale` outside ONNX's own domain |
//! | An attribute | `1`, `1.0`, `[1,2]`, `[0.5,2.0]`, `text`, `@reference`, or a tensor as `f32[2]:0.5:3` |
//!
//! ```
//! use kernscope_onnx_writer::{GraphWriter, NodeWriter, TensorWriter};
//!
//! let file: Vec<u8> = GraphWriter::new()
//!     .input("x f32[batch,2]")
//!     .weight(TensorWriter::parse("bias f32[2] 0.5 1"))
//!     .node(NodeWriter::parse("y = Add x bias").named("shift"))
//!     .output("y")
//!     .model(17);
//! ```

mod graph;
mod message;
mod node;
mod tensor;

pub use graph::GraphWriter;
pub use node::NodeWriter;
pub use tensor::{TensorWriter, parse_tensor, parse_type};
