//! Shaders as text: their validation, what they need from a caller, and their compilation to pipelines.

mod binding;
mod compiler;
mod interface;
mod wgsl;

pub(crate) use binding::{Binding, CallBuffer};
pub(crate) use compiler::{Compiler, Pipeline};
pub(crate) use interface::{Access, Interface, UsedBuffer};
pub use wgsl::{Wgsl, validate};
