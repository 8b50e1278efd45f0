//! Matmuls and convolutions as one problem: a batch of `m × k` matrices times `k × n` ones.

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, Shape, error};

use super::convolution::{self, Convolution};
use super::quantised::{self, PackedLoads};
use crate::codegen::{CallBuffer, Placement, ShaderBuilder, ShaderTensor, wgsl};
use crate::kernels::call::{bind_epilogue, broadcast, wrong_op};

#[derive(Clone, Copy)]
pub(super) struct MatmulSizes {
    pub(super) batches: usize,
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
}

impl MatmulSizes {
    /// The number of multiplications in the whole batch.
    pub(super) fn multiplications(self) -> usize {
        let results = self.batches.saturating_mul(self.m).saturating_mul(self.n);
        results.saturating_mul(self.k)
    }
}

/// How the operands are indexed. The left one is indexed by batch, row and k, but in a convolution.
#[derive(Clone, Copy)]
pub(super) enum OperandForm<'a> {
    /// The right operand is indexed by batch, k and column.
    Matrices,
    /// The right operand is indexed by batch, column and k, and `load_b` takes them in that order too.
    Columns,
    /// The right operand is quantised weights in blocks of whole words, which are unpacked a word at a time.
    PackedWords {
        per_word: usize,
    },
    /// The right operand is quantised weights in any other blocks, which are unpacked one by one.
    PackedBytes,
    Convolution(Convolution<'a>),
}

/// The operands of one call, as a batch of matrices.
#[derive(Clone)]
pub(super) struct MatmulProblem<'a> {
    pub(super) call: &'a Call,
    pub(super) a: ShaderTensor,
    pub(super) b: ShaderTensor,
    pub(super) form: OperandForm<'a>,
    /// The output's shape, with a convolution's channels split into groups.
    pub(super) result: Shape,
    /// The axes of `result` at which rows and columns begin.
    pub(super) group_starts: [usize; 2],
}

impl<'a> MatmulProblem<'a> {
    pub(super) fn new(call: &'a Call) -> Result<Self> {
        match (call.op().core(), call.inputs()) {
            (Op::MatMul(_), [a, b, ..]) => Self::matmul(call, a, b),
            (Op::QuantisedMatMul(op), [a, weights, ..]) => {
                Ok(Self::quantised(call, a, weights, op.bits))
            }
            (Op::Conv(_) | Op::ConvTranspose(_), _) => convolution::problem(call),
            _ => Err(wrong_op(call)),
        }
    }

    fn matmul(call: &'a Call, a: &Input, b: &Input) -> Result<Self> {
        let result = call.outputs()[0].shape.clone();
        let row_axis = result.rank() - 2;
        let b_row_axis = b.shape().rank() - 2;
        let batched = |x: &Input| {
            let matrix = &x.shape()[x.shape().rank() - 2..];
            broadcast(x, &[&result[..row_axis], matrix].concat().into())
        };
        // With one right operand for the whole batch, the batch is just more rows, and fills tiles better.
        let is_shared = b.shape()[..b_row_axis].iter().all(|&size| size == 1);
        let first_row_axis = if is_shared { 0 } else { row_axis };
        let group_starts = [first_row_axis, row_axis + 1];
        let b = if is_shared {
            ShaderTensor::new(CallBuffer::Input(1), b, &[b_row_axis, b_row_axis + 1])
        } else {
            ShaderTensor::new(CallBuffer::Input(1), &batched(b)?, &group_starts)
        };
        Ok(Self {
            call,
            a: ShaderTensor::new(CallBuffer::Input(0), &batched(a)?, &group_starts),
            b,
            form: OperandForm::Matrices,
            result,
            group_starts,
        })
    }

    fn quantised(call: &'a Call, a: &Input, weights: &Input, bits: usize) -> Self {
        let result = call.outputs()[0].shape.clone();
        let group_starts = [0, a.shape().rank() - 1];
        let a = ShaderTensor::new(CallBuffer::Input(0), a, &group_starts);
        let b = ShaderTensor::new(CallBuffer::Input(1), weights, &[1]);
        let form = if quantised::has_whole_words(weights) {
            OperandForm::PackedWords {
                per_word: 32 / bits,
            }
        } else {
            OperandForm::PackedBytes
        };
        Self {
            call,
            a,
            b,
            form,
            result,
            group_starts,
        }
    }

    /// The type of the operands.
    pub(super) fn dtype(&self) -> DType {
        self.call.inputs()[0].dtype
    }

    pub(super) fn sizes(&self) -> MatmulSizes {
        if let OperandForm::Convolution(form) = self.form {
            return form.sizes(self);
        }
        let [batches, m, k] = self.a.extents();
        MatmulSizes {
            batches,
            m,
            n: self.result[self.group_starts[1]..].iter().product(),
            k,
        }
    }

    /// The same problem, with the right operand loaded along its columns if that is how it is stored.
    pub(super) fn along_memory(self) -> Self {
        match self.form {
            OperandForm::Matrices if self.b.is_dense_along(1) && !self.b.is_dense_along(2) => {
                Self {
                    b: self.b.swap_groups(1, 2),
                    form: OperandForm::Columns,
                    ..self
                }
            }
            _ => self,
        }
    }

    /// Whether the left operand is stored column by column.
    pub(super) fn a_is_transposed(&self) -> bool {
        match self.form {
            OperandForm::Convolution(Convolution::Pixels(_) | Convolution::Phases(_)) => false,
            _ => self.a.is_dense_along(1),
        }
    }

    /// Whether the right operand is stored column by column.
    pub(super) fn b_is_transposed(&self) -> bool {
        match self.form {
            OperandForm::Matrices | OperandForm::Columns => self.b.is_dense_along(1),
            OperandForm::PackedWords { .. } | OperandForm::PackedBytes => true,
            OperandForm::Convolution(_) => false,
        }
    }

    /// Defines the sizes, `load_a(batch, find_row(row), k)`, `load_b(batch, k, column)` and `store_with_epilogue`.
    /// Packed words have the functions of `quantised.wgsl` in place of `load_b`.
    ///
    /// With `native_half`, operands stay `f16`, and the device rounds the results. They go to `target`, if there is
    /// one, and otherwise to the output.
    pub(super) fn define(
        &self,
        builder: &mut ShaderBuilder<'_>,
        native_half: bool,
        target: Option<&ShaderTensor>,
    ) -> Result<()> {
        let call = self.call;
        let MatmulSizes { batches, m, n, k } = self.sizes();
        builder.element_alias("Sum", self.dtype());
        builder.alias("Element", if native_half { "f16" } else { "Sum" });
        builder.alias("Element4", if native_half { "vec4<f16>" } else { "Sum4" });
        builder.size("batches", batches);
        builder.size("m", m);
        builder.size("n", n);
        builder.size("k", k);
        let a = self.a.clone().with_native_half(native_half);
        let b = self.b.clone().with_native_half(native_half);
        let mut epilogue = bind_epilogue(call, |buffer, view| {
            let view = split_axes(view, &self.result)?;
            match self.form {
                OperandForm::Convolution(form) => form.index(self, buffer, &view),
                _ => Ok(ShaderTensor::new(buffer, &view, &self.group_starts)),
            }
        })?;
        // Every matmul sums in a loop over `params.k`.
        epilogue.placement = Placement::Isolated;
        epilogue.output = target
            .cloned()
            .unwrap_or(epilogue.output)
            .with_native_half(native_half);
        let packed_loads = PackedLoads {
            words: 1,
            native_half,
        };
        match self.form {
            OperandForm::Matrices | OperandForm::Columns => builder.load_vec4("b", &b),
            OperandForm::PackedWords { .. } => quantised::define(builder, call, packed_loads)?,
            OperandForm::PackedBytes => {
                builder.include(wgsl!("unpacked"));
                quantised::define(builder, call, packed_loads)?;
            }
            OperandForm::Convolution(form) => {
                return form.define(builder, call, [&a, &b], &epilogue);
            }
        }
        builder.include(wgsl!("plain_rows"));
        builder.load_vec4("a", &a);
        builder.epilogue(&epilogue)
    }
}

/// The view under a shape that only splits axes, which any strides allow.
pub(super) fn split_axes(view: &Input, shape: &Shape) -> Result<Input> {
    let layout = view
        .layout
        .reshape(shape)?
        .ok_or_else(|| error!(Invalid, "{} has no view as {shape}", view.ty()))?;
    Ok(Input::new(view.dtype, layout))
}
