//! Convolutions as implicit matmuls, whose operands are gathered while they are loaded.

use kernscope_graph::{Op, Slide, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, Shape};

use super::phases::{self, PhaseCounts};
use super::problem::{MatmulProblem, MatmulSizes, OperandForm, split_axes};
use crate::codegen::{BoundEpilogue, CallBuffer, ShaderBuilder, ShaderTensor, wgsl};

use crate::kernels::call::{broadcast, wrong_op};
use crate::kernels::windows;

/// Which matmul a convolution becomes. It is chosen so that the columns lie together in the result.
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

pub(super) fn problem(call: &Call) -> Result<MatmulProblem<'_>> {
    let form = match call.op().core() {
        Op::Conv(ops::Conv {
            slides,
            channels_last: false,
            ..
        }) => Convolution::Patches(slides),
        Op::Conv(ops::Conv { slides, .. }) => Convolution::Pixels(slides),
        Op::ConvTranspose(ops::ConvTranspose { slides, .. }) => Convolution::Phases(slides),
        _ => return Err(wrong_op(call)),
    };
    let x = grouped_input(call, 0, 1)?;
    let filter = grouped_input(call, 1, 0)?;
    let result = grouped(call, &call.outputs()[0].shape, channel_axis(call));
    let last = x.shape().rank() - 1;
    let pixels = ShaderTensor::new(CallBuffer::Input(0), &by_group(&x, 1)?, &[1, 2, last]);
    let (a, b, group_starts) = match form {
        Convolution::Patches(_) => {
            let filters = broadcast(&filter, &[&result[..1], filter.shape()].concat().into())?;
            let cut = |input, view| ShaderTensor::new(CallBuffer::Input(input), view, &[2, 3]);
            (cut(1, &filters), cut(0, &x), [2, 3])
        }
        Convolution::Pixels(_) => (pixels, weights(call, &[1, last])?, [1, last]),
        Convolution::Phases(_) => (pixels, filter_by_tap(call)?, [1, last]),
    };
    Ok(MatmulProblem {
        call,
        a,
        b,
        form: OperandForm::Convolution(form),
        result,
        group_starts,
    })
}

/// The filter by group, tap, channel and column.
pub(super) fn filter_by_tap(call: &Call) -> Result<ShaderTensor> {
    let last = call.inputs()[1].shape().rank();
    weights(call, &[1, last - 1, last])
}

/// The filter as `[groups, taps..., channels, columns]`.
fn weights(call: &Call, group_starts: &[usize]) -> Result<ShaderTensor> {
    let filter = grouped_input(call, 1, 0)?;
    // A transposed convolution's filter has its input channels first, and a plain one's has them second.
    let channels_and_columns = if let Op::Conv(_) = call.op().core() {
        [2, 1]
    } else {
        [1, 2]
    };
    let moved = filter.layout.move_to_end(&channels_and_columns)?;
    Ok(ShaderTensor::new(
        CallBuffer::Input(1),
        &Input::new(filter.dtype, moved),
        group_starts,
    ))
}

fn grouped_input(call: &Call, input: usize, axis: usize) -> Result<Input> {
    let input = &call.inputs()[input];
    split_axes(input, &grouped(call, input.shape(), axis))
}

/// The shape with an axis split into the call's groups.
fn grouped(call: &Call, shape: &Shape, axis: usize) -> Shape {
    let groups = match call.op().core() {
        Op::ConvTranspose(ops::ConvTranspose { groups, .. }) => *groups,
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

/// Moves the groups, which are at `axis`, to the front, and the channels, which follow them, to the back.
fn by_group(view: &Input, axis: usize) -> Result<Input> {
    let channels = axis + 1;
    let mut after_groups: Vec<_> = (0..view.shape().rank()).collect();
    after_groups.retain(|&other| other != axis && other != channels);
    after_groups.push(channels);
    Ok(Input::new(
        view.dtype,
        view.layout.move_to_end(&after_groups)?,
    ))
}

impl Convolution<'_> {
    pub(super) fn sizes(self, MatmulProblem { call, a, b, .. }: &MatmulProblem<'_>) -> MatmulSizes {
        let positions = windows::result_lengths(call).iter().product();
        match self {
            Self::Patches(_) => MatmulSizes {
                batches: a.extent(0),
                m: a.extent(1),
                n: positions,
                k: a.extent(2),
            },
            Self::Pixels(_) => MatmulSizes {
                batches: a.extent(0),
                m: a.extent(1) * positions,
                n: b.extent(2),
                k: b.extent(1),
            },
            Self::Phases(slides) => {
                let PhaseCounts {
                    phases,
                    steps,
                    positions,
                } = PhaseCounts::new(call, slides);
                let batches = a.extent(0).saturating_mul(phases);
                MatmulSizes {
                    batches,
                    m: a.extent(1) * positions,
                    n: b.extent(3),
                    k: steps * a.extent(3),
                }
            }
        }
    }

    /// Gives a view that has the shape of the problem's result the coordinates that its epilogue takes.
    pub(super) fn index(
        self,
        problem: &MatmulProblem<'_>,
        buffer: CallBuffer,
        view: &Input,
    ) -> Result<ShaderTensor> {
        let moved = by_group(view, channel_axis(problem.call))?;
        Ok(match self {
            Self::Patches(_) => ShaderTensor::new(buffer, view, &problem.group_starts),
            Self::Pixels(_) => ShaderTensor::new(buffer, &moved, &problem.group_starts),
            Self::Phases(_) => ShaderTensor::new(buffer, &moved, &[1, 2, problem.group_starts[1]]),
        })
    }

    /// Defines `find_row`, `load_a`, `load_b` and `store_with_epilogue`.
    pub(super) fn define(
        self,
        builder: &mut ShaderBuilder<'_>,
        call: &Call,
        [a, b]: [&ShaderTensor; 2],
        epilogue: &BoundEpilogue<'_>,
    ) -> Result<()> {
        match self {
            Self::Patches(slides) => {
                windows::define_window(builder, call, slides);
                builder.include(wgsl!("patches"));
                builder.include(wgsl!("plain_rows"));
                builder.load_vec4("a", a);
                builder.load("x", b);
                builder.epilogue(epilogue)
            }
            Self::Pixels(slides) => {
                windows::define_window(builder, call, slides);
                define_pixels(builder, a, b.extent(1), false);
                builder.load_vec4("b", b);
                builder.epilogue(epilogue)
            }
            Self::Phases(slides) => {
                phases::define(builder, call, slides);
                define_pixels(builder, a, b.extent(1) * b.extent(2), true);
                builder.load_vec4("weights", b);
                builder.epilogue_with_prefix("pixel_", epilogue)
            }
        }
    }
}

/// Includes `pixels.wgsl` for the image `x`, and defines all that it expects but the windows.
fn define_pixels(
    builder: &mut ShaderBuilder<'_>,
    x: &ShaderTensor,
    max_k: usize,
    has_phases: bool,
) {
    /// If k has no more bits than this, a multiplication and a shift divide it exactly within a word.
    const K_BITS: u32 = 15;
    let channels = x.extent(3);
    let is_short = max_k.next_multiple_of(4) <= 1 << K_BITS;
    // Otherwise a vec4 along K may belong to several taps.
    let whole_vec4s = channels.is_multiple_of(4);
    builder.include(wgsl!("pixels"));
    builder.variable("PHASES", has_phases);
    builder.variable("WHOLE_VEC4S", whole_vec4s);
    builder.variable("SHORT_K", is_short);
    builder.size("channels", channels);
    if is_short {
        let shift = K_BITS + channels.next_power_of_two().ilog2();
        builder.word("shift", shift);
        builder.size("reciprocal", (1_usize << shift).div_ceil(channels));
    }
    if whole_vec4s {
        builder.load_vec4("x", x)
    } else {
        builder.load("x", x)
    }
}
