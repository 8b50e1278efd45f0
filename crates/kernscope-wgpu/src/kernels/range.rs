//! Evenly spaced values.

use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, Operand, Source, carrier, wgsl};
use crate::device::Capabilities;

pub(crate) fn range(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let mut source = Source::new(capabilities, wgsl!("range"));
    let output = &call.outputs()[0];
    source.load(
        "start",
        &Operand::new(CallBuffer::Input(0), &call.inputs()[0], &[]),
    );
    source.load(
        "delta",
        &Operand::new(CallBuffer::Input(1), &call.inputs()[1], &[]),
    );
    source.store_quads(
        "y",
        &Operand::new(CallBuffer::Output(0), &Input::dense(output), &[]),
    );
    source.alias("Element", carrier(output.dtype));
    Ok(source
        .dispatch_threads(output.shape.elements().div_ceil(4))?
        .into())
}
