//! A call of attention as all its kernels see it: a batch of matrices, whatever the ranks and strides.

use kernscope_graph::{Op, Scoring, View};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, Shape};

use crate::codegen::{CallBuffer, Placement, ShaderBuilder, ShaderTensor, WgslFile, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::{broadcast, epilogue, wrong_op};

pub(super) struct Problem<'a> {
    pub(super) capabilities: &'a Capabilities,
    call: &'a Call,
    scoring: &'a Scoring,
    /// Takes a view of the result to `[..., queries, width]`.
    queries_last: View,
    batch: Shape,
    pub(super) batches: usize,
    pub(super) queries: usize,
    pub(super) keys: usize,
    /// The length of a query and of a key.
    pub(super) depth: usize,
    /// The length of a value.
    pub(super) width: usize,
}

impl<'a> Problem<'a> {
    pub(super) fn new(capabilities: &'a Capabilities, call: &'a Call) -> Result<Self> {
        let (Op::Attention { scoring, heads, .. }, [q, _, v, ..]) = (call.op(), call.inputs())
        else {
            return Err(wrong_op(call));
        };
        let (&[.., queries, depth], &[.., keys, width]) = (&q.shape()[..], &v.shape()[..]) else {
            return Err(wrong_op(call));
        };
        let result = &call.outputs()[0].shape;
        let axis = result.rank() - 2 - heads;
        let last = result.rank() - 1;
        let batch = Shape::from([&result[..axis], &result[axis + 1..last]].concat());
        let queries_last = View::moving(axis, last - 1, result.rank());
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
            depth,
            width,
        })
    }

    /// A shader with `load_q`, `load_k` and `load_v`, and what `weights.wgsl` needs.
    pub(super) fn source(&self, file: WgslFile, native_half: bool) -> Result<ShaderBuilder<'a>> {
        let Self {
            queries,
            keys,
            depth,
            width,
            ..
        } = *self;
        let mut source = ShaderBuilder::new(self.capabilities, file);
        let own = self.call.op().split_inputs(self.call.inputs()).0;
        source.include(wgsl!("weights"));
        source.computes_in_f32(own[0].dtype);
        source.alias("Element", if native_half { "f16" } else { "f32" });
        let matrices = [
            ("q", [queries, depth]),
            ("k", [keys, depth]),
            ("v", [keys, width]),
        ];
        for (index, (name, sizes)) in matrices.into_iter().enumerate() {
            source.load_quads(
                name,
                &self.input(index, sizes)?.with_native_half(native_half),
            );
        }
        // Quads of a mask are aligned only for some numbers of keys, which would then need a shader of their own.
        for index in 3..own.len() {
            source.load(
                &format!("mask{}", index - 3),
                &self.input(index, [queries, keys])?,
            );
        }
        let dtypes: Vec<_> = own[2..].iter().map(|input| input.dtype).collect();
        source.function(
            "adjust",
            &self.scoring.expr(dtypes[0]),
            &dtypes,
            Placement::Prologue,
        )?;
        source.variable("MASKS", own.len() - 3);
        source.flag("CAUSAL", self.scoring.causal);
        source.flag("ZERO_NAN", self.scoring.zero_nan || keys == 0);
        source.constant("DEPTH", depth);
        source.constant("WIDTH", width);
        source.size("batches", self.batches);
        source.size("queries", queries);
        source.size("keys", keys);
        Ok(source)
    }

    /// Defines `finish(batch, query, column, quad)`.
    pub(super) fn define_finish(&self, source: &mut ShaderBuilder<'_>) -> Result<()> {
        source.finish(&epilogue(self.call, |buffer, view| {
            let layout = self
                .queries_last
                .apply(&view.layout)?
                .ok_or_else(|| wrong_op(self.call))?;
            Ok(self.matrices(buffer, &Input::new(view.dtype, layout)))
        })?)
    }

    fn input(&self, index: usize, sizes: [usize; 2]) -> Result<ShaderTensor> {
        let shape = [&self.batch[..], &sizes].concat().into();
        Ok(self.matrices(
            CallBuffer::Input(index),
            &broadcast(&self.call.inputs()[index], &shape)?,
        ))
    }

    fn matrices(&self, buffer: CallBuffer, view: &Input) -> ShaderTensor {
        ShaderTensor::new(buffer, view, &[self.batch.rank(), self.batch.rank() + 1])
    }
}
