//! Reads ONNX models and lowers them to Kernscope's tensor API. This crate knows nothing of devices.
//!
//! Loading checks a model's structure and copies no weights. Lowering happens later, once for each set of
//! input shapes, so every shape is concrete and the model's shape arithmetic folds away.
//!
//! ```
//! use kernscope_graph::Recorder;
//! use kernscope_onnx::Model;
//! use kernscope_tensor::{DType, TensorType};
//!
//! # let file: &[u8] = b"\x08\x08\x3a\x2f\x0a\x0f\x0a\x01x\x12\x01y\x22\x07Softmax\x5a\x17\x0a\x01x\x12\x12\
//! #     \x0a\x10\x08\x01\x12\x0c\x0a\x06\x12\x04rows\x0a\x02\x08\x03\x62\x03\x0a\x01y\x42\x02\x10\x11";
//! // The file holds one Softmax node. `Model::load` takes a path instead.
//! let model = Model::from_bytes(file)?;
//! assert_eq!(model.inputs()[0].to_string(), "f32[rows, 3]");
//!
//! let recorder = Recorder::without_folding();
//! let x = recorder.input(TensorType::new(DType::F32, [8, 3]))?;
//! let y = model.lower(&recorder, &[x.into()], &[])?.remove(0).into_tensor()?;
//! assert_eq!(y.ty().to_string(), "f32[8, 3]");
//!
//! let graph = recorder.finish(&[y])?;
//! assert_eq!(graph[graph.schedule()[0]].op.name(), "Softmax");
//! # Ok::<(), kernscope_tensor::Error>(())
//! ```

mod decoded_size;
mod external;
mod file;
#[cfg(test)]
mod fixture;
mod graph;
mod index_bounds;
mod inputs;
mod kept;
mod limits;
mod lower;
mod metadata;
mod model;
mod port;
mod proto;
mod sparse;
mod tensor;
mod write;

pub use external::{DataFiles, LinkPolicy};
pub use metadata::ModelMetadata;
pub use model::{Model, ModelNode};
pub use port::{Dim, Port};
pub use tensor::{parse_tensor, read_tensor, write_tensor};
pub use write::{
    Border, Converted, ConvertedNode, Converter, ExcerptNode, ModelFile, NodePrecision,
};
