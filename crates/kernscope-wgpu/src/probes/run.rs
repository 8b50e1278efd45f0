//! Runs a probe's shader and waits for its result.

use std::sync::Arc;

use kernscope_registry::{Backend, Buffer, Program};
use kernscope_tensor::{Bytes, Result};

use crate::codegen::{LaunchPlan, Shader};
use crate::execution::{Executor, GpuProgram};

/// Compiles and dispatches a shader that has one output, and returns that output's bytes.
pub(super) fn run_once(
    executor: &Arc<Executor>,
    shader: Shader,
    inputs: &[Buffer],
    output_bytes: usize,
) -> Result<Bytes> {
    run_plan(executor, shader.into(), inputs, output_bytes)
}

/// The same for a whole launch plan.
pub(super) fn run_plan(
    executor: &Arc<Executor>,
    plan: LaunchPlan,
    inputs: &[Buffer],
    output_bytes: usize,
) -> Result<Bytes> {
    let output = [executor.allocate_for_probe(output_bytes)?];
    GpuProgram::new(executor, plan)?.dispatch(inputs, &output, None)?;
    let data = executor.read(&output[0], output_bytes)?;
    executor.submit(true)?;
    kernscope_platform::block_on(data)
}
