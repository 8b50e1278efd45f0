//! Matmuls and convolutions without tiles.

use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};

use super::convolution::Convolution;
use super::problem::{MatmulProblem, MatmulSizes, OperandForm};
use crate::codegen::{LaunchPlan, ShaderBuilder, THREADS, is_in_pairs, wgsl};
use crate::device::Capabilities;
use crate::kernels::windows::positions_per_thread;

const MAX_FILTERS: usize = 8;
/// A thread waits for the loads at each k. Past this K that shows, unless the device is full of other threads.
const SHORT_K: usize = 256;

/// A convolution with so few filters in a group that a tile would be mostly empty.
pub(crate) fn direct(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let problem = MatmulProblem::new(call)?;
    let sizes = problem.sizes();
    let MatmulSizes { m, n, k, .. } = sizes;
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

    let rows_per_thread = if filters_are_rows {
        filters
    } else {
        positions_per_thread(capabilities, thread_count(sizes, 1))
    };
    let threads = thread_count(sizes, rows_per_thread);
    if k > SHORT_K && threads < capabilities.compute_units * THREADS {
        bail!(Unsupported, "{threads} threads are too few for a K of {k}");
    }

    plan(capabilities, &problem, rows_per_thread)
}

/// The last resort for any matmul or convolution: for 64-bit integers in pairs of words, which tiles do not take, and
/// for a driver that rejects the tiled kernel's far longer shader.
pub(crate) fn untiled(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    const ROWS: usize = 4;
    let mut problem = MatmulProblem::new(call)?;
    // Only a tile can share the weights of a word.
    if let OperandForm::PackedWords { .. } = problem.form {
        problem.form = OperandForm::PackedBytes;
    }
    // A product of pairs is so much work that sharing its loads would gain nothing.
    let rows_per_thread = if is_in_pairs(capabilities, problem.dtype()) {
        1
    } else {
        ROWS
    };
    plan(capabilities, &problem, rows_per_thread)
}

fn plan(
    capabilities: &Capabilities,
    problem: &MatmulProblem<'_>,
    rows_per_thread: usize,
) -> Result<LaunchPlan> {
    let sizes = problem.sizes();
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("direct"));
    builder.constant("ROWS", rows_per_thread);
    builder.flag("RAGGED_K", !sizes.k.is_multiple_of(4));
    builder.variable("PAIRS", is_in_pairs(capabilities, problem.dtype()));
    builder.longest_loop(sizes.k.div_ceil(4));
    problem.define(&mut builder, false, None)?;
    let threads = thread_count(sizes, rows_per_thread);
    Ok(builder.dispatch_threads(threads)?.into())
}

/// There is a thread for each vec4 of each `rows_per_thread` rows.
fn thread_count(sizes: MatmulSizes, rows_per_thread: usize) -> usize {
    let vec4s_per_row = sizes.batches.saturating_mul(sizes.n.div_ceil(4));
    vec4s_per_row.saturating_mul(sizes.m.div_ceil(rows_per_thread))
}
