//! Attention of `f16` on matrix units.

use kernscope_registry::Call;
use kernscope_tensor::{DType, Result, bail};

use super::problem::AttentionProblem;
use super::tiles::{ScoreTile, tileable};
use crate::codegen::{LaunchPlan, wgsl};
use crate::device::Capabilities;

/// Declines a call that leaves compute units idle. Its time is that of the slowest workgroup, so the small tiles of
/// the portable kernel win.
pub(crate) fn cooperative_attention(
    capabilities: &Capabilities,
    call: &Call,
) -> Result<LaunchPlan> {
    cooperative_with_at_least(capabilities.compute_units, capabilities, call)
}

/// Declines a call that has fewer than `workgroups` tiles.
pub(crate) fn cooperative_with_at_least(
    workgroups: usize,
    capabilities: &Capabilities,
    call: &Call,
) -> Result<LaunchPlan> {
    let (Some(subgroup_size @ 8..=64), DType::F16) =
        (capabilities.matrix_subgroup, call.inputs()[0].dtype)
    else {
        bail!(
            Unsupported,
            "it takes f16, on a device with 16×16 cooperative matrices"
        );
    };
    let problem = tileable(capabilities, call)?;
    if problem.scoring.scales_operands() {
        bail!(
            Unsupported,
            "it takes queries and keys with no factors of their own"
        );
    }
    // Four subgroups, with 16 queries each.
    let tile = ScoreTile {
        threads_y: subgroup_size / 2,
        threads_x: 8,
        queries_per_thread: 128 / subgroup_size,
    };
    let padded_head_size = problem.head_size.next_multiple_of(16);
    let available = capabilities.limits.max_compute_workgroup_storage_size as usize;
    if workgroup_memory(tile, &problem, padded_head_size) > available {
        bail!(
            Unsupported,
            "its tile does not fit {available} bytes of workgroup memory"
        );
    }
    if tile.workgroups(&problem) < workgroups {
        bail!(
            Unsupported,
            "it takes enough queries for {workgroups} workgroups"
        );
    }

    let mut builder = problem.builder(wgsl!("cooperative"), true)?;
    builder.use_matrix_units();
    builder.label(format!(
        "cooperative attention {}x{}",
        tile.queries(),
        tile.keys()
    ));
    problem.define_epilogue(&mut builder)?;
    Ok(tile
        .dispatch(builder, &problem, padded_head_size / 4, 1)?
        .into())
}

/// The bytes of the workgroup arrays in `cooperative.wgsl`.
fn workgroup_memory(tile: ScoreTile, problem: &AttentionProblem<'_>, head_size: usize) -> usize {
    // Each row is padded by 16 bytes.
    let f16_matrix = |rows: usize, columns: usize| rows * (2 * columns + 16);
    let queries = f16_matrix(tile.queries(), head_size);
    let keys = f16_matrix(tile.keys(), head_size);
    let weights = f16_matrix(tile.queries(), tile.keys());
    let values = f16_matrix(tile.keys(), 4 * tile.value_vec4s(problem));
    let strip = tile.queries() * (4 * tile.keys() + 16);
    queries.max(keys.max(weights) + values) + strip
}
