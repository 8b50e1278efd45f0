//! Copies an operand whose quads are not aligned to scratch memory in which they are.
//!
//! A product loads each element once for every tile in its row or column, so with enough tiles the copy costs
//! less than loading element by element.

use kernscope_registry::Input;
use kernscope_tensor::{DType, Layout, Result};

use super::problem::{Form, Problem, Sizes};
use crate::capabilities::Capabilities;
use crate::codegen::{Operand, Source, wgsl};
use crate::kernels::add_scratch;
use crate::program::Recipe;

/// The least number of results to which an element must contribute.
const MANY_USES: usize = 512;
/// The least number of multiplications that makes up for another dispatch.
const MUCH_WORK: usize = 1 << 28;
/// Padded rows start at multiples of this many elements, and so on a line of the cache.
const PITCH: usize = 64;

/// Adds the copies that are worth their time, and has the problem read from them.
pub(super) fn pad(capabilities: &Capabilities, problem: &mut Problem<'_>, recipe: &mut Recipe) -> Result<()> {
    let (Sizes { batches, m, n, k }, dtype) = (problem.sizes(), problem.call.inputs()[0].dtype);
    let work = [m, n, k].into_iter().fold(batches, usize::saturating_mul);
    let has_matrices = matches!(problem.form, Form::Matrices | Form::Columns);
    if !has_matrices || work < MUCH_WORK || !capabilities.switches.allow("padding") {
        return Ok(());
    }
    for (operand, uses) in [(&mut problem.a, n), (&mut problem.b, m)] {
        if uses >= MANY_USES && !operand.has_aligned_quads() {
            *operand = copy(capabilities, operand, dtype, recipe)?;
        }
    }
    Ok(())
}

fn copy(
    capabilities: &Capabilities,
    operand: &Operand,
    dtype: DType,
    recipe: &mut Recipe,
) -> Result<Operand> {
    let [batches, rows, columns] = [0, 1, 2].map(|group| operand.extent(group));
    let whole = Layout::contiguous([batches, rows, columns.next_multiple_of(PITCH)]);
    let slot = add_scratch(recipe, whole.span() * dtype.size());
    let padded = Operand::new(slot, &Input::new(dtype, whole.slice(2, 0, columns, 1)?), &[1, 2]);

    let mut source = Source::new(capabilities, wgsl!("padding"));
    source.load_quads("x", operand);
    source.store_quads("y", &padded);
    source.size("rows", rows);
    source.size("quads", columns.div_ceil(4));
    recipe.shaders.push(source.dispatch_threads(batches * rows * columns.div_ceil(4))?);
    Ok(padded)
}
