//! A call of attention as all its kernels see it: a batch of matrices, whatever the ranks and strides.

use kernscope_graph::{Arg, Expr, Function, Op, Scoring, View, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, Shape};

use crate::codegen::{CallBuffer, Placement, ShaderBuilder, ShaderTensor, WgslFile, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::{bind_epilogue, broadcast, wrong_op};

/// The masks and then the ranges of keys follow the queries, the keys and the values among the inputs.
const FIRST_MASK: usize = 3;

/// The sizes and tensors of one call.
pub(super) struct AttentionProblem<'a> {
    pub(super) capabilities: &'a Capabilities,
    call: &'a Call,
    pub(super) scoring: &'a Scoring,
    /// Takes a view of the result to `[..., queries, value_size]`.
    queries_last: View,
    /// The axes before the matrices, to which all inputs are broadcast.
    batch: Shape,
    pub(super) batches: usize,
    pub(super) queries: usize,
    pub(super) keys: usize,
    /// The length of a query and of a key.
    pub(super) head_size: usize,
    /// The length of a value.
    pub(super) value_size: usize,
}

impl<'a> AttentionProblem<'a> {
    pub(super) fn new(capabilities: &'a Capabilities, call: &'a Call) -> Result<Self> {
        let (Op::Attention(ops::Attention { scoring, heads, .. }), [q, _, v, ..]) =
            (call.op().core(), call.inputs())
        else {
            return Err(wrong_op(call));
        };
        let (&[.., queries, head_size], &[.., keys, value_size]) = (&q.shape()[..], &v.shape()[..])
        else {
            return Err(wrong_op(call));
        };
        let result = &call.outputs()[0].shape;
        let query_axis = result.rank() - 2 - heads;
        let last = result.rank() - 1;
        let batch = Shape::from([&result[..query_axis], &result[query_axis + 1..last]].concat());
        let queries_last = View::moving(query_axis, last - 1, result.rank());
        let batches = batch.elements();
        Ok(Self {
            capabilities,
            call,
            scoring,
            queries_last,
            batch,
            batches,
            queries,
            keys,
            head_size,
            value_size,
        })
    }

    /// How many neighbouring matrices of the batch have the same keys and values, as the heads of a group do.
    pub(super) fn batches_per_key(&self) -> Result<usize> {
        let keys = self.broadcast_input(1, [self.keys, self.head_size])?;
        let values = self.broadcast_input(2, [self.keys, self.value_size])?;
        let mut count = 1;
        for (axis, &size) in self.batch.iter().enumerate().rev() {
            let is_shared = keys.layout.strides()[axis] == 0 && values.layout.strides()[axis] == 0;
            if size > 1 && !is_shared {
                break;
            }
            count *= size;
        }
        Ok(count)
    }

    /// Starts a shader with `load_q`, `load_k`, `load_v`, `online_softmax.wgsl` and all that it expects but the
    /// epilogue. With `native_half`, the three loads give `f16`.
    pub(super) fn builder(&self, file: WgslFile, native_half: bool) -> Result<ShaderBuilder<'a>> {
        let Self {
            queries,
            keys,
            head_size,
            value_size,
            ..
        } = *self;
        let mut builder = ShaderBuilder::new(self.capabilities, file);
        let own_inputs = self.call.op().group_inputs(self.call.inputs()).core;
        builder.include(wgsl!("online_softmax"));
        builder.computes_in_f32(own_inputs[0].dtype);
        builder.alias("Element", if native_half { "f16" } else { "f32" });
        let matrices = [
            ("q", [queries, head_size]),
            ("k", [keys, head_size]),
            ("v", [keys, value_size]),
        ];
        for (index, (name, sizes)) in matrices.into_iter().enumerate() {
            let matrix = self.input(index, sizes)?.with_native_half(native_half);
            builder.load_vec4(name, &matrix);
        }
        // Masks are loaded by element. Their vec4s are aligned only for some numbers of keys, which would then need
        // a shader of their own.
        let masks = own_inputs.len() - FIRST_MASK - usize::from(self.scoring.has_ranges);
        for mask in 0..masks {
            let matrix = self.input(FIRST_MASK + mask, [queries, keys])?;
            builder.load(&format!("mask{mask}"), &matrix);
        }
        if self.scoring.has_ranges {
            builder.load("ranges", &self.input(FIRST_MASK + masks, [queries, 2])?);
        }
        // The expression takes a score, which has the type of the values, and then the masks.
        let dtypes: Vec<_> = own_inputs[FIRST_MASK - 1..FIRST_MASK + masks]
            .iter()
            .map(|input| input.dtype)
            .collect();
        builder.function(
            "adjust_score",
            &self.scoring.expr(dtypes[0]),
            &dtypes,
            Placement::Prologue,
        )?;
        builder.variable("MASKS", masks);
        builder.variable("HAS_RANGES", self.scoring.has_ranges);
        builder.variable("SKIPS_LATER_KEYS", self.scoring.skips_later_keys());
        builder.flag("MASKS_LATER_KEYS", self.scoring.causal && masks > 0);
        builder.flag("ZERO_NAN", self.scoring.zero_nan || keys == 0);
        builder.constant("HEAD_SIZE", head_size);
        builder.constant("VALUE_SIZE", value_size);
        builder.size("batches", self.batches);
        builder.size("queries", queries);
        builder.size("keys", keys);
        Ok(builder)
    }

    /// Defines `scale_q` and `scale_k`, which multiply a vec4 of `f32` by the queries' and the keys' own factors.
    pub(super) fn define_operand_scales(&self, builder: &mut ShaderBuilder<'_>) -> Result<()> {
        for (name, factor) in [
            ("q", self.scoring.query_scale),
            ("k", self.scoring.key_scale),
        ] {
            let mut expr = Expr::IDENTITY;
            if factor.to_f64() != 1.0 {
                expr = expr.then(Function::Mul, Arg::Constant(factor, DType::F32));
            }
            builder.function(
                &format!("scale_{name}_element"),
                &expr,
                &[DType::F32],
                Placement::Prologue,
            )?;
        }
        builder.include(wgsl!("operand_scales"));
        Ok(())
    }

    /// Defines `store_with_epilogue(batch, query, column, vec4)`.
    pub(super) fn define_epilogue(&self, builder: &mut ShaderBuilder<'_>) -> Result<()> {
        let epilogue = bind_epilogue(self.call, |buffer, view| {
            let layout = self
                .queries_last
                .apply(&view.layout)?
                .ok_or_else(|| wrong_op(self.call))?;
            Ok(self.matrices(buffer, &Input::new(view.dtype, layout)))
        })?;
        builder.epilogue(&epilogue)
    }

    /// An input as a batch of matrices of these sizes, to which it is broadcast.
    fn input(&self, index: usize, sizes: [usize; 2]) -> Result<ShaderTensor> {
        let view = self.broadcast_input(index, sizes)?;
        Ok(self.matrices(CallBuffer::Input(index), &view))
    }

    fn broadcast_input(&self, index: usize, sizes: [usize; 2]) -> Result<Input> {
        let shape = [&self.batch[..], &sizes].concat().into();
        broadcast(&self.call.inputs()[index], &shape)
    }

    fn matrices(&self, buffer: CallBuffer, view: &Input) -> ShaderTensor {
        ShaderTensor::new(buffer, view, &[self.batch.rank(), self.batch.rank() + 1])
    }
}
