//! The sizes by which `phases.wgsl` splits a transposed convolution into matmuls.

use kernscope_graph::Slide;
use kernscope_registry::Call;

use crate::codegen::{ShaderBuilder, wgsl};
use crate::kernels::windows::result_lengths;

/// How a transposed convolution divides, along one axis or along all of them together.
pub(super) struct PhaseCounts {
    pub(super) phases: usize,
    /// The most taps that reach one phase.
    pub(super) steps: usize,
    /// The most results in one phase.
    pub(super) positions: usize,
}

impl PhaseCounts {
    /// The counts over all spatial axes.
    pub(super) fn new(call: &Call, slides: &[Slide]) -> Self {
        let mut total = Self {
            phases: 1,
            steps: 1,
            positions: 1,
        };
        for (slide, &outputs) in slides.iter().zip(result_lengths(call)) {
            let axis = Self::along_axis(slide, outputs);
            total.phases = total.phases.saturating_mul(axis.phases);
            total.steps = total.steps.saturating_mul(axis.steps);
            total.positions = total.positions.saturating_mul(axis.positions);
        }
        total
    }

    fn along_axis(slide: &Slide, outputs: usize) -> Self {
        Self {
            phases: slide.stride,
            steps: slide.size.div_ceil(period(slide)),
            positions: outputs.div_ceil(slide.stride),
        }
    }
}

/// Includes `phases.wgsl`, and passes its parameters.
pub(super) fn define(builder: &mut ShaderBuilder<'_>, call: &Call, slides: &[Slide]) {
    let inputs = &call.inputs()[0].shape()[2..];
    let outputs = result_lengths(call);
    builder.include(wgsl!("phases"));
    builder.variable("AXES", slides.len());
    for (axis, slide) in slides.iter().enumerate() {
        let counts = PhaseCounts::along_axis(slide, outputs[axis]);
        let period = period(slide);
        builder.coordinate_reaches((slide.size + period) * slide.dilation);
        for (name, value) in [
            ("inputs", inputs[axis]),
            ("outputs", outputs[axis]),
            ("taps", slide.size),
            ("stride", slide.stride),
            ("dilation", slide.dilation),
            ("before", slide.before),
            ("period", period),
            ("steps", counts.steps),
            ("positions", counts.positions),
            // How many inputs lie between those of one step and the next.
            ("leap", period * slide.dilation / slide.stride),
        ] {
            builder.size(format_args!("{name}{axis}"), value);
        }
    }
    let counts = PhaseCounts::new(call, slides);
    builder.size("phases", counts.phases);
    builder.size("positions", counts.positions);
}

/// The distance between the taps that reach one phase.
fn period(slide: &Slide) -> usize {
    slide.stride / greatest_common_divisor(slide.stride, slide.dilation)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}
