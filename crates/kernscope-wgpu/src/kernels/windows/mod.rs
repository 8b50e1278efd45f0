//! Pooling, and the geometry that it shares with convolution.

use kernscope_graph::{Function, Op, Pooling, Reduction, Slide};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use super::wrong_op;
use crate::capabilities::Capabilities;
use crate::codegen::{Operand, Source, carrier, wgsl};
use crate::program::{Recipe, Slot};

/// Defines `locate`, `params.taps` and `params.positions` for a call on `[batch, channels, ...]`, and
/// returns the number of taps.
pub(super) fn window(source: &mut Source<'_>, call: &Call, slides: &[Slide]) -> usize {
    let (lengths, positions) = (&call.inputs()[0].shape()[2..], &call.outputs()[0].shape[2..]);
    source.include(wgsl!("window"));
    source.variable("AXES", slides.len());
    for (axis, slide) in slides.iter().enumerate() {
        for (name, value) in [
            ("length", lengths[axis]),
            ("padded_length", slide.before + lengths[axis] + slide.after),
            ("positions", positions[axis]),
            ("taps", slide.size),
            ("stride", slide.stride),
            ("dilation", slide.dilation),
            ("before", slide.before),
        ] {
            source.size(format_args!("{name}{axis}"), value);
        }
    }
    let taps = slides.iter().fold(1, |taps: usize, slide| taps.saturating_mul(slide.size));
    source.size("taps", taps);
    source.size("positions", positions.iter().product());
    taps
}

pub(super) fn pool(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let (Op::Pool { pooling, slides }, [x]) = (call.op(), call.inputs()) else { return Err(wrong_op(call)) };
    let (output, averages) =
        (&call.outputs()[0], matches!(pooling, Pooling::Average | Pooling::AverageWithPadding));

    let mut source = Source::new(capabilities, wgsl!("pool"));
    let taps = window(&mut source, call, slides);
    source.iterations(taps);
    source.load("x", &Operand::new(Slot::Input(0), x, &[2]));
    source.store("y", &Operand::new(Slot::Output(0), &Input::dense(output), &[]));
    source.monoid(if *pooling == Pooling::Max { Reduction::Max } else { Reduction::Sum }, x.dtype)?;
    if averages {
        source.computes_in_f32(x.dtype);
    }
    source.variable("AVERAGES", averages);
    source.flag("COUNTS_PADDING", *pooling == Pooling::AverageWithPadding);
    Ok(source.dispatch_threads(output.shape.elements())?.into())
}

pub(super) fn arg_pool(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let (Op::Pool { slides, .. }, [x]) = (call.op(), call.inputs()) else { return Err(wrong_op(call)) };
    let (mut source, output) = (Source::new(capabilities, wgsl!("arg_pool")), &call.outputs()[0]);
    let taps = window(&mut source, call, slides);
    source.iterations(taps);
    source.load("x", &Operand::new(Slot::Input(0), x, &[2]));
    source.bind("y", Slot::Output(0), true, "vec2u", output.bytes());
    source.alias("Element", carrier(x.dtype));
    source.binary("beats", Function::Greater, x.dtype)?;
    source.binary("differs", Function::NotEqual, x.dtype)?;
    Ok(source.dispatch_threads(output.shape.elements())?.into())
}
