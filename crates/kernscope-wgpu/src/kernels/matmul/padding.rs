//! Takes matrices whose vec4s are not aligned through scratch memory in which they are.
//!
//! A matmul loads each element once for every tile in its row or column, so with enough tiles a copy costs less
//! than loading element by element. Results narrower than a word are as slow to store one by one.

use kernscope_registry::Input;
use kernscope_tensor::{DType, Layout, Result, TensorType};

use super::problem::{MatmulProblem, MatmulSizes, OperandForm};
use crate::codegen::{CallBuffer, LaunchPlan, Shader, ShaderBuilder, ShaderTensor, THREADS, wgsl};
use crate::device::{Capabilities, Technique};

/// An operand is copied only if each of its elements contributes to this many results.
const MIN_USES: usize = 512;
/// The least number of multiplications that makes up for another dispatch.
const MIN_MULTIPLICATIONS: usize = 1 << 28;
/// The least number of results that makes up for another dispatch.
const MIN_RESULTS: usize = 1 << 18;
/// Padded rows start at multiples of this many elements, and so on a line of the cache.
const ROW_ALIGNMENT: usize = 64;
/// The vec4s that one thread of a copy moves.
const VEC4S_PER_THREAD: usize = 4;

/// Where a matmul leaves its results, and the shader that takes them from there to the output.
pub(super) struct PaddedOutput {
    pub(super) target: ShaderTensor,
    pub(super) trimming: Shader,
}

/// Adds the copies of operands that are worth their time, and has the problem read from them. Returns a padded
/// output, if that is worth its time too.
pub(super) fn pad(
    capabilities: &Capabilities,
    problem: &mut MatmulProblem<'_>,
    plan: &mut LaunchPlan,
) -> Result<Option<PaddedOutput>> {
    let MatmulSizes { batches, m, n, k } = problem.sizes();
    let dtype = problem.dtype();
    let work = problem.sizes().multiplications();
    let has_matrices = matches!(problem.form, OperandForm::Matrices | OperandForm::Columns);
    if !has_matrices
        || work < MIN_MULTIPLICATIONS
        || !capabilities.switches.allows(Technique::Padding)
    {
        return Ok(None);
    }
    for (operand, uses) in [(&mut problem.a, n), (&mut problem.b, m)] {
        if uses >= MIN_USES && !operand.has_aligned_vec4s() {
            *operand = copy(capabilities, operand, dtype, plan)?;
        }
    }
    let output = &problem.call.outputs()[0];
    let is_slow_to_store = output.dtype.size() < 4 && n > ROW_ALIGNMENT && !n.is_multiple_of(4);
    if !is_slow_to_store || work / k < MIN_RESULTS {
        return Ok(None);
    }
    padded_output(capabilities, output, [batches, m, n], plan).map(Some)
}

fn padded_output(
    capabilities: &Capabilities,
    output: &TensorType,
    [batches, m, n]: [usize; 3],
    plan: &mut LaunchPlan,
) -> Result<PaddedOutput> {
    let row_stride = n.next_multiple_of(ROW_ALIGNMENT);
    let vec4s = (batches * m * n).div_ceil(4);
    let whole = Input::new(output.dtype, Layout::contiguous([batches, m, row_stride]));
    let buffer = plan.add_scratch(whole.ty().bytes());

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("trimming"));
    builder.constant("VEC4S_PER_THREAD", VEC4S_PER_THREAD);
    builder.load("x", &ShaderTensor::bits(buffer, &whole));
    builder.store_vec4(
        "y",
        &ShaderTensor::bits(CallBuffer::Output(0), &Input::dense(output)),
    );
    builder.size("length", n);
    builder.size("row_stride", row_stride);
    builder.size("last", whole.layout.span() - 1);
    builder.size("vec4s", vec4s);
    let trimming = builder.dispatch(vec4s.div_ceil(VEC4S_PER_THREAD * THREADS))?;
    Ok(PaddedOutput {
        target: ShaderTensor::new(buffer, &whole, &[1, 2]),
        trimming,
    })
}

/// Appends a copy of the operand with aligned rows, and returns that.
fn copy(
    capabilities: &Capabilities,
    operand: &ShaderTensor,
    dtype: DType,
    plan: &mut LaunchPlan,
) -> Result<ShaderTensor> {
    let [batches, rows, columns] = operand.extents();
    let bands = rows.div_ceil(VEC4S_PER_THREAD);
    let vec4s = columns.div_ceil(4);
    let whole = Layout::contiguous([
        batches,
        bands * VEC4S_PER_THREAD,
        columns.next_multiple_of(ROW_ALIGNMENT),
    ]);
    let buffer = plan.add_scratch(whole.span() * dtype.size());
    let view = |layout| ShaderTensor::new(buffer, &Input::new(dtype, layout), &[1, 2]);

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("padding"));
    builder.constant("ROWS", VEC4S_PER_THREAD);
    builder.load_vec4("x", &operand.clone().unconverted());
    builder.store_vec4("y", &view(whole.clone()).unconverted());
    builder.size("rows", rows);
    builder.size("bands", bands);
    builder.size("vec4s", vec4s);
    plan.shaders
        .push(builder.dispatch_threads(batches * bands * vec4s)?);
    Ok(view(whole.slice(1, 0, rows, 1)?.slice(2, 0, columns, 1)?))
}
