//! Matrix products and convolutions as one problem: a batch of `m × k` by `k × n`.

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, Shape, error};

use super::convolution::{self, Convolution};
use super::quantised;
use crate::codegen::{CallBuffer, Placement, ShaderBuilder, ShaderTensor, shader_type, wgsl};
use crate::kernels::call::{broadcast, epilogue, wrong_op};

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) batches: usize,
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
}

/// How the operands are indexed. The left is indexed by batch, row and term unless this says otherwise.
#[derive(Clone, Copy)]
pub(super) enum Form<'a> {
    /// The right by batch, term and column.
    Matrices,
    /// The right by batch, column and term, and `load_b` takes these too.
    Columns,
    /// The right is packed weights, by column and byte.
    Quantised,
    Convolution(Convolution<'a>),
}

pub(super) struct Problem<'a> {
    pub(super) call: &'a Call,
    pub(super) a: ShaderTensor,
    pub(super) b: ShaderTensor,
    pub(super) form: Form<'a>,
    /// The output's shape, with a convolution's channels split into groups.
    pub(super) result: Shape,
    /// The axes of `result` at which rows and columns begin.
    pub(super) cuts: [usize; 2],
}

impl<'a> Problem<'a> {
    pub(super) fn new(call: &'a Call) -> Result<Self> {
        match (call.op(), call.inputs()) {
            (Op::MatMul { .. }, [a, b, ..]) => Self::matmul(call, a, b),
            (Op::QuantisedMatMul { .. }, [a, weights, ..]) => Ok(Self::quantised(call, a, weights)),
            (Op::Conv { .. } | Op::ConvTranspose { .. }, _) => convolution::problem(call),
            _ => Err(wrong_op(call)),
        }
    }

    fn matmul(call: &'a Call, a: &Input, b: &Input) -> Result<Self> {
        let result = call.outputs()[0].shape.clone();
        let rows = result.rank() - 2;
        let b_rows = b.shape().rank() - 2;
        let batched = |x: &Input| {
            broadcast(
                x,
                &[&result[..rows], &x.shape()[x.shape().rank() - 2..]]
                    .concat()
                    .into(),
            )
        };
        // With one right operand for the whole batch, the batch is just more rows, and fills tiles better.
        let (cuts, b) = if b.shape()[..b_rows].iter().all(|&size| size == 1) {
            (
                [0, rows + 1],
                ShaderTensor::new(CallBuffer::Input(1), b, &[b_rows, b_rows + 1]),
            )
        } else {
            (
                [rows, rows + 1],
                ShaderTensor::new(CallBuffer::Input(1), &batched(b)?, &[rows, rows + 1]),
            )
        };
        Ok(Self {
            call,
            a: ShaderTensor::new(CallBuffer::Input(0), &batched(a)?, &cuts),
            b,
            form: Form::Matrices,
            result,
            cuts,
        })
    }

    fn quantised(call: &'a Call, a: &Input, weights: &Input) -> Self {
        let result = call.outputs()[0].shape.clone();
        let cuts = [0, a.shape().rank() - 1];
        let a = ShaderTensor::new(CallBuffer::Input(0), a, &cuts);
        let b = ShaderTensor::new(CallBuffer::Input(1), weights, &[1]);
        Self {
            call,
            a,
            b,
            form: Form::Quantised,
            result,
            cuts,
        }
    }

    pub(super) fn sizes(&self) -> Sizes {
        if let Form::Convolution(form) = self.form {
            return form.sizes(self);
        }
        let [batches, m, k] = [0, 1, 2].map(|group| self.a.extent(group));
        Sizes {
            batches,
            m,
            n: self.result[self.cuts[1]..].iter().product(),
            k,
        }
    }

    /// The same problem, with the right operand loaded along its columns if that is how it is stored.
    pub(super) fn along_memory(self) -> Self {
        match self.form {
            Form::Matrices if self.b.is_dense_along(1) && !self.b.is_dense_along(2) => Self {
                b: self.b.swap_groups(1, 2),
                form: Form::Columns,
                ..self
            },
            _ => self,
        }
    }

    /// Whether each operand is stored column by column.
    pub(super) fn transposed(&self) -> [bool; 2] {
        match self.form {
            Form::Matrices | Form::Columns => [self.a.is_dense_along(1), self.b.is_dense_along(1)],
            Form::Quantised => [self.a.is_dense_along(1), true],
            Form::Convolution(form) => form.transposed(self),
        }
    }

    /// Defines the sizes, `load_a(batch, find_row(row), term)`, `load_b(batch, term, column)` and `finish`. With
    /// `half`, operands stay `f16`, and the device rounds results.
    pub(super) fn define(&self, source: &mut ShaderBuilder<'_>, half: bool) -> Result<()> {
        self.define_into(source, half, None)
    }

    /// As [`Problem::define`], but the results may go to another place than the output.
    pub(super) fn define_into(
        &self,
        source: &mut ShaderBuilder<'_>,
        half: bool,
        target: Option<&ShaderTensor>,
    ) -> Result<()> {
        let call = self.call;
        let Sizes { batches, m, n, k } = self.sizes();
        source.alias("Sum", shader_type(call.inputs()[0].dtype));
        source.alias("Element", if half { "f16" } else { "Sum" });
        for (name, size) in [("batches", batches), ("m", m), ("n", n), ("k", k)] {
            source.size(name, size);
        }
        let a = self.a.clone().with_native_half(half);
        let b = self.b.clone().with_native_half(half);
        let mut end = epilogue(call, |buffer, view| {
            match (self.form, split(view, &self.result)?) {
                (Form::Convolution(form), view) => form.index(self, buffer, &view),
                (_, view) => Ok(ShaderTensor::new(buffer, &view, &self.cuts)),
            }
        })?;
        // Every matmul sums in a loop over `params.k`.
        end.placement = Placement::Isolated;
        end.output = target.cloned().unwrap_or(end.output).with_native_half(half);
        match self.form {
            Form::Matrices | Form::Columns => source.load_quads("b", &b),
            Form::Quantised => {
                source.include(wgsl!("unpacked"));
                quantised::define(source, call)?;
                source.load("weights", &self.b);
            }
            Form::Convolution(form) => return form.define(source, call, [&a, &b], &end),
        }
        source.include(wgsl!("plain_rows"));
        source.load_quads("a", &a);
        source.finish(&end)
    }
}

/// The view under a shape that only splits axes, which any strides allow.
pub(super) fn split(view: &Input, shape: &Shape) -> Result<Input> {
    let layout = view
        .layout
        .reshape(shape)?
        .ok_or_else(|| error!(Invalid, "{} has no view as {shape}", view.ty()))?;
    Ok(Input::new(view.dtype, layout))
}
