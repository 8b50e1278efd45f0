//! Pooling, depthwise convolution, and the geometry that they share with other convolutions.

use std::collections::BTreeSet;

use kernscope_graph::{Function, Op, Pooling, Reduction, Slide};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, bail};

use crate::codegen::{
    CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, THREADS, shader_type, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::{epilogue, wrong_op};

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
pub(crate) fn window(source: &mut ShaderBuilder<'_>, call: &Call, slides: &[Slide]) -> usize {
    let lengths = &call.inputs()[0].shape()[2..];
    let positions = result_lengths(call);
    source.include(wgsl!("window"));
    source.variable("AXES", slides.len());
    // As constants these cost no division. A model has few sizes of window, whatever the size of its input.
    source.variable(
        "INNER_TAPS",
        slides
            .iter()
            .skip(1)
            .map(|slide| slide.size)
            .collect::<Vec<_>>(),
    );
    for (axis, slide) in slides.iter().enumerate() {
        for (name, value) in [
            ("length", lengths[axis]),
            ("padded_length", slide.before + lengths[axis] + slide.after),
            ("positions", positions[axis]),
            ("stride", slide.stride),
            ("dilation", slide.dilation),
            ("before", slide.before),
        ] {
            source.size(format_args!("{name}{axis}"), value);
        }
    }
    let taps = slides
        .iter()
        .fold(1, |taps: usize, slide| taps.saturating_mul(slide.size));
    source.size("taps", taps);
    taps
}

pub(crate) fn pool(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (
        Op::Pool {
            pooling,
            slides,
            channels_last,
        },
        [x],
    ) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let output = &call.outputs()[0];
    let averages = matches!(pooling, Pooling::Average | Pooling::AverageWithPadding);

    has_pixels(x)?;
    let mut source = ShaderBuilder::new(capabilities, wgsl!("pool"));
    let taps = window(&mut source, call, slides);
    source.iterations(taps);
    source.constant("TAPS", taps);
    let rank = x.shape().rank();
    let (x, cuts) = if *channels_last {
        (moved_channels(x)?, [1, rank - 1])
    } else {
        (x.clone(), [2, rank])
    };
    let y = ShaderTensor::new(CallBuffer::Output(0), &Input::dense(output), &cuts[1..]);
    source.load_quads("x", &ShaderTensor::new(CallBuffer::Input(0), &x, &cuts));
    source.store_quads("y", &y);
    source.size("quads", y.extent(1).div_ceil(4));
    source.reduction(
        if *pooling == Pooling::Max {
            Reduction::Max
        } else {
            Reduction::Sum
        },
        x.dtype,
    )?;
    if averages {
        source.computes_in_f32(x.dtype);
    }
    source.variable("TAKES_MAX", *pooling == Pooling::Max);
    source.variable("AVERAGES", averages);
    source.flag("COUNTS_PADDING", *pooling == Pooling::AverageWithPadding);
    Ok(source
        .dispatch_threads(y.extent(0) * y.extent(1).div_ceil(4))?
        .into())
}

/// For a convolution in which each channel has one filter of its own.
pub(crate) fn depthwise(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    /// The taps along the last axis are unrolled.
    const WIDEST: usize = 64;
    let (Op::Conv { slides, .. }, [x, filter, ..]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let channels = x.shape()[1];
    let last = x.shape().rank() - 1;
    let leading = &slides[..slides.len() - 1];
    let along = slides[slides.len() - 1];
    if filter.shape()[..2] != [channels, 1] || along.size > WIDEST {
        bail!(
            Unsupported,
            "it takes one filter for each channel, at most {WIDEST} taps wide"
        );
    }
    has_pixels(x)?;
    let output = &call.outputs()[0].shape;
    let quads = channels.div_ceil(4);
    let lines = output[..last - 1].iter().product::<usize>();
    let results = output[last - 1];
    let run = rows_of_a_thread(capabilities, lines * results * quads);
    let offset = |at: usize| at % run * along.stride + at / run * along.dilation;

    let mut source = ShaderBuilder::new(capabilities, wgsl!("depthwise"));
    let taps = window(&mut source, call, leading);
    source.iterations(taps);
    source.alias("Sum", shader_type(x.dtype));
    source.variable(
        "OFFSETS",
        Vec::from_iter((0..run * along.size).map(offset).collect::<BTreeSet<_>>()),
    );
    let Slide {
        size,
        stride,
        dilation,
        before,
        ..
    } = along;
    for (name, value) in [
        ("TAPS", taps),
        ("RUN", run),
        ("WIDTH", size),
        ("STRIDE", stride),
        ("DILATION", dilation),
    ] {
        source.constant(name, value);
    }
    let runs = results.div_ceil(run);
    let columns = x.shape()[last];
    for (name, value) in [
        ("quads", quads),
        ("runs", runs),
        ("results", results),
        ("columns", columns),
        ("before", before),
    ] {
        source.size(name, value);
    }
    source.load_quads(
        "x",
        &ShaderTensor::new(
            CallBuffer::Input(0),
            &moved_channels(x)?,
            &[1, last - 1, last],
        ),
    );
    let by_tap = Input::new(filter.dtype, filter.layout.move_to_end(&[0])?);
    source.load_quads(
        "weights",
        &ShaderTensor::new(CallBuffer::Input(1), &by_tap, &[last]),
    );
    source.finish(&epilogue(call, |buffer, view| {
        Ok(ShaderTensor::new(buffer, view, &[last - 1, last]))
    })?)?;
    Ok(source.dispatch_threads(lines * runs * quads)?.into())
}

/// A thread that takes several positions loads each weight once for all, but the device must still be full.
pub(crate) fn rows_of_a_thread(capabilities: &Capabilities, quads_of_results: usize) -> usize {
    if quads_of_results >= 4 * THREADS * capabilities.compute_units {
        4
    } else {
        1
    }
}

/// In place of padding, a kernel may load the first pixel.
fn has_pixels(x: &Input) -> Result<()> {
    if x.shape().elements() == 0 {
        bail!(Unsupported, "its input is nothing but padding");
    }
    Ok(())
}

fn moved_channels(x: &Input) -> Result<Input> {
    Ok(Input::new(x.dtype, x.layout.move_to_end(&[1])?))
}

pub(crate) fn arg_pool(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (Op::Pool { slides, .. }, [x]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let mut source = ShaderBuilder::new(capabilities, wgsl!("arg_pool"));
    let output = &call.outputs()[0];
    let taps = window(&mut source, call, slides);
    source.iterations(taps);
    source.load("x", &ShaderTensor::new(CallBuffer::Input(0), x, &[2]));
    source.bind("y", CallBuffer::Output(0), true, "vec2u", output.bytes());
    source.alias("Element", shader_type(x.dtype));
    source.binary("beats", Function::Greater, x.dtype)?;
    source.binary("differs", Function::NotEqual, x.dtype)?;
    Ok(source.dispatch_threads(output.shape.elements())?.into())
}
