//! Experts that have many rows each, as in a prompt.
//!
//! How many rows an expert has is data. So the dispatch has as many tiles as the worst case needs, and those that
//! are left over end at once.

use kernscope_registry::Call;
use kernscope_tensor::Result;

use super::ExpertProblem;
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, THREADS, wgsl};
use crate::device::Capabilities;
use crate::kernels::matmul::launch::tile_shader;
use crate::kernels::matmul::problem::{MatmulProblem, MatmulSizes, OperandForm};
use crate::kernels::matmul::quantised::{PackedLoads, loaded_bits};
use crate::kernels::matmul::schedule::Scheduler;
use crate::kernels::matmul::variants::MainLoop;

pub(crate) fn tiled_experts(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    plan(capabilities, call, MainLoop::Tiled)
}

pub(crate) fn cooperative_experts(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let main_loop = MainLoop::cooperative(capabilities, call.inputs()[0].dtype)?;
    plan(capabilities, call, main_loop)
}

fn plan(capabilities: &Capabilities, call: &Call, main_loop: MainLoop) -> Result<LaunchPlan> {
    let problem = ExpertProblem::new(call)?;
    let matmul = as_matmul(&problem);
    let busy_experts = problem.experts.min(problem.rows).max(1);
    // Choices are uneven, so many experts have more rows than the mean, and those decide what a tile wastes.
    let mean_rows = problem.rows.div_ceil(busy_experts);
    let usual_sizes = MatmulSizes {
        batches: busy_experts,
        m: mean_rows + mean_rows / 4,
        n: problem.n,
        k: problem.k,
    };
    let schedule = Scheduler::new(capabilities, main_loop, &matmul).best_unsplit(usual_sizes)?;
    let tile = schedule.variant.tile;
    // At worst, each expert's last tile has one row.
    let tiles = (problem.rows + busy_experts * (tile.m - 1)) / tile.m;

    let mut plan = LaunchPlan::default();
    let order = RowOrder {
        buffer: plan.add_scratch(RowOrder::bytes(tiles, tile.m)),
        tiles,
        tile_rows: tile.m,
    };
    sort(capabilities, &problem, &order, &mut plan)?;

    let native_half = main_loop.is_cooperative();
    let mut builder = tile_shader(capabilities, &matmul, schedule)?;
    builder.include(wgsl!("sorted_rows"));
    builder.alias("Sum", "f32");
    builder.alias("Element", if native_half { "f16" } else { "f32" });
    builder.bind_readable("order", order.buffer, "u32", RowOrder::bytes(tiles, tile.m));
    builder.load_vec4("rows", &problem.left().with_native_half(native_half));
    builder.size("batches", problem.experts);
    builder.size("rows", problem.rows);
    builder.size("tiles", tiles);
    builder.size("m", tiles * tile.m);
    let loads = PackedLoads {
        words: 1,
        native_half,
    };
    problem.define_weights_and_result(&mut builder, loads)?;
    let workgroups = tiles.saturating_mul(problem.n.div_ceil(tile.n));
    plan.shaders.push(builder.dispatch(workgroups)?);
    Ok(plan)
}

/// The problem as the main loops see it: all rows times the columns of one expert.
fn as_matmul<'a>(problem: &ExpertProblem<'a>) -> MatmulProblem<'a> {
    let call = problem.call;
    let a = &call.inputs()[0];
    let group_starts = [0, a.shape().rank() - 1];
    MatmulProblem {
        call,
        a: ShaderTensor::new(CallBuffer::Input(0), a, &group_starts),
        b: problem.weights(),
        form: match problem.op.bits {
            Some(bits) => OperandForm::PackedWords {
                per_word: 32 / loaded_bits(bits),
            },
            None => OperandForm::Columns,
        },
        result: call.outputs()[0].shape.clone(),
        group_starts,
    }
}

/// The scratch buffer that lists the expert of each tile, and then the rows of each tile.
struct RowOrder {
    buffer: CallBuffer,
    tiles: usize,
    tile_rows: usize,
}

impl RowOrder {
    fn bytes(tiles: usize, tile_rows: usize) -> usize {
        4 * tiles * (1 + tile_rows)
    }
}

/// Adds the two shaders of a counting sort, which fill the order.
fn sort(
    capabilities: &Capabilities,
    problem: &ExpertProblem<'_>,
    order: &RowOrder,
    plan: &mut LaunchPlan,
) -> Result<()> {
    let count_bytes = 4 * problem.experts;
    let counts = plan.add_scratch(count_bytes);
    let start = |file| {
        let mut builder = ShaderBuilder::new(capabilities, file);
        problem.define_choices(&mut builder);
        builder.size("rows", problem.rows);
        builder.longest_loop((problem.rows + problem.experts + order.tiles) / THREADS);
        builder
    };

    let mut counter = start(wgsl!("count_rows"));
    counter.bind_writable("counts", counts, "u32", count_bytes);
    plan.shaders.push(counter.dispatch(problem.experts)?);

    let order_bytes = RowOrder::bytes(order.tiles, order.tile_rows);
    let mut placer = start(wgsl!("place_rows"));
    placer.bind_readable("counts", counts, "u32", count_bytes);
    placer.bind_writable("order", order.buffer, "u32", order_bytes);
    placer.size("tiles", order.tiles);
    placer.size("tile_rows", order.tile_rows);
    plan.shaders.push(placer.dispatch(problem.experts)?);
    Ok(())
}
