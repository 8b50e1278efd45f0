//! Attention in one pass over the keys, with scores that never reach memory.

mod problem;

use kernscope_registry::Call;
use kernscope_tensor::{DType, Result, bail, error};
use problem::Problem;

use crate::codegen::{CallBuffer, LaunchPlan, Shader, ShaderBuilder, THREADS, wgsl};
use crate::device::Capabilities;

/// Up to this many queries would leave a tile almost empty.
const FEW_QUERIES: usize = 4;

/// How a workgroup is laid over a tile of scores.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile {
    /// The threads down and across the tile.
    threads: [usize; 2],
    /// The queries that one thread takes, with a quad of keys for each.
    rows: usize,
}

const fn tile(threads: [usize; 2], rows: usize) -> Tile {
    Tile { threads, rows }
}

/// Fastest first. Larger tiles reuse more, but are no faster: too few of their workgroups fit on a compute unit.
pub(crate) const TILES: &[Tile] = &[tile([16, 8], 2), tile([16, 8], 1), tile([16, 4], 1)];

impl Tile {
    fn queries(self) -> usize {
        self.threads[0] * self.rows
    }

    fn keys(self) -> usize {
        4 * self.threads[1]
    }

    /// The quads of a row of the result that one thread takes.
    fn quads(self, problem: &Problem<'_>) -> usize {
        problem.width.div_ceil(4 * self.threads[1])
    }

    fn workgroups(self, problem: &Problem<'_>) -> usize {
        problem
            .batches
            .saturating_mul(problem.queries.div_ceil(self.queries()))
    }

    /// Ends a shader that keeps its state in `tiles.wgsl`, with `depth_quads` quads for each query and key.
    fn dispatch(
        self,
        mut source: ShaderBuilder<'_>,
        problem: &Problem<'_>,
        depth_quads: usize,
        pair: usize,
    ) -> Result<Shader> {
        let [down, across] = self.threads;
        source.include(wgsl!("tiles"));
        source.constant("DOWN", down);
        source.constant("ACROSS", across);
        source.constant("ROWS", self.rows);
        source.constant("PAIR", pair);
        source.constant("QUADS", self.quads(problem));
        source.constant("DEPTH_QUADS", depth_quads);
        // The quads that thread 0 fetches. Each other thread takes those that follow.
        let firsts =
            |rows: usize, quads: usize| Vec::from_iter((0..rows * quads).step_by(down * across));
        let q = firsts(self.queries(), depth_quads);
        let k = firsts(self.keys(), depth_quads);
        source.variable(
            "firsts",
            minijinja::context!(q, k, v => firsts(self.keys(), across * self.quads(problem))),
        );
        source.variable(
            "SHUFFLES",
            problem.capabilities.shuffle_width() >= across * pair,
        );
        source.iterations(
            problem
                .keys
                .div_ceil(self.keys())
                .saturating_mul(depth_quads + 2 * self.keys()),
        );
        source.dispatch(self.workgroups(problem))
    }
}

pub(crate) fn tiled_attention(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    tiled_among(TILES, capabilities, call)
}

pub(crate) fn tiled_among(
    tiles: &[Tile],
    capabilities: &Capabilities,
    call: &Call,
) -> Result<LaunchPlan> {
    let problem = for_tiles(capabilities, call)?;
    let depth_quads = problem.depth.div_ceil(4);
    let available = workgroup_memory(capabilities);
    let memory = |tile: &Tile| {
        let slab = tile.keys() * (depth_quads | 1).max(tile.threads[1] * tile.quads(&problem));
        let exchange = if capabilities.shuffle_width() >= 2 * tile.threads[1] {
            0
        } else {
            tile.threads[1] / 4
        };
        16 * (slab + tile.queries() * ((depth_quads | 1) + tile.keys() / 4 + 1 + exchange))
    };
    // A tall tile gains little, and only on a full device. So one sequence keeps one shader at any length.
    let is_idle =
        |tile: &Tile| tile.rows > 1 && tile.workgroups(&problem) < 2 * capabilities.compute_units;
    let tile = tiles
        .iter()
        .copied()
        .filter(|tile| memory(tile) <= available)
        .min_by_key(is_idle);
    let tile = tile.ok_or_else(|| {
        error!(
            Unsupported,
            "no tile fits {available} bytes of workgroup memory"
        )
    })?;

    let mut source = problem.source(wgsl!("tiled"), false)?;
    source.label(format_args!(
        "tiled attention {}x{}",
        tile.queries(),
        tile.keys()
    ));
    problem.define_finish(&mut source)?;
    Ok(tile.dispatch(source, &problem, depth_quads, 2)?.into())
}

/// With few workgroups the time is that of the slowest, and the small tiles of the portable kernel win.
pub(crate) fn cooperative_attention(
    capabilities: &Capabilities,
    call: &Call,
) -> Result<LaunchPlan> {
    cooperative_from(capabilities.compute_units, capabilities, call)
}

pub(crate) fn cooperative_from(
    workgroups: usize,
    capabilities: &Capabilities,
    call: &Call,
) -> Result<LaunchPlan> {
    let (Some(subgroup @ 8..=64), DType::F16) =
        (capabilities.matrix_subgroup, call.inputs()[0].dtype)
    else {
        bail!(
            Unsupported,
            "it takes f16, on a device with 16×16 cooperative matrices"
        );
    };
    let problem = for_tiles(capabilities, call)?;
    // Four subgroups, with 16 queries each.
    let tile = tile([subgroup / 2, 8], 128 / subgroup);
    let depth = problem.depth.next_multiple_of(16);
    let halves = |rows: usize, columns: usize| 2 * rows * (columns + 8);
    let queries = tile.queries();
    let keys = tile.keys();
    let available = workgroup_memory(capabilities);
    let in_turn =
        halves(keys, depth).max(halves(queries, keys)) + halves(keys, 32 * tile.quads(&problem));
    if halves(queries, depth).max(in_turn) + 4 * queries * (keys + 4) > available {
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
    let mut source = problem.source(wgsl!("cooperative"), true)?;
    source.use_matrix_units();
    source.label(format_args!(
        "cooperative attention {}x{}",
        tile.queries(),
        tile.keys()
    ));
    problem.define_finish(&mut source)?;
    Ok(tile.dispatch(source, &problem, depth / 4, 1)?.into())
}

/// For a few queries, and for heads that are too deep for any tile.
pub(crate) fn attention_by_rows(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let problem = Problem::new(capabilities, call)?;
    let rows = problem.batches.saturating_mul(problem.queries);
    let quads = problem.width.div_ceil(4);
    let across = quads.next_power_of_two().min(64);
    let workgroups = rows.saturating_mul(quads.div_ceil(across));
    let steps = problem.keys.div_ceil(THREADS);
    // Merging the parts of a row takes about as long as a step.
    let wanted_parts = if steps > 2 {
        capabilities.compute_units.div_ceil(workgroups)
    } else {
        1
    };
    let part_steps = steps.div_ceil(wanted_parts).max(1);
    let parts = steps.div_ceil(part_steps).max(1);
    let scratch = rows.saturating_mul(quads * parts * 32);

    let stage = |file, writes: bool| {
        let mut source = problem.source(file, false)?;
        source.include(wgsl!("partials"));
        source.size("parts", parts);
        if parts > 1 {
            source.bind("parts", CallBuffer::Scratch(0), writes, "Partial", scratch);
        }
        problem.define_finish(&mut source).map(|()| source)
    };
    let mut source = stage(wgsl!("rows"), true)?;
    source.label("attention by rows");
    source.constant("ACROSS", across);
    source.constant(
        "BURST",
        1 << problem.depth.div_ceil(4).trailing_zeros().min(4),
    );
    source.variable("IN_PARTS", parts > 1);
    source.size("part_length", part_steps * THREADS);
    source.iterations(part_steps.saturating_mul(problem.depth.div_ceil(4) + 2 * across));
    let first = source.dispatch(workgroups.saturating_mul(parts))?;
    if parts == 1 {
        return Ok(first.into());
    }
    let shaders = vec![
        first,
        stage(wgsl!("merge"), false)?.dispatch_threads(rows * quads)?,
    ];
    Ok(LaunchPlan {
        shaders,
        scratch: vec![scratch],
        ..LaunchPlan::default()
    })
}

fn for_tiles<'a>(capabilities: &'a Capabilities, call: &'a Call) -> Result<Problem<'a>> {
    let problem = Problem::new(capabilities, call)?;
    // A short sequence that attends to itself takes tiles too, so that it shares a shader with longer ones.
    let is_step =
        problem.queries == 1 || problem.queries <= FEW_QUERIES && problem.keys > problem.queries;
    if is_step || problem.keys == 0 || problem.depth == 0 {
        bail!(
            Unsupported,
            "it takes a whole sequence of queries, and keys that are not empty"
        );
    }
    Ok(problem)
}

fn workgroup_memory(capabilities: &Capabilities) -> usize {
    capabilities.limits.max_compute_workgroup_storage_size as usize
}
