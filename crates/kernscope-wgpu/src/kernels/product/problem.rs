//! Matrix products and convolutions as one problem: a batch of `m × k` by `k × n`.

use kernscope_graph::{Op, Slide};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, Shape, error};

use crate::codegen::{Operand, Shader, Source, carrier, wgsl};
use crate::kernels::{broadcast, finish, windows, wrong_op};
use crate::program::Slot;

/// The part of a product that one workgroup computes, and the terms that it takes at a time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tile {
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) depth: usize,
}

pub(super) struct Problem<'a> {
    pub(super) call: &'a Call,
    /// Indexed by batch, row and term.
    a: Operand,
    /// Indexed by batch, term and column. For a convolution it is the image: batch, channel and pixel.
    b: Operand,
    slides: Option<&'a [Slide]>,
    /// The output's shape, with a convolution's channels split into groups.
    result: Shape,
    /// The axes of `result` at which rows and columns begin.
    cuts: [usize; 2],
}

impl<'a> Problem<'a> {
    pub(super) fn new(call: &'a Call) -> Result<Self> {
        match (call.op(), call.inputs()) {
            (Op::MatMul { .. }, [a, b, ..]) => Self::matmul(call, a, b),
            (Op::Conv { slides, .. }, [x, filter, ..]) => Self::conv(call, x, filter, slides),
            _ => Err(wrong_op(call)),
        }
    }

    fn matmul(call: &'a Call, a: &Input, b: &Input) -> Result<Self> {
        let result = call.outputs()[0].shape.clone();
        let (rows, b_rows) = (result.rank() - 2, b.shape().rank() - 2);
        let batched =
            |x: &Input| broadcast(x, &[&result[..rows], &x.shape()[x.shape().rank() - 2..]].concat().into());
        // With one right operand for the whole batch, the batch is just more rows, and fills tiles better.
        let (cuts, b) = if b.shape()[..b_rows].iter().all(|&size| size == 1) {
            ([0, rows + 1], Operand::new(Slot::Input(1), b, &[b_rows, b_rows + 1]))
        } else {
            ([rows, rows + 1], Operand::new(Slot::Input(1), &batched(b)?, &[rows, rows + 1]))
        };
        Ok(Self { call, a: Operand::new(Slot::Input(0), &batched(a)?, &cuts), b, slides: None, result, cuts })
    }

    /// Each group of each image is one product: the group's filters times the patches of its channels.
    fn conv(call: &'a Call, x: &Input, filter: &Input, slides: &'a [Slide]) -> Result<Self> {
        let groups = x.shape()[1] / filter.shape()[1];
        let grouped = |shape: &Shape, axis: usize| -> Shape {
            [&shape[..axis], &[groups, shape[axis] / groups], &shape[axis + 1..]].concat().into()
        };
        let filters = split(filter, &grouped(filter.shape(), 0))?;
        let filters = broadcast(&filters, &[&x.shape()[..1], filters.shape()].concat().into())?;
        Ok(Self {
            call,
            a: Operand::new(Slot::Input(1), &filters, &[2, 3]),
            b: Operand::new(Slot::Input(0), &split(x, &grouped(x.shape(), 1))?, &[2, 3]),
            slides: Some(slides),
            result: grouped(&call.outputs()[0].shape, 1),
            cuts: [2, 3],
        })
    }

    fn columns(&self) -> usize {
        self.result[self.cuts[1]..].iter().product()
    }

    pub(super) fn workgroups(&self, tile: Tile) -> usize {
        self.a.extent(0) * self.a.extent(1).div_ceil(tile.m) * self.columns().div_ceil(tile.n)
    }

    /// Whether each operand is stored column by column.
    pub(super) fn transposed(&self) -> [bool; 2] {
        [self.a.is_dense_along(1), self.slides.is_none() && self.b.is_dense_along(1)]
    }

    /// Completes a kernel that is written over `tiles.wgsl`. With `half`, operands stay `f16`.
    pub(super) fn dispatch(&self, mut source: Source<'_>, tile: Tile, half: bool) -> Result<Shader> {
        let (sum, terms) = (carrier(self.call.inputs()[0].dtype), self.a.extent(2));
        source.include(wgsl!("tiles"));
        source.alias("Sum", sum);
        source.alias("Element", if half { "f16" } else { "Sum" });
        source.constant("TILE_M", tile.m);
        source.constant("TILE_N", tile.n);
        source.constant("DEPTH", tile.depth);
        source.flag("RAGGED_DEPTH", terms == 0 || !terms.is_multiple_of(tile.depth));
        source.flag("A_TRANSPOSED", self.transposed()[0]);
        source.flag("B_TRANSPOSED", self.transposed()[1]);
        source.size("batches", self.a.extent(0));
        source.size("m", self.a.extent(1));
        source.size("n", self.columns());
        source.size("k", terms);
        source.iterations(terms / tile.depth);

        source.load_quads("a", &self.a.clone().with_native_half(half));
        let b = self.b.clone().with_native_half(half);
        if let Some(slides) = self.slides {
            source.include(wgsl!("patches"));
            windows::window(&mut source, self.call, slides);
            source.load("x", &b);
        } else {
            source.load_quads("b", &b);
        }
        finish(&mut source, self.call, |slot, view| {
            Ok(Operand::new(slot, &split(view, &self.result)?, &self.cuts))
        })?;
        source.dispatch(self.workgroups(tile))
    }
}

/// The view under a shape that only splits axes, which any strides allow.
fn split(view: &Input, shape: &Shape) -> Result<Input> {
    let layout =
        view.layout.reshape(shape)?.ok_or_else(|| error!(Invalid, "{} has no view as {shape}", view.ty()))?;
    Ok(Input::new(view.dtype, layout))
}
