//! Depthwise convolution.

use std::collections::BTreeSet;

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, bail};

use super::window::{define_window, positions_per_thread, require_pixels, with_channels_last};
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, shader_type, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::{bind_epilogue, wrong_op};

/// A convolution in which each channel has one filter of its own.
pub(crate) fn depthwise(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    /// The taps along the last axis are unrolled.
    const MAX_WIDTH: usize = 64;
    let (Op::Conv(ops::Conv { slides, .. }), [x, filter, ..]) = (call.op().core(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let channels = x.shape()[1];
    let last = x.shape().rank() - 1;
    let leading_slides = &slides[..slides.len() - 1];
    let last_slide = slides[slides.len() - 1];
    if filter.shape()[..2] != [channels, 1] || last_slide.size > MAX_WIDTH {
        bail!(
            Unsupported,
            "it takes one filter for each channel, at most {MAX_WIDTH} taps wide"
        );
    }
    require_pixels(x)?;
    let output = &call.outputs()[0].shape;
    let vec4s = channels.div_ceil(4);
    let lines = output[..last - 1].iter().product::<usize>();
    let results = output[last - 1];
    let run = positions_per_thread(capabilities, lines * results * vec4s);
    // The pixels along the last axis that the windows of one run cover.
    let mut offsets = BTreeSet::new();
    for position in 0..run {
        for tap in 0..last_slide.size {
            offsets.insert(position * last_slide.stride + tap * last_slide.dilation);
        }
    }

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("depthwise"));
    let taps = define_window(&mut builder, call, leading_slides);
    builder.longest_loop(taps);
    builder.computes_with_operators(x.dtype);
    builder.alias("Sum", shader_type(x.dtype));
    builder.variable("OFFSETS", Vec::from_iter(offsets));

    builder.constant("TAPS", taps);
    builder.constant("RUN", run);
    builder.constant("WIDTH", last_slide.size);
    builder.constant("STRIDE", last_slide.stride);
    builder.constant("DILATION", last_slide.dilation);
    let runs = results.div_ceil(run);
    let columns = x.shape()[last];
    builder.size("vec4s", vec4s);
    builder.size("runs", runs);
    builder.size("results", results);
    builder.size("columns", columns);
    builder.size("before", last_slide.before);
    let image = ShaderTensor::new(
        CallBuffer::Input(0),
        &with_channels_last(x)?,
        &[1, last - 1, last],
    );
    builder.load_vec4("x", &image);
    let by_tap = Input::new(filter.dtype, filter.layout.move_to_end(&[0])?);
    let weights = ShaderTensor::new(CallBuffer::Input(1), &by_tap, &[last]);
    builder.load_vec4("weights", &weights);
    let epilogue = bind_epilogue(call, |buffer, view| {
        Ok(ShaderTensor::new(buffer, view, &[last - 1, last]))
    })?;
    builder.epilogue(&epilogue)?;
    Ok(builder.dispatch_threads(lines * runs * vec4s)?.into())
}
