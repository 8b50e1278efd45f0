//! Convolutions as products, whose operands are gathered while they are loaded.

use kernscope_graph::{Op, Slide};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, Shape, bail};

use super::phases;
use super::problem::{Form, Problem, Sizes, split};
use crate::capabilities::Capabilities;
use crate::codegen::{Epilogue, Operand, Source, THREADS, wgsl};
use crate::kernels::{broadcast, windows, wrong_op};
use crate::program::{Recipe, Slot};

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
    let (x, filter, output) = (&call.inputs()[0], &call.inputs()[1], &call.outputs()[0].shape);
    let (form, groups) = match call.op() {
        Op::Conv { slides, channels_last, .. } => {
            let form = if *channels_last { Convolution::Pixels } else { Convolution::Patches };
            (form(slides), x.shape()[1] / filter.shape()[1])
        }
        Op::ConvTranspose { slides, groups, .. } => (Convolution::Phases(slides), *groups),
        _ => return Err(wrong_op(call)),
    };
    let grouped = |shape: &Shape, axis: usize| -> Shape {
        [&shape[..axis], &[groups, shape[axis] / groups], &shape[axis + 1..]].concat().into()
    };
    let (x, filter) = (split(x, &grouped(x.shape(), 1))?, split(filter, &grouped(filter.shape(), 0))?);
    // Splitting has added an axis to each tensor.
    let last = output.rank();
    let pixels = || Ok(Operand::new(Slot::Input(0), &by_group(&x, 1)?, &[1, 2, last]));
    let weights = |trailing: &[usize], cuts: &[usize]| {
        let moved = Input::new(filter.dtype, filter.layout.move_to_end(trailing)?);
        Ok(Operand::new(Slot::Input(1), &moved, cuts))
    };
    let ([a, b], cuts): ([Result<Operand>; 2], _) = match form {
        Convolution::Patches(_) => {
            let filters = broadcast(&filter, &[&output[..1], filter.shape()].concat().into())?;
            let cut = |slot, view| Ok(Operand::new(Slot::Input(slot), view, &[2, 3]));
            ([cut(1, &filters), cut(0, &x)], [2, 3])
        }
        Convolution::Pixels(_) => ([pixels(), weights(&[2, 1], &[1, last])], [1, last]),
        Convolution::Phases(_) => ([pixels(), weights(&[1, 2], &[1, last - 1, last])], [1, last]),
    };
    let result = grouped(output, channel_axis(call));
    Ok(Problem { call, a: a?, b: b?, form: Form::Convolution(form), result, cuts })
}

fn channel_axis(call: &Call) -> usize {
    if call.op().has_channels_last() { call.outputs()[0].shape.rank() - 1 } else { 1 }
}

/// The view with its groups, which are at `axis`, first, and with the channels that follow them last.
fn by_group(view: &Input, axis: usize) -> Result<Input> {
    let others = (0..view.shape().rank()).filter(|other| ![axis, axis + 1].contains(other));
    Ok(Input::new(view.dtype, view.layout.move_to_end(&others.chain([axis + 1]).collect::<Vec<_>>())?))
}

impl Convolution<'_> {
    pub(super) fn sizes(self, Problem { call, a, b, .. }: &Problem<'_>) -> Sizes {
        let positions = windows::result_lengths(call).iter().product();
        match self {
            Self::Patches(_) => Sizes { batches: a.extent(0), m: a.extent(1), n: positions, k: a.extent(2) },
            Self::Pixels(_) => {
                Sizes { batches: a.extent(0), m: a.extent(1) * positions, n: b.extent(2), k: b.extent(1) }
            }
            Self::Phases(slides) => {
                let [phases, steps, positions] = phases::counts(call, slides);
                let batches = a.extent(0).saturating_mul(phases);
                Sizes { batches, m: a.extent(1) * positions, n: b.extent(3), k: steps * a.extent(3) }
            }
        }
    }

    pub(super) fn transposed(self, problem: &Problem<'_>) -> [bool; 2] {
        [matches!(self, Self::Patches(_)) && problem.a.is_dense_along(1), false]
    }

    /// Makes an operand of a view that has the shape of the problem's result.
    pub(super) fn index(self, problem: &Problem<'_>, slot: Slot, view: &Input) -> Result<Operand> {
        let moved = by_group(view, channel_axis(problem.call))?;
        Ok(match self {
            Self::Patches(_) => Operand::new(slot, view, &problem.cuts),
            Self::Pixels(_) => Operand::new(slot, &moved, &problem.cuts),
            Self::Phases(_) => Operand::new(slot, &moved, &[1, 2, problem.cuts[1]]),
        })
    }

    /// Defines `load_a`, `load_b` and `finish`.
    pub(super) fn define(
        self,
        source: &mut Source<'_>,
        call: &Call,
        [a, b]: [&Operand; 2],
        end: &Epilogue<'_>,
    ) -> Result<()> {
        match self {
            Self::Patches(slides) => {
                windows::window(source, call, slides);
                source.include(wgsl!("patches"));
                source.load_quads("a", a);
                source.load("x", b);
                source.finish(end)
            }
            Self::Pixels(slides) => {
                windows::window(source, call, slides);
                define_pixels(source, a, false);
                source.load_quads("b", b);
                source.finish(end)
            }
            Self::Phases(slides) => {
                phases::define(source, call, slides);
                define_pixels(source, a, true);
                source.load_quads("weights", b);
                source.finish_as("finish_pixel", end)
            }
        }
    }
}

fn define_pixels(source: &mut Source<'_>, x: &Operand, has_phases: bool) {
    // Otherwise a quad of terms may belong to several taps.
    let whole_quads = x.extent(3).is_multiple_of(4);
    source.include(wgsl!("pixels"));
    source.variable("PHASES", has_phases);
    source.variable("WHOLE_QUADS", whole_quads);
    source.size("channels", x.extent(3));
    if whole_quads { source.load_quads("x", x) } else { source.load("x", x) }
}

/// For convolutions with few filters in a group.
pub(in crate::kernels) fn direct(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    const FEW_FILTERS: usize = 8;
    const FEW_TERMS: usize = 256;
    let problem = Problem::new(call)?;
    let Sizes { batches, m, n, k } = problem.sizes();
    let quads = batches.saturating_mul(n.div_ceil(4));
    let (filters, rows) = match problem.form {
        Form::Convolution(Convolution::Patches(_)) => (m, m),
        _ => (n, windows::rows_of_a_thread(capabilities, quads.saturating_mul(m))),
    };
    if filters > FEW_FILTERS {
        bail!(Unsupported, "it takes up to {FEW_FILTERS} filters in a group");
    }
    // A thread waits for each term's load, which only shows if the sum is long and few others are running.
    let threads = quads.saturating_mul(m.div_ceil(rows));
    if k > FEW_TERMS && threads < capabilities.compute_units * THREADS {
        bail!(Unsupported, "{threads} threads are too few for sums of {k} terms");
    }
    let mut source = Source::new(capabilities, wgsl!("direct"));
    source.constant("ROWS", rows);
    source.flag("RAGGED_TERMS", !k.is_multiple_of(4));
    source.iterations(k.div_ceil(4));
    problem.define(&mut source, false)?;
    Ok(source.dispatch_threads(threads)?.into())
}
