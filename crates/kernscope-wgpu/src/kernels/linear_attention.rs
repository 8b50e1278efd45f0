//! Linear attention. The columns of a state never meet, so each vec4 of them goes through all the steps on its own.

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, bail};

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, THREADS, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::rows::ThreadGroups;

/// A thread keeps four rows of the state, and a group is at most a workgroup.
const MAX_DEPTH: usize = 4 * THREADS;

pub(crate) fn linear_attention(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let inputs = call.inputs();
    let (Op::LinearAttention(op), &[batch, heads, steps, queries, depth]) =
        (call.op(), &inputs[0].shape()[..])
    else {
        return Err(wrong_op(call));
    };
    if depth > MAX_DEPTH {
        bail!(Unsupported, "it takes keys of up to {MAX_DEPTH} elements");
    }
    let result = Input::dense(&call.outputs()[0]);
    let width = result.shape()[3];
    let input = |index: usize, group_starts: &[usize]| {
        ShaderTensor::new(CallBuffer::Input(index), &inputs[index], group_starts)
    };

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("linear_attention"));
    builder.load_vec4("queries", &input(0, &[2, 3, 4]));
    for (index, name) in (1..).zip(["keys", "values", "decay", "state"]) {
        builder.load_vec4(name, &input(index, &[2, 3]));
    }
    builder.variable("DELTA_RULE", op.delta_rule);
    if op.delta_rule {
        builder.load("rates", &input(5, &[2]));
    }
    builder.store_vec4(
        "y",
        &ShaderTensor::new(CallBuffer::Output(0), &result, &[2, 3]),
    );
    builder.size("steps", steps);
    builder.size("queries", queries);
    builder.size("depth", depth);
    builder.size("vec4s", width.div_ceil(4));

    let group_size = depth.div_ceil(4).next_power_of_two();
    let iterations_per_read = 2 + group_size.ilog2() as usize;
    let groups = ThreadGroups {
        rows: batch * heads * width.div_ceil(4),
        length: depth,
        passes: steps.saturating_mul((1 + queries) * iterations_per_read),
        combiners: &["add_sums"],
        shuffle_width: capabilities.shuffle_width(),
    };
    let keys = input(1, &[3]);
    Ok(groups
        .dispatch_groups_of(group_size, builder, &keys)?
        .into())
}
