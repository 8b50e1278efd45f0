//! Attention on tiles, in `f32` arithmetic, for any device.

use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};

use super::problem::AttentionProblem;
use super::tiles::{ScoreTile, tileable};
use crate::codegen::{LaunchPlan, wgsl};
use crate::device::Capabilities;

/// Fastest first. Larger tiles reuse more, but are no faster: too few of their workgroups fit on a compute unit.
pub(crate) const TILES: &[ScoreTile] = &[
    ScoreTile {
        threads_y: 16,
        threads_x: 8,
        queries_per_thread: 2,
    },
    ScoreTile {
        threads_y: 16,
        threads_x: 8,
        queries_per_thread: 1,
    },
    ScoreTile {
        threads_y: 16,
        threads_x: 4,
        queries_per_thread: 1,
    },
];

/// Neighbouring threads alternate between two rows. `begin_tile` in `tiles.wgsl` says why.
const PAIR: usize = 2;

pub(crate) fn tiled_attention(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    tiled_among(TILES, capabilities, call)
}

/// Takes the first of `tiles` that fits the device and suits the call.
pub(crate) fn tiled_among(
    tiles: &[ScoreTile],
    capabilities: &Capabilities,
    call: &Call,
) -> Result<LaunchPlan> {
    let problem = tileable(capabilities, call)?;
    let available = capabilities.limits.max_compute_workgroup_storage_size as usize;
    let mut fitting = tiles.to_vec();
    fitting.retain(|&tile| workgroup_memory(tile, &problem) <= available);

    // A tall tile gains little, and only on a full device. So one sequence keeps one shader at any length.
    let suits = |tile: &&ScoreTile| {
        tile.queries_per_thread == 1 || tile.workgroups(&problem) >= 2 * capabilities.compute_units
    };
    let Some(&tile) = fitting.iter().find(suits).or(fitting.first()) else {
        bail!(
            Unsupported,
            "no tile fits {available} bytes of workgroup memory"
        );
    };

    let mut builder = problem.builder(wgsl!("tiled"), false)?;
    builder.label(format!(
        "tiled attention {}x{}",
        tile.queries(),
        tile.keys()
    ));
    problem.define_operand_scales(&mut builder)?;
    problem.define_epilogue(&mut builder)?;
    let head_vec4s = problem.head_size.div_ceil(4);
    Ok(tile.dispatch(builder, &problem, head_vec4s, PAIR)?.into())
}

/// The bytes of the workgroup arrays in `tiled.wgsl` and `tiles.wgsl`.
fn workgroup_memory(tile: ScoreTile, problem: &AttentionProblem<'_>) -> usize {
    // These count vec4s.
    let row_stride = problem.head_size.div_ceil(4) | 1;
    let queries = tile.queries() * row_stride;
    let keys_or_values = tile.keys() * row_stride.max(tile.value_vec4s(problem));
    let weights = tile.queries() * (tile.keys() / 4 + 1);
    let exchange = if tile.can_shuffle(problem.capabilities, PAIR) {
        0
    } else {
        tile.queries() * (tile.threads_x / 4)
    };
    16 * (queries + keys_or_values + weights + exchange)
}
