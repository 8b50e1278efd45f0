//! Shaders as text: their validation, what they need from a caller, and their compilation to pipelines.

mod binding;
#[cfg_attr(target_family = "wasm", path = "browser_compilation.rs")]
mod compilation;
mod compiler;
mod interface;
mod wgsl;

pub(crate) use binding::{Binding, CallBuffer};
pub(crate) use compiler::{Compiler, Pipeline};
pub(crate) use interface::{Access, Interface, UsedBuffer};
pub use wgsl::{Wgsl, validate};
