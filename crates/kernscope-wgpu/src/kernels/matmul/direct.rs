//! Convolutions with so few filters in a group that a tile would be mostly empty.

use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};

use super::convolution::Convolution;
use super::problem::{MatmulProblem, MatmulSizes, OperandForm};
use crate::codegen::{LaunchPlan, ShaderBuilder, THREADS, wgsl};
use crate::device::Capabilities;
use crate::kernels::windows::positions_per_thread;

const MAX_FILTERS: usize = 8;
/// A thread waits for the loads at each k. Past this K that shows, unless the device is full of other threads.
const SHORT_K: usize = 256;

pub(crate) fn direct(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let problem = MatmulProblem::new(call)?;
    let MatmulSizes { batches, m, n, k } = problem.sizes();
    let filters_are_rows = matches!(
        problem.form,
        OperandForm::Convolution(Convolution::Patches(_))
    );
    let filters = if filters_are_rows { m } else { n };
    if filters > MAX_FILTERS {
        bail!(
            Unsupported,
            "it takes up to {MAX_FILTERS} filters in a group"
        );
    }

    let vec4s_per_row = batches.saturating_mul(n.div_ceil(4));
    let rows_per_thread = if filters_are_rows {
        filters
    } else {
        positions_per_thread(capabilities, vec4s_per_row.saturating_mul(m))
    };
    let threads = vec4s_per_row.saturating_mul(m.div_ceil(rows_per_thread));
    if k > SHORT_K && threads < capabilities.compute_units * THREADS {
        bail!(Unsupported, "{threads} threads are too few for a K of {k}");
    }

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("direct"));
    builder.constant("ROWS", rows_per_thread);
    builder.flag("RAGGED_K", !k.is_multiple_of(4));
    builder.longest_loop(k.div_ceil(4));
    problem.define(&mut builder, false, None)?;
    Ok(builder.dispatch_threads(threads)?.into())
}
