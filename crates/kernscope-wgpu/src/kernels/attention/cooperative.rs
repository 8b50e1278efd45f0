//! Attention of `f16` on matrix units.

use kernscope_registry::Call;
use kernscope_tensor::{DType, Result, bail};

use super::problem::AttentionProblem;
use super::tiles::{TileShape, tileable};
use crate::codegen::{LaunchPlan, wgsl};
use crate::device::Capabilities;

/// The queries and sums of longer heads do not fit a subgroup's registers.
const MAX_HEAD_SIZE: usize = 256;
/// A tile of this many subgroups is short: it suits any number of queries.
const SHORT: usize = 4;
/// Loading the keys and waiting for them takes a compute unit as long as this many more queries would.
const OVERHEAD_AS_QUERIES: f64 = 150.0;
/// Two short tiles each load the keys, so they take this many times as long as one of twice the height.
const SHORT_TILE_SLOWDOWN: f64 = 1.15;
/// The number of compute units is rounded, so a last round that is no fuller than this may not exist.
const ROUND_SLACK: f64 = 0.1;

/// The size of a workgroup's tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixTile {
    /// Each takes 16 queries.
    subgroups: usize,
    /// The keys and values that workgroup memory holds at once.
    keys: usize,
}

/// Fastest first, for many queries.
pub(crate) const MATRIX_TILES: &[MatrixTile] = &[
    MatrixTile::new(12, 64),
    MatrixTile::new(12, 32),
    MatrixTile::new(8, 64),
    MatrixTile::new(8, 32),
    MatrixTile::new(SHORT, 32),
    MatrixTile::new(SHORT, 16),
];

pub(crate) fn cooperative_attention(
    capabilities: &Capabilities,
    call: &Call,
) -> Result<LaunchPlan> {
    cooperative_among(MATRIX_TILES, capabilities.compute_units, capabilities, call)
}

/// The kernel with its smallest tile, for a call of any size.
pub(crate) fn smallest_cooperative(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    cooperative_among(
        &MATRIX_TILES[MATRIX_TILES.len() - 1..],
        0,
        capabilities,
        call,
    )
}

/// Takes the fastest of `tiles` that fits the device and suits the call, or else the last that fits.
///
/// Declines a call whose short tiles leave some of `compute_units` idle. Its time is that of the slowest
/// workgroup, so the small tiles of the portable kernel win.
pub(crate) fn cooperative_among(
    tiles: &[MatrixTile],
    compute_units: usize,
    capabilities: &Capabilities,
    call: &Call,
) -> Result<LaunchPlan> {
    let (Some(units), DType::F16) = (capabilities.matrix_units, call.inputs()[0].dtype) else {
        bail!(
            Unsupported,
            "it takes f16, on a device with cooperative matrices"
        );
    };
    let subgroup_sizes = capabilities.subgroup_sizes;
    if subgroup_sizes.min < 4 || subgroup_sizes.max > 64 {
        bail!(Unsupported, "it takes subgroups of 4 to 64 threads");
    }
    let problem = tileable(capabilities, call)?;
    if problem.scoring.scales_operands() {
        bail!(
            Unsupported,
            "it takes queries and keys with no factors of their own"
        );
    }
    if problem.head_size.max(problem.value_size) > MAX_HEAD_SIZE {
        bail!(Unsupported, "it takes heads of up to {MAX_HEAD_SIZE}");
    }

    let limits = &capabilities.limits;
    let available = limits.max_compute_workgroup_storage_size as usize;
    let max_threads = limits
        .max_compute_invocations_per_workgroup
        .min(limits.max_compute_workgroup_size_x);
    let mut fitting: Vec<_> = tiles
        .iter()
        .map(|tile| tile.shape(&problem, subgroup_sizes.max))
        .collect();
    fitting.retain(|&tile| {
        workgroup_memory(tile) <= available && tile.threads <= max_threads as usize
    });
    let time = |tile: &TileShape| relative_time(*tile, &problem, compute_units);
    let fastest = fitting
        .iter()
        .filter(|&&tile| suits(tile, &problem))
        .min_by(|a, b| time(a).total_cmp(&time(b)));
    let Some(&tile) = fastest.or(fitting.last()) else {
        bail!(
            Unsupported,
            "no tile fits {available} bytes of workgroup memory"
        );
    };
    if is_short(tile) && tile.workgroups(&problem) < compute_units {
        bail!(
            Unsupported,
            "it takes enough queries for {compute_units} workgroups"
        );
    }

    let mut builder = problem.builder(wgsl!("cooperative"), true)?;
    builder.use_matrix_units(units);
    builder.use_subgroup_barriers();
    builder.label(format!(
        "cooperative attention {}x{}",
        tile.queries, tile.keys
    ));
    builder.constant("SUBGROUPS", tile.threads / subgroup_sizes.max);
    builder.constant("MIN_SUBGROUP_SIZE", subgroup_sizes.min);
    builder.constant("MAX_SUBGROUP_SIZE", subgroup_sizes.max);
    problem.define_epilogue(&mut builder)?;
    Ok(tile.dispatch(builder, &problem)?.into())
}

impl MatrixTile {
    const fn new(subgroups: usize, keys: usize) -> Self {
        Self { subgroups, keys }
    }

    fn shape(self, problem: &AttentionProblem<'_>, subgroup_size: usize) -> TileShape {
        TileShape {
            threads: self.subgroups * subgroup_size,
            queries: 16 * self.subgroups,
            keys: self.keys,
            head_vec4s: problem.head_size.next_multiple_of(16) / 4,
            value_vec4s: problem.value_size.next_multiple_of(16) / 4,
        }
    }
}

fn is_short(tile: TileShape) -> bool {
    tile.queries == 16 * SHORT
}

/// A short tile must leave workgroup memory for a second one, to hide its loads. A taller one needs a sequence that
/// wastes little of its last tile.
fn suits(tile: TileShape, problem: &AttentionProblem<'_>) -> bool {
    if is_short(tile) {
        let limits = &problem.capabilities.limits;
        return 2 * workgroup_memory(tile) <= limits.max_compute_workgroup_storage_size as usize;
    }
    problem.queries >= 4 * tile.queries
}

/// An estimate of the busiest compute unit's time for each key. It takes one tall tile at a time, or two short ones.
fn relative_time(tile: TileShape, problem: &AttentionProblem<'_>, compute_units: usize) -> f64 {
    let share = tile.workgroups(problem) as f64 / compute_units.max(1) as f64;
    let workgroups = (share - ROUND_SLACK).ceil().max(1.0);
    let queries = workgroups * tile.queries as f64;
    if is_short(tile) {
        SHORT_TILE_SLOWDOWN * (queries + (workgroups / 2.0).ceil() * OVERHEAD_AS_QUERIES)
    } else {
        queries + workgroups * OVERHEAD_AS_QUERIES
    }
}

/// The bytes of the workgroup arrays in `cooperative.wgsl`, whose rows are padded by two vec4s.
fn workgroup_memory(tile: TileShape) -> usize {
    let keys = tile.keys * 8 * (tile.head_vec4s + 2);
    let values = tile.keys * 8 * (tile.value_vec4s + 2);
    let floats = tile.queries * 16 * (4 + 2);
    let halves = tile.queries * 8 * (4 + 2);
    keys + values + floats + halves
}
