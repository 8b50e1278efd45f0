//! Writes ONNX files that are made from a model's own: excerpts of it, and copies in mixed precision.
//!
//! Both edit the file's messages as they are, so that all which the importer does not read survives.

mod excerpt;
mod message;
mod model_file;
mod precision;
mod tags;

pub(crate) use excerpt::excerpt;
pub use excerpt::{Border, ExcerptNode};
pub use model_file::ModelFile;
pub use precision::{Converted, ConvertedNode, Converter, NodePrecision};
