//! Runs launch plans on a device.

mod executor;
mod pipelines;
mod program;
pub(crate) mod trial;

pub(crate) use executor::Executor;
pub(crate) use program::{CallBuffers, GpuProgram};
