//! The first few elements of each row's order, by a tournament among blocks of the row.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, bail};

use super::{define_order, refuse_narrow_types};
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::rows::ThreadGroups;

/// This many rounds cost no more than the dispatches of a sort, however small the tensor is.
const FEW_ROUNDS: usize = 16;
/// A further round takes about as long as a sort takes for this many more elements.
const ELEMENTS_PER_ROUND: usize = 2048;
/// Past this, a sort wins where there are many rows, whose rounds can no longer all run at once.
const MAX_ROUNDS: usize = 256;
/// A shorter block would save a round no time.
const MIN_BLOCK_LENGTH: usize = 1024;
/// A key and a position.
const CANDIDATE_BYTES: usize = 8;
/// The vec4s for each thread of the first stage. With fewer, combining the threads' results takes much of its time.
const SEARCHED_VEC4S: usize = 16;
/// What such a thread loads at once.
const BYTES_AT_ONCE: usize = 64;
/// The vec4s that a thread of the tournament loads at once.
const TOURNAMENT_UNROLL: usize = 2;

pub(crate) fn top_k(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (
        &Op::TopK(ops::TopK {
            axis,
            k,
            descending,
        }),
        [input],
    ) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    refuse_narrow_types(input.dtype)?;
    if input.dtype.size() > 4 {
        bail!(Unsupported, "it takes elements of up to 32 bits");
    }
    let max_k = (input.shape().elements() / ELEMENTS_PER_ROUND).clamp(FEW_ROUNDS, MAX_ROUNDS);
    if k > max_k {
        bail!(
            Unsupported,
            "a sort is faster for more than {max_k} elements of this tensor"
        );
    }
    let x = ShaderTensor::rows(CallBuffer::Input(0), &as_bits(input), &[axis])?;
    let [rows, length] = x.extents();
    // A round reads one block, a vec4 at a time, and the leader of each block. This makes the two about equal.
    let block_length = (2 * length.isqrt())
        .next_power_of_two()
        .max(MIN_BLOCK_LENGTH);
    let blocks = length.div_ceil(block_length);
    let leaders_bytes = rows * blocks * CANDIDATE_BYTES;

    let mut plan = LaunchPlan::default();
    let leaders = plan.add_scratch(leaders_bytes);
    let start_shader = |file, unroll| {
        let mut builder = ShaderBuilder::new(capabilities, file);
        builder.include(wgsl!("blocks"));
        define_order(&mut builder, input.dtype, descending);
        builder.load_vec4("x", &x);
        builder.bind_writable("leaders", leaders, "vec2u", leaders_bytes);
        builder.constant("UNROLL", unroll);
        builder.flag("RAGGED", !length.is_multiple_of(4));
        builder.size("block_length", block_length);
        builder.size("blocks", blocks);
        builder
    };
    let groups = |rows, length, passes| ThreadGroups {
        rows,
        length,
        passes,
        combiners: &["earlier"],
        shuffle_width: capabilities.shuffle_width(),
    };
    let scanned = block_length.min(length);

    let builder = start_shader(wgsl!("leaders"), BYTES_AT_ONCE / x.vec4_bytes().max(8));
    let search = groups(rows * blocks, scanned, 1);
    let group_size = search.size_for(SEARCHED_VEC4S, &x);
    plan.shaders
        .push(search.dispatch_groups_of(group_size, builder, &x)?);

    let y = as_bits(&Input::dense(&call.outputs()[0]));
    let y = Input::new(
        y.dtype,
        y.layout.move_to_end(&[axis, input.shape().rank()])?,
    );
    let rank = input.shape().rank();
    let mut builder = start_shader(wgsl!("tournament"), TOURNAMENT_UNROLL);
    builder.store(
        "y",
        &ShaderTensor::new(CallBuffer::Output(0), &y, &[rank - 1, rank]),
    );
    builder.size("k", k);
    // A round goes through the leaders, twice through a block, and through three combinations across the group. The
    // rounds follow one another, so a block gets more threads than in the first stage.
    let tournament = groups(rows, scanned, 16 * k);
    let group_size = tournament.size_for(TOURNAMENT_UNROLL, &x);
    plan.shaders
        .push(tournament.dispatch_groups_of(group_size, builder, &x)?);
    Ok(plan)
}
