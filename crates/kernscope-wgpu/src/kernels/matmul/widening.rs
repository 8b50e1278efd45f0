//! Copies the operands of a convolution to scratch memory in which a pixel is a whole number of aligned vec4s.
//!
//! Three colours become four. That is a third more to multiply, but far quicker than gathering single elements.

use kernscope_registry::Input;
use kernscope_tensor::{DType, Layout, Result};

use super::convolution::{Convolution, filter_by_tap};
use super::problem::{MatmulProblem, OperandForm};
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, shader_type, wgsl};
use crate::device::{Capabilities, Technique};

/// The least number of multiplications, for each compute unit, that makes up for two more dispatches.
const MIN_MULTIPLICATIONS_PER_UNIT: usize = 1 << 18;

/// Adds the copies if they are worth their time, and has the problem read from them.
pub(super) fn widen(
    capabilities: &Capabilities,
    problem: &mut MatmulProblem<'_>,
    plan: &mut LaunchPlan,
) -> Result<()> {
    let OperandForm::Convolution(Convolution::Pixels(_)) = problem.form else {
        return Ok(());
    };
    let sizes = problem.sizes();
    let dtype = problem.dtype();
    let channels = problem.a.extent(3);

    let has_whole_vec4s = channels.is_multiple_of(4);
    let padded_channels = channels.next_multiple_of(4);
    let is_aligned = has_whole_vec4s && problem.a.has_aligned_vec4s();
    let is_large =
        sizes.multiplications() >= MIN_MULTIPLICATIONS_PER_UNIT * capabilities.compute_units;
    let is_worthwhile = !is_aligned && is_large && channels > 2 && problem.a.extent(2) > 0;
    if !is_worthwhile || !capabilities.switches.allows(Technique::Padding) {
        return Ok(());
    }
    let (buffer, x) = copy(capabilities, &problem.a, problem.a.extent(2), dtype, plan)?;
    problem.a = ShaderTensor::new(buffer, &Input::new(dtype, x), &[1, 2, 3]);
    if !has_whole_vec4s {
        let (buffer, filter) = copy(
            capabilities,
            &filter_by_tap(problem.call)?,
            padded_channels,
            dtype,
            plan,
        )?;
        problem.b = ShaderTensor::new(
            buffer,
            &Input::new(dtype, filter.slice(3, 0, sizes.n, 1)?),
            &[1, 3],
        );
    }
    Ok(())
}

/// A copy with `height` values of the third coordinate, and whole vec4s along the fourth.
fn copy(
    capabilities: &Capabilities,
    operand: &ShaderTensor,
    height: usize,
    dtype: DType,
    plan: &mut LaunchPlan,
) -> Result<(CallBuffer, Layout)> {
    let [groups, matrices, rows, columns] = operand.extents();
    let wide = Layout::contiguous([groups, matrices, height, columns.next_multiple_of(4)]);
    let buffer = plan.add_scratch(wide.span() * dtype.size());

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("widening"));
    builder.alias("Element", shader_type(dtype));
    builder.load_vec4("x", operand);
    builder.store_vec4(
        "y",
        &ShaderTensor::new(buffer, &Input::new(dtype, wide.clone()), &[]),
    );
    let vec4s = columns.div_ceil(4);
    builder.size("matrices", matrices);
    builder.size("rows", rows);
    builder.size("columns", columns);
    builder.size("height", height);
    builder.size("vec4s", vec4s);
    plan.shaders
        .push(builder.dispatch_threads(wide.span() / 4)?);
    Ok((buffer, wide))
}
