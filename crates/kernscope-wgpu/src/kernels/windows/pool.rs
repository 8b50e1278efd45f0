//! Pooling.

use kernscope_graph::{Function, Op, Pooling, Reduction, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use super::window::{define_window, require_pixels, with_channels_last};
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

/// The greatest element, the sum or the average under each window.
pub(crate) fn pool(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (
        Op::Pool(ops::Pool {
            pooling,
            slides,
            channels_last,
        }),
        [x],
    ) = (call.op().core(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let output = &call.outputs()[0];
    let averages = matches!(pooling, Pooling::Average | Pooling::AverageWithPadding);

    require_pixels(x)?;
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("pool"));
    let taps = define_window(&mut builder, call, slides);
    builder.longest_loop(taps);
    builder.constant("TAPS", taps);
    let rank = x.shape().rank();
    let (x, group_starts) = if *channels_last {
        (with_channels_last(x)?, [1, rank - 1])
    } else {
        (x.clone(), [2, rank])
    };
    let y = ShaderTensor::new(
        CallBuffer::Output(0),
        &Input::dense(output),
        &group_starts[1..],
    );
    builder.load_vec4(
        "x",
        &ShaderTensor::new(CallBuffer::Input(0), &x, &group_starts),
    );
    builder.store_vec4("y", &y);
    builder.size("vec4s", y.extent(1).div_ceil(4));
    let takes_max = *pooling == Pooling::Max;
    let reduction = if takes_max {
        Reduction::Max
    } else {
        Reduction::Sum
    };
    builder.reduction(reduction, x.dtype)?;
    if averages {
        builder.computes_in_f32(x.dtype);
    }
    builder.variable("TAKES_MAX", takes_max);
    builder.variable("AVERAGES", averages);
    builder.flag("COUNTS_PADDING", *pooling == Pooling::AverageWithPadding);
    Ok(builder
        .dispatch_threads(y.extent(0) * y.extent(1).div_ceil(4))?
        .into())
}

/// The position of the greatest element under each window.
pub(crate) fn arg_pool(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (Op::Pool(ops::Pool { slides, .. }), [x]) = (call.op().core(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("arg_pool"));
    let output = &call.outputs()[0];
    let taps = define_window(&mut builder, call, slides);
    builder.longest_loop(taps);
    builder.load("x", &ShaderTensor::new(CallBuffer::Input(0), x, &[2]));
    builder.bind_writable("y", CallBuffer::Output(0), "vec2u", output.bytes());
    builder.element_alias("Element", x.dtype);
    builder.binary("beats", Function::Greater, x.dtype)?;
    builder.binary("differs", Function::NotEqual, x.dtype)?;
    Ok(builder.dispatch_threads(output.shape.elements())?.into())
}
