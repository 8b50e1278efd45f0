//! Non-maximum suppression.

use kernscope_graph::Op;
use kernscope_registry::Call;
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::movement::fill;

/// The candidates that a workgroup settles at a time: one for each bit of a `vec4u`.
const BLOCK: usize = 128;
/// A dispatch takes as many blocks as fit in this many rounds of a loop, since drivers end one that runs long.
const ROUNDS: usize = 1 << 15;

pub(crate) fn non_max_suppression(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::NonMaxSuppression { limit }, [boxes, candidates, threshold]) =
        (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let classes = candidates.shape()[1];
    let length = candidates.shape()[2];
    let rows = candidates.shape()[0] * classes;
    let bytes = call.outputs()[0].bytes();
    let rounds_per_block = limit.min(length) + 2 * BLOCK;
    let blocks = (ROUNDS / rounds_per_block).max(1);

    let mut shaders = vec![
        fill(capabilities, CallBuffer::Output(0), bytes, [u32::MAX; 2])?,
        fill(capabilities, CallBuffer::Scratch(0), 4 * rows, [0; 2])?,
    ];
    for start in (0..length).step_by(blocks * BLOCK) {
        let mut source = ShaderBuilder::new(capabilities, wgsl!("suppression"));
        source.load(
            "boxes",
            &ShaderTensor::new(CallBuffer::Input(0), boxes, &[1, 2]),
        );
        source.load(
            "candidates",
            &ShaderTensor::new(CallBuffer::Input(1), candidates, &[2]),
        );
        source.load(
            "threshold",
            &ShaderTensor::new(CallBuffer::Input(2), threshold, &[]),
        );
        source.bind("kept", CallBuffer::Output(0), true, "u32", bytes);
        source.bind("counts", CallBuffer::Scratch(0), true, "u32", 4 * rows);
        source.constant("BLOCK", BLOCK);
        source.size("rows", rows);
        source.size("classes", classes);
        source.size("box_count", boxes.shape()[1]);
        source.size("limit", limit);
        source.size("start", start);
        source.size("end", length.min(start + blocks * BLOCK));
        source.iterations(blocks * rounds_per_block);
        shaders.push(source.dispatch(rows)?);
    }
    Ok(LaunchPlan {
        shaders,
        scratch: vec![4 * rows],
        ..LaunchPlan::default()
    })
}
