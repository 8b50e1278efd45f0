//! Layer norm and RMS norm, with a prologue and an epilogue.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use super::thread_groups::ThreadGroups;
use crate::codegen::{CallBuffer, LaunchPlan, Placement, ShaderBuilder, ShaderTensor, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::{bind_epilogue, broadcast, elementwise_prologue, wrong_op};

pub(crate) fn norm(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let &Op::Norm(ops::Norm {
        axis,
        centered,
        epsilon,
    }) = call.op().core()
    else {
        return Err(wrong_op(call));
    };
    let by_row = |buffer, view: &Input| ShaderTensor::new(buffer, view, &[axis]);
    let (prologue, prologue_inputs) = elementwise_prologue(call)?;
    let mut inputs = Vec::new();
    for (index, input) in prologue_inputs.iter().enumerate() {
        let view = broadcast(input, &call.outputs()[0].shape)?;
        inputs.push(by_row(CallBuffer::Input(index), &view));
    }
    let dtypes: Vec<_> = inputs.iter().map(|input| input.dtype).collect();
    let (_, normalised_type) = prologue.types(&dtypes)?;
    let mut epilogue = bind_epilogue(call, |buffer, view| Ok(by_row(buffer, view)))?;
    epilogue.dtype = normalised_type;

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("norm"));
    builder.computes_in_f32(normalised_type);
    builder.load_computed("x", prologue, &inputs, Placement::Prologue)?;
    builder.flag("CENTERED", centered);
    builder.inverse_deviation(epsilon);
    builder.epilogue(&epilogue)?;
    let x = &inputs[0];
    let groups = ThreadGroups {
        rows: x.extent(0),
        length: x.extent(1),
        passes: 3,
        combiners: &["add_f32"],
        shuffle_width: capabilities.shuffle_width(),
    };
    Ok(groups.dispatch_with_cache(builder, x)?.into())
}
