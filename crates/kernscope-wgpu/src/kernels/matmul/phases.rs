//! The sizes by which `phases.wgsl` splits a transposed convolution into products.

use kernscope_graph::Slide;
use kernscope_registry::Call;

use crate::codegen::{ShaderBuilder, wgsl};
use crate::kernels::windows::result_lengths;

/// The number of phases, and of the steps through its taps and the positions that each has.
pub(super) fn counts(call: &Call, slides: &[Slide]) -> [usize; 3] {
    let axes = slides
        .iter()
        .zip(result_lengths(call))
        .map(|(slide, &outputs)| along(slide, outputs));
    axes.fold([1; 3], |all, axis| {
        std::array::from_fn(|at| all[at].saturating_mul(axis[at]))
    })
}

pub(super) fn define(source: &mut ShaderBuilder<'_>, call: &Call, slides: &[Slide]) {
    let inputs = &call.inputs()[0].shape()[2..];
    let outputs = result_lengths(call);
    source.include(wgsl!("phases"));
    source.variable("AXES", slides.len());
    for (axis, slide) in slides.iter().enumerate() {
        let [stride, steps, positions] = along(slide, outputs[axis]);
        let period = period(slide);
        source.counts_to((slide.size + period) * slide.dilation);
        for (name, value) in [
            ("inputs", inputs[axis]),
            ("outputs", outputs[axis]),
            ("taps", slide.size),
            ("stride", stride),
            ("dilation", slide.dilation),
            ("before", slide.before),
            ("period", period),
            ("steps", steps),
            ("positions", positions),
            // How many inputs lie between those of one step and the next.
            ("leap", period * slide.dilation / stride),
        ] {
            source.size(format_args!("{name}{axis}"), value);
        }
    }
    let [phases, _, positions] = counts(call, slides);
    source.size("phases", phases);
    source.size("positions", positions);
}

fn along(slide: &Slide, outputs: usize) -> [usize; 3] {
    [
        slide.stride,
        slide.size.div_ceil(period(slide)),
        outputs.div_ceil(slide.stride),
    ]
}

/// The distance between the taps that reach one phase.
fn period(slide: &Slide) -> usize {
    let mut divisor = slide.stride;
    let mut rest = slide.dilation;
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    slide.stride / divisor
}
