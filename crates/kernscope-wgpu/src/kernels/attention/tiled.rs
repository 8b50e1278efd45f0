//! Attention on tiles, in `f32` arithmetic, for any device.

use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};

use super::problem::AttentionProblem;
use super::tiles::{TileShape, tileable};
use crate::codegen::{LaunchPlan, wgsl};
use crate::device::Capabilities;

/// How a workgroup is laid over a tile of scores, which has a row for each query and a column for each key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScoreTile {
    threads_y: usize,
    /// Each of these takes a vec4 of keys.
    threads_x: usize,
    queries_per_thread: usize,
}

impl ScoreTile {
    fn queries(self) -> usize {
        self.threads_y * self.queries_per_thread
    }

    fn keys(self) -> usize {
        4 * self.threads_x
    }

    /// The vec4s of a row of the result that one thread takes.
    fn vec4s_per_thread(self, problem: &AttentionProblem<'_>) -> usize {
        problem.value_size.div_ceil(4 * self.threads_x)
    }

    /// The vec4s of a value in workgroup memory, where it is padded so that all threads have equally many.
    fn value_vec4s(self, problem: &AttentionProblem<'_>) -> usize {
        self.threads_x * self.vec4s_per_thread(problem)
    }

    /// Whether the threads that share a query can combine their values by shuffles.
    fn can_shuffle(self, capabilities: &Capabilities) -> bool {
        capabilities.shuffle_width() >= self.threads_x * PAIR
    }

    fn shape(self, problem: &AttentionProblem<'_>) -> TileShape {
        TileShape {
            threads: self.threads_y * self.threads_x,
            queries: self.queries(),
            keys: self.keys(),
            head_vec4s: problem.head_size.div_ceil(4),
            value_vec4s: self.value_vec4s(problem),
        }
    }
}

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

/// Neighbouring threads alternate between two rows. `begin_tile` in `tiled.wgsl` says why.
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
        tile.queries_per_thread == 1
            || tile.shape(&problem).workgroups(&problem) >= 2 * capabilities.compute_units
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
    builder.constant("THREADS_Y", tile.threads_y);
    builder.constant("THREADS_X", tile.threads_x);
    builder.constant("ROWS", tile.queries_per_thread);
    builder.constant("PAIR", PAIR);
    builder.constant("VEC4S_PER_THREAD", tile.vec4s_per_thread(&problem));
    builder.variable("SHUFFLES", tile.can_shuffle(capabilities));
    Ok(tile.shape(&problem).dispatch(builder, &problem)?.into())
}

/// The bytes of the workgroup arrays in `tiled.wgsl`.
fn workgroup_memory(tile: ScoreTile, problem: &AttentionProblem<'_>) -> usize {
    // These count vec4s.
    let row_stride = problem.head_size.div_ceil(4) | 1;
    let queries = tile.queries() * row_stride;
    let keys_or_values = tile.keys() * row_stride.max(tile.value_vec4s(problem));
    let weights = tile.queries() * (tile.keys() / 4 + 1);
    let exchange = if tile.can_shuffle(problem.capabilities) {
        0
    } else {
        tile.queries() * (tile.threads_x / 4)
    };
    16 * (queries + keys_or_values + weights + exchange)
}
