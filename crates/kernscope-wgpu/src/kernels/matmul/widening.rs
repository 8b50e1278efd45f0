//! Copies the operands of a convolution to scratch memory in which a pixel is a whole number of aligned quads.
//!
//! Three colours become four. That is a third more to multiply, but far quicker than gathering single elements.

use kernscope_registry::Input;
use kernscope_tensor::{DType, Layout, Result};

use super::convolution::{Convolution, filter_by_tap};
use super::problem::{Form, Problem, Sizes};
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, shader_type, wgsl};
use crate::device::{Capabilities, Technique};

/// The least number of multiplications, for each compute unit, that makes up for two more dispatches.
const MUCH_WORK: usize = 1 << 18;

/// Adds the copies if they are worth their time, and has the problem read from them.
pub(super) fn widen(
    capabilities: &Capabilities,
    problem: &mut Problem<'_>,
    plan: &mut LaunchPlan,
) -> Result<()> {
    let Form::Convolution(Convolution::Pixels(_)) = problem.form else {
        return Ok(());
    };
    let Sizes { batches, m, n, k } = problem.sizes();
    let dtype = problem.call.inputs()[0].dtype;
    let channels = problem.a.extent(3);
    let work = [m, n, k].into_iter().fold(batches, usize::saturating_mul);
    let is_whole = channels.is_multiple_of(4);
    let wider = channels.next_multiple_of(4);
    let pays =
        channels > 2 && problem.a.extent(2) > 0 && work >= MUCH_WORK * capabilities.compute_units;
    if is_whole && problem.a.has_aligned_quads()
        || !pays
        || !capabilities.switches.allows(Technique::Padding)
    {
        return Ok(());
    }
    let (buffer, x) = copy(capabilities, &problem.a, problem.a.extent(2), dtype, plan)?;
    problem.a = ShaderTensor::new(buffer, &Input::new(dtype, x), &[1, 2, 3]);
    if !is_whole {
        let (buffer, filter) = copy(
            capabilities,
            &filter_by_tap(problem.call)?,
            wider,
            dtype,
            plan,
        )?;
        problem.b = ShaderTensor::new(
            buffer,
            &Input::new(dtype, filter.slice(3, 0, n, 1)?),
            &[1, 3],
        );
    }
    Ok(())
}

/// A copy with `height` values of the third coordinate, and whole quads along the fourth.
fn copy(
    capabilities: &Capabilities,
    operand: &ShaderTensor,
    height: usize,
    dtype: DType,
    plan: &mut LaunchPlan,
) -> Result<(CallBuffer, Layout)> {
    let [groups, matrices, rows, columns] = [0, 1, 2, 3].map(|group| operand.extent(group));
    let wide = Layout::contiguous([groups, matrices, height, columns.next_multiple_of(4)]);
    let buffer = plan.add_scratch(wide.span() * dtype.size());

    let mut source = ShaderBuilder::new(capabilities, wgsl!("widening"));
    source.alias("Element", shader_type(dtype));
    source.load_quads("x", operand);
    source.store_quads(
        "y",
        &ShaderTensor::new(buffer, &Input::new(dtype, wide.clone()), &[]),
    );
    let quads = columns.div_ceil(4);
    let sizes = [
        ("matrices", matrices),
        ("rows", rows),
        ("columns", columns),
        ("height", height),
        ("quads", quads),
    ];
    for (name, size) in sizes {
        source.size(name, size);
    }
    plan.shaders.push(source.dispatch_threads(wide.span() / 4)?);
    Ok((buffer, wide))
}
