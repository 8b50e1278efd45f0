//! The geometry of a sliding window, which pooling and all convolutions share.

use kernscope_graph::Slide;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, bail};

use crate::codegen::{ShaderBuilder, THREADS, wgsl};
use crate::device::Capabilities;

/// The sizes of the spatial axes of a call's result.
pub(crate) fn result_lengths(call: &Call) -> &[usize] {
    let shape = &call.outputs()[0].shape;
    if call.op().has_channels_last() {
        &shape[1..shape.rank() - 1]
    } else {
        &shape[2..]
    }
}

/// Defines `find_window`, `locate` and `params.taps` for the leading spatial axes of a call on
/// `[batch, channels, ...]`, and returns the number of taps.
pub(crate) fn define_window(
    builder: &mut ShaderBuilder<'_>,
    call: &Call,
    slides: &[Slide],
) -> usize {
    let lengths = &call.inputs()[0].shape()[2..];
    let positions = result_lengths(call);
    builder.include(wgsl!("window"));
    builder.variable("AXES", slides.len());
    // As constants these cost no division. A model has few sizes of window, whatever the size of its input.
    let inner_taps: Vec<_> = slides.iter().skip(1).map(|slide| slide.size).collect();
    builder.variable("INNER_TAPS", inner_taps);
    for (axis, slide) in slides.iter().enumerate() {
        for (name, value) in [
            ("length", lengths[axis]),
            ("padded_length", slide.before + lengths[axis] + slide.after),
            ("positions", positions[axis]),
            ("stride", slide.stride),
            ("dilation", slide.dilation),
            ("before", slide.before),
        ] {
            builder.size(format_args!("{name}{axis}"), value);
        }
    }
    let taps = slides
        .iter()
        .fold(1, |taps: usize, slide| taps.saturating_mul(slide.size));
    builder.size("taps", taps);
    taps
}

/// A thread that takes several positions loads each weight once for all, but the device must still be full.
pub(crate) fn positions_per_thread(capabilities: &Capabilities, result_vec4s: usize) -> usize {
    if result_vec4s >= 4 * THREADS * capabilities.compute_units {
        4
    } else {
        1
    }
}

/// Declines an empty input, since a kernel loads the first pixel in place of padding.
pub(super) fn require_pixels(x: &Input) -> Result<()> {
    if x.shape().elements() == 0 {
        bail!(Unsupported, "its input is nothing but padding");
    }
    Ok(())
}

pub(super) fn with_channels_last(x: &Input) -> Result<Input> {
    Ok(Input::new(x.dtype, x.layout.move_to_end(&[1])?))
}
