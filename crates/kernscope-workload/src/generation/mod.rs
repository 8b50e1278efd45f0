//! Language models that are given a prompt: finding their files, loading them, and the tasks on a generation.

mod loading;
mod source;
mod tasks;

pub use loading::LoadedTextModel;
pub use source::ExportSource;
pub use tasks::{GenerationReference, GenerationTask};
