//! Convolutions as products, whose operands are gathered while they are loaded.

use kernscope_graph::{Op, Slide};
use kernscope_registry::Call;
use kernscope_tensor::{Result, Shape};

use super::phases;
use super::problem::{Form, Problem, Sizes, split};
use crate::codegen::{Epilogue, Operand, Source, wgsl};
use crate::kernels::{broadcast, windows, wrong_op};
use crate::program::Slot;

/// How a convolution's operands are indexed.
#[derive(Clone, Copy)]
pub(super) enum Convolution<'a> {
    /// The left is the filter, by group, row and term. The right is the image, by group, channel and pixel.
    Patches(&'a [Slide]),
    /// The right is as for `Patches`, and the left is the filter, by group, channel, row and tap.
    Phases(&'a [Slide]),
}

/// Each group of each image is one product: the group's filters times the patches of its channels.
pub(super) fn problem(call: &Call) -> Result<Problem<'_>> {
    let (x, filter) = (&call.inputs()[0], &call.inputs()[1]);
    let (form, groups, filter_cuts): (_, _, &[usize]) = match call.op() {
        Op::Conv { slides, .. } => (Convolution::Patches(slides), x.shape()[1] / filter.shape()[1], &[2, 3]),
        Op::ConvTranspose { slides, groups, .. } => (Convolution::Phases(slides), *groups, &[2, 3, 4]),
        _ => return Err(wrong_op(call)),
    };
    let grouped = |shape: &Shape, axis: usize| -> Shape {
        [&shape[..axis], &[groups, shape[axis] / groups], &shape[axis + 1..]].concat().into()
    };
    let filters = split(filter, &grouped(filter.shape(), 0))?;
    let filters = broadcast(&filters, &[&x.shape()[..1], filters.shape()].concat().into())?;
    Ok(Problem {
        call,
        a: Operand::new(Slot::Input(1), &filters, filter_cuts),
        b: Operand::new(Slot::Input(0), &split(x, &grouped(x.shape(), 1))?, &[2, 3]),
        form: Form::Convolution(form),
        result: grouped(&call.outputs()[0].shape, 1),
        cuts: [2, 3],
    })
}

impl Convolution<'_> {
    /// The product's sizes, given what they would be if the operands were matrices.
    pub(super) fn sizes(self, problem: &Problem<'_>, plain: Sizes) -> Sizes {
        let Self::Phases(slides) = self else { return plain };
        let ([phases, steps, n], channels, filters) =
            (phases::counts(problem.call, slides), plain.m, plain.k);
        Sizes { batches: plain.batches.saturating_mul(phases), m: filters, n, k: channels * steps }
    }

    pub(super) fn transposed(self, problem: &Problem<'_>) -> [bool; 2] {
        match self {
            Self::Patches(_) => [problem.a.is_dense_along(1), false],
            Self::Phases(_) => [true, false],
        }
    }

    /// Defines `load_a`, `load_b` and `finish`.
    pub(super) fn define(
        self,
        source: &mut Source<'_>,
        call: &Call,
        [a, b]: [&Operand; 2],
        end: &Epilogue<'_>,
    ) -> Result<()> {
        source.load("x", b);
        match self {
            Self::Patches(slides) => {
                source.include(wgsl!("patches"));
                windows::window(source, call, slides);
                source.load_quads("a", a);
                source.finish(end)
            }
            Self::Phases(slides) => {
                phases::define(source, call, slides);
                source.load("weights", a);
                source.finish_one(end)
            }
        }
    }
}
