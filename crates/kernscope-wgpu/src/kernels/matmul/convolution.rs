//! Convolutions as products, whose operands are gathered while they are loaded.

use kernscope_graph::{Op, Slide};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, Shape, bail};

use super::phases;
use super::problem::{Form, Problem, Sizes, split};
use crate::codegen::{
    CallBuffer, Epilogue, LaunchPlan, ShaderBuilder, ShaderTensor, THREADS, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::{broadcast, wrong_op};
use crate::kernels::windows;

/// Which product a convolution is. A product's columns should lie together in the result.
#[derive(Clone, Copy)]
pub(super) enum Convolution<'a> {
    /// For each group of each image, the filters times the patches: a column for each position.
    /// The image is indexed by group, channel and pixel.
    Patches(&'a [Slide]),
    /// For each group, the patches of all images times the filters: a column for each filter.
    /// The image is indexed by group, image, pixel and channel.
    Pixels(&'a [Slide]),
    /// As `Pixels`, for each phase of a transposed convolution. The filter is indexed by group, tap, channel
    /// and column, and the result like the image.
    Phases(&'a [Slide]),
}

pub(super) fn problem(call: &Call) -> Result<Problem<'_>> {
    let form = match call.op() {
        Op::Conv {
            slides,
            channels_last: false,
            ..
        } => Convolution::Patches(slides),
        Op::Conv { slides, .. } => Convolution::Pixels(slides),
        Op::ConvTranspose { slides, .. } => Convolution::Phases(slides),
        _ => return Err(wrong_op(call)),
    };
    let x = grouped_input(call, 0, 1)?;
    let filter = grouped_input(call, 1, 0)?;
    let result = grouped(call, &call.outputs()[0].shape, channel_axis(call));
    let last = x.shape().rank() - 1;
    let pixels = ShaderTensor::new(CallBuffer::Input(0), &by_group(&x, 1)?, &[1, 2, last]);
    let (a, b, cuts) = match form {
        Convolution::Patches(_) => {
            let filters = broadcast(&filter, &[&result[..1], filter.shape()].concat().into())?;
            let cut = |input, view| ShaderTensor::new(CallBuffer::Input(input), view, &[2, 3]);
            (cut(1, &filters), cut(0, &x), [2, 3])
        }
        Convolution::Pixels(_) => (pixels, weights(call, &[1, last])?, [1, last]),
        Convolution::Phases(_) => (pixels, filter_by_tap(call)?, [1, last]),
    };
    Ok(Problem {
        call,
        a,
        b,
        form: Form::Convolution(form),
        result,
        cuts,
    })
}

/// The filter by group, tap, channel and column.
pub(super) fn filter_by_tap(call: &Call) -> Result<ShaderTensor> {
    let last = call.inputs()[1].shape().rank();
    weights(call, &[1, last - 1, last])
}

/// The filter as `[groups, taps..., channels, columns]`.
fn weights(call: &Call, cuts: &[usize]) -> Result<ShaderTensor> {
    let filter = grouped_input(call, 1, 0)?;
    let moved = filter
        .layout
        .move_to_end(if let Op::Conv { .. } = call.op() {
            &[2, 1]
        } else {
            &[1, 2]
        })?;
    Ok(ShaderTensor::new(
        CallBuffer::Input(1),
        &Input::new(filter.dtype, moved),
        cuts,
    ))
}

fn grouped_input(call: &Call, input: usize, axis: usize) -> Result<Input> {
    let input = &call.inputs()[input];
    split(input, &grouped(call, input.shape(), axis))
}

/// The shape with an axis split into the call's groups.
fn grouped(call: &Call, shape: &Shape, axis: usize) -> Shape {
    let groups = match call.op() {
        Op::ConvTranspose { groups, .. } => *groups,
        _ => call.inputs()[0].shape()[1] / call.inputs()[1].shape()[1],
    };
    [
        &shape[..axis],
        &[groups, shape[axis] / groups],
        &shape[axis + 1..],
    ]
    .concat()
    .into()
}

fn channel_axis(call: &Call) -> usize {
    if call.op().has_channels_last() {
        call.outputs()[0].shape.rank() - 1
    } else {
        1
    }
}

/// The view with its groups, which are at `axis`, first, and with the channels that follow them last.
fn by_group(view: &Input, axis: usize) -> Result<Input> {
    let others = (0..view.shape().rank()).filter(|other| ![axis, axis + 1].contains(other));
    Ok(Input::new(
        view.dtype,
        view.layout
            .move_to_end(&others.chain([axis + 1]).collect::<Vec<_>>())?,
    ))
}

impl Convolution<'_> {
    pub(super) fn sizes(self, Problem { call, a, b, .. }: &Problem<'_>) -> Sizes {
        let positions = windows::result_lengths(call).iter().product();
        match self {
            Self::Patches(_) => Sizes {
                batches: a.extent(0),
                m: a.extent(1),
                n: positions,
                k: a.extent(2),
            },
            Self::Pixels(_) => Sizes {
                batches: a.extent(0),
                m: a.extent(1) * positions,
                n: b.extent(2),
                k: b.extent(1),
            },
            Self::Phases(slides) => {
                let [phases, steps, positions] = phases::counts(call, slides);
                let batches = a.extent(0).saturating_mul(phases);
                Sizes {
                    batches,
                    m: a.extent(1) * positions,
                    n: b.extent(3),
                    k: steps * a.extent(3),
                }
            }
        }
    }

    pub(super) fn transposed(self, problem: &Problem<'_>) -> [bool; 2] {
        [
            matches!(self, Self::Patches(_)) && problem.a.is_dense_along(1),
            false,
        ]
    }

    /// Makes an operand of a view that has the shape of the problem's result.
    pub(super) fn index(
        self,
        problem: &Problem<'_>,
        buffer: CallBuffer,
        view: &Input,
    ) -> Result<ShaderTensor> {
        let moved = by_group(view, channel_axis(problem.call))?;
        Ok(match self {
            Self::Patches(_) => ShaderTensor::new(buffer, view, &problem.cuts),
            Self::Pixels(_) => ShaderTensor::new(buffer, &moved, &problem.cuts),
            Self::Phases(_) => ShaderTensor::new(buffer, &moved, &[1, 2, problem.cuts[1]]),
        })
    }

    /// Defines `find_row`, `load_a`, `load_b` and `finish`.
    pub(super) fn define(
        self,
        source: &mut ShaderBuilder<'_>,
        call: &Call,
        [a, b]: [&ShaderTensor; 2],
        end: &Epilogue<'_>,
    ) -> Result<()> {
        match self {
            Self::Patches(slides) => {
                windows::window(source, call, slides);
                source.include(wgsl!("patches"));
                source.include(wgsl!("plain_rows"));
                source.load_quads("a", a);
                source.load("x", b);
                source.finish(end)
            }
            Self::Pixels(slides) => {
                windows::window(source, call, slides);
                define_pixels(source, a, b.extent(1), false);
                source.load_quads("b", b);
                source.finish(end)
            }
            Self::Phases(slides) => {
                phases::define(source, call, slides);
                define_pixels(source, a, b.extent(1) * b.extent(2), true);
                source.load_quads("weights", b);
                source.finish_as("finish_pixel", end)
            }
        }
    }
}

fn define_pixels(
    source: &mut ShaderBuilder<'_>,
    x: &ShaderTensor,
    most_terms: usize,
    has_phases: bool,
) {
    /// Below this many bits, a multiplication and a shift divide exactly within a word.
    const TERM_BITS: u32 = 15;
    let channels = x.extent(3);
    let few_terms = most_terms.next_multiple_of(4) <= 1 << TERM_BITS;
    // Otherwise a quad of terms may belong to several taps.
    let whole_quads = channels.is_multiple_of(4);
    source.include(wgsl!("pixels"));
    source.variable("PHASES", has_phases);
    source.variable("WHOLE_QUADS", whole_quads);
    source.variable("FEW_TERMS", few_terms);
    source.size("channels", channels);
    if few_terms {
        let shift = TERM_BITS + channels.next_power_of_two().ilog2();
        source.word("shift", shift);
        source.size("reciprocal", (1_usize << shift).div_ceil(channels));
    }
    if whole_quads {
        source.load_quads("x", x)
    } else {
        source.load("x", x)
    }
}

/// For convolutions with few filters in a group.
pub(crate) fn direct(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    const FEW_FILTERS: usize = 8;
    const FEW_TERMS: usize = 256;
    let problem = Problem::new(call)?;
    let Sizes { batches, m, n, k } = problem.sizes();
    let quads = batches.saturating_mul(n.div_ceil(4));
    let (filters, rows) = match problem.form {
        Form::Convolution(Convolution::Patches(_)) => (m, m),
        _ => (
            n,
            windows::rows_of_a_thread(capabilities, quads.saturating_mul(m)),
        ),
    };
    if filters > FEW_FILTERS {
        bail!(
            Unsupported,
            "it takes up to {FEW_FILTERS} filters in a group"
        );
    }
    // A thread waits for each term's load, which only shows if the sum is long and few others are running.
    let threads = quads.saturating_mul(m.div_ceil(rows));
    if k > FEW_TERMS && threads < capabilities.compute_units * THREADS {
        bail!(
            Unsupported,
            "{threads} threads are too few for sums of {k} terms"
        );
    }
    let mut source = ShaderBuilder::new(capabilities, wgsl!("direct"));
    source.constant("ROWS", rows);
    source.flag("RAGGED_TERMS", !k.is_multiple_of(4));
    source.iterations(k.div_ceil(4));
    problem.define(&mut source, false)?;
    Ok(source.dispatch_threads(threads)?.into())
}
