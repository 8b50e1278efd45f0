//! Completes a kernel's `.wgsl` file with what depends on the call.
//!
//! A file holds the algorithm, and its first comment lists the generated symbols that it expects. It reads sizes
//! from `params`, and tensors through `load_*` and `store_*` functions, which hide strides, packing and fused
//! expressions. A [`ShaderBuilder`] generates those and appends them to the file, so errors point at the file's
//! own lines. Sizes are run-time parameters, so a new shape seldom compiles anything, and no text from a model ever
//! enters a shader.
//!
//! The `.wgsl` files here are a library of functions that any shader may call. `tests/snapshots/` has some
//! shaders as they are after expansion.

mod access;
mod barriers;
mod builder;
mod epilogue;
mod expression;
mod launch_plan;
mod pairs;
mod placement;
mod prologue;
mod subnormals;
mod tensor;
mod text;

pub(crate) use builder::{ShaderBuilder, THREADS};
pub(crate) use epilogue::BoundEpilogue;
pub(crate) use expression::{missing_arithmetic, shader_type};
pub(crate) use launch_plan::{
    Candidate, ErrorDecoder, LaunchPlan, LaunchPlanner, Shader, ShaderLoop,
};
pub(crate) use pairs::is_in_pairs;
pub(crate) use placement::Placement;
pub(crate) use tensor::{ShaderTensor, as_bits};
pub(crate) use text::{ShaderText, WgslFile, wgsl};

pub(crate) use crate::shader::CallBuffer;
