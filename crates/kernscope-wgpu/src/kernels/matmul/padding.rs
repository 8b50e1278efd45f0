//! Takes matrices whose quads are not aligned through scratch memory in which they are.
//!
//! A product loads each element once for every tile in its row or column, so with enough tiles a copy costs less
//! than loading element by element. Results narrower than a word are as slow to store one by one.

use kernscope_registry::Input;
use kernscope_tensor::{DType, Layout, Result, TensorType};

use super::problem::{Form, Problem, Sizes};
use crate::codegen::{CallBuffer, LaunchPlan, Shader, ShaderBuilder, ShaderTensor, THREADS, wgsl};
use crate::device::{Capabilities, Technique};

/// The least number of results to which an element must contribute.
const MANY_USES: usize = 512;
/// The least number of multiplications that makes up for another dispatch.
const MUCH_WORK: usize = 1 << 28;
/// The least number of results that does.
const MANY_RESULTS: usize = 1 << 18;
/// Padded rows start at multiples of this many elements, and so on a line of the cache.
const PITCH: usize = 64;
/// The quads that one thread of a copy moves.
const QUADS: usize = 4;

/// Where a product leaves its results, and the shader that takes them from there to the output.
pub(super) struct Detour {
    pub(super) target: ShaderTensor,
    pub(super) trimming: Shader,
}

/// Adds the copies of operands that are worth their time, and has the problem read from them.
pub(super) fn pad(
    capabilities: &Capabilities,
    problem: &mut Problem<'_>,
    plan: &mut LaunchPlan,
) -> Result<Option<Detour>> {
    let Sizes { batches, m, n, k } = problem.sizes();
    let dtype = problem.call.inputs()[0].dtype;
    let work = [m, n, k].into_iter().fold(batches, usize::saturating_mul);
    let has_matrices = matches!(problem.form, Form::Matrices | Form::Columns);
    if !has_matrices || work < MUCH_WORK || !capabilities.switches.allows(Technique::Padding) {
        return Ok(None);
    }
    for (operand, uses) in [(&mut problem.a, n), (&mut problem.b, m)] {
        if uses >= MANY_USES && !operand.has_aligned_quads() {
            *operand = copy(capabilities, operand, dtype, plan)?;
        }
    }
    let output = &problem.call.outputs()[0];
    let is_slow_to_store = output.dtype.size() < 4 && n > PITCH && !n.is_multiple_of(4);
    let is_worthwhile = is_slow_to_store && work / k >= MANY_RESULTS;
    is_worthwhile
        .then(|| detour(capabilities, output, [batches, m, n], plan))
        .transpose()
}

fn detour(
    capabilities: &Capabilities,
    output: &TensorType,
    [batches, m, n]: [usize; 3],
    plan: &mut LaunchPlan,
) -> Result<Detour> {
    let pitch = n.next_multiple_of(PITCH);
    let quads = (batches * m * n).div_ceil(4);
    let whole = Input::new(output.dtype, Layout::contiguous([batches, m, pitch]));
    let buffer = plan.add_scratch(whole.ty().bytes());

    let mut source = ShaderBuilder::new(capabilities, wgsl!("trimming"));
    source.constant("QUADS", QUADS);
    source.load("x", &ShaderTensor::bits(buffer, &whole));
    source.store_quads(
        "y",
        &ShaderTensor::bits(CallBuffer::Output(0), &Input::dense(output)),
    );
    for (name, size) in [
        ("length", n),
        ("pitch", pitch),
        ("last", whole.layout.span() - 1),
        ("quads", quads),
    ] {
        source.size(name, size);
    }
    let trimming = source.dispatch(quads.div_ceil(QUADS * THREADS))?;
    Ok(Detour {
        target: ShaderTensor::new(buffer, &whole, &[1, 2]),
        trimming,
    })
}

fn copy(
    capabilities: &Capabilities,
    operand: &ShaderTensor,
    dtype: DType,
    plan: &mut LaunchPlan,
) -> Result<ShaderTensor> {
    let [batches, rows, columns] = [0, 1, 2].map(|group| operand.extent(group));
    let bands = rows.div_ceil(QUADS);
    let quads = columns.div_ceil(4);
    let whole = Layout::contiguous([batches, bands * QUADS, columns.next_multiple_of(PITCH)]);
    let buffer = plan.add_scratch(whole.span() * dtype.size());
    let view = |layout| ShaderTensor::new(buffer, &Input::new(dtype, layout), &[1, 2]);

    let mut source = ShaderBuilder::new(capabilities, wgsl!("padding"));
    source.constant("ROWS", QUADS);
    source.load_quads("x", &operand.clone().unconverted());
    source.store_quads("y", &view(whole.clone()).unconverted());
    for (name, size) in [("rows", rows), ("bands", bands), ("quads", quads)] {
        source.size(name, size);
    }
    plan.shaders
        .push(source.dispatch_threads(batches * bands * quads)?);
    Ok(view(whole.slice(1, 0, rows, 1)?.slice(2, 0, columns, 1)?))
}
