//! Non-maximum suppression.

use kernscope_graph::{Op, ops};
use kernscope_registry::Call;
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::movement::fill;

/// The candidates that a workgroup settles at a time: one for each bit of a `vec4u`.
const BLOCK: usize = 128;
/// A dispatch takes as many blocks as fit in this many loop iterations, since drivers end one that runs long.
const MAX_ITERATIONS: usize = 1 << 15;

pub(crate) fn non_max_suppression(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::NonMaxSuppression(ops::NonMaxSuppression { limit }), [boxes, candidates, threshold]) =
        (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let classes = candidates.shape()[1];
    let length = candidates.shape()[2];
    let rows = candidates.shape()[0] * classes;
    let bytes = call.outputs()[0].bytes();
    let iterations_per_block = limit.min(length) + 2 * BLOCK;
    let blocks_per_dispatch = (MAX_ITERATIONS / iterations_per_block).max(1);

    let mut shaders = vec![
        fill(capabilities, CallBuffer::Output(0), bytes, [u32::MAX; 2])?,
        fill(capabilities, CallBuffer::Scratch(0), 4 * rows, [0; 2])?,
    ];
    for start in (0..length).step_by(blocks_per_dispatch * BLOCK) {
        let mut builder = ShaderBuilder::new(capabilities, wgsl!("suppression"));
        builder.load(
            "boxes",
            &ShaderTensor::new(CallBuffer::Input(0), boxes, &[1, 2]),
        );
        builder.load(
            "candidates",
            &ShaderTensor::new(CallBuffer::Input(1), candidates, &[2]),
        );
        builder.load(
            "threshold",
            &ShaderTensor::new(CallBuffer::Input(2), threshold, &[]),
        );
        builder.bind_writable("kept", CallBuffer::Output(0), "u32", bytes);
        builder.bind_writable("counts", CallBuffer::Scratch(0), "u32", 4 * rows);
        builder.constant("BLOCK", BLOCK);
        builder.size("rows", rows);
        builder.size("classes", classes);
        builder.size("box_count", boxes.shape()[1]);
        builder.size("limit", limit);
        builder.size("start", start);
        builder.size("end", length.min(start + blocks_per_dispatch * BLOCK));
        builder.longest_loop(blocks_per_dispatch * iterations_per_block);
        shaders.push(builder.dispatch(rows)?);
    }
    Ok(LaunchPlan {
        shaders,
        scratch: vec![4 * rows],
        ..LaunchPlan::default()
    })
}
