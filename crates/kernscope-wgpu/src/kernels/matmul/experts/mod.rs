//! The matmul of a mixture of experts. The choices stay on the device, and only the chosen experts are read.
//!
//! In decoding, each row is a product of a matrix and a vector. A prompt's rows are sorted by their experts, into
//! tiles that have one expert each, and go through the main loops of any other matmul.

mod rows;
mod tiles;

use kernscope_graph::Op;
use kernscope_graph::ops::ExpertMatMul;
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;
pub(crate) use rows::expert_rows;
pub(crate) use tiles::{cooperative_experts, tiled_experts};

use super::quantised::{self, PackedLoads};
use crate::codegen::{CallBuffer, ShaderBuilder, ShaderTensor, wgsl};
use crate::kernels::call::wrong_op;

/// A call with its sizes.
struct ExpertProblem<'a> {
    call: &'a Call,
    op: &'a ExpertMatMul,
    experts: usize,
    rows: usize,
    n: usize,
    k: usize,
}

impl<'a> ExpertProblem<'a> {
    fn new(call: &'a Call) -> Result<Self> {
        let (Op::ExpertMatMul(op), [a, weights, ..]) = (call.op(), call.inputs()) else {
            return Err(wrong_op(call));
        };
        Ok(Self {
            call,
            op,
            experts: weights.shape()[0],
            rows: call.inputs()[op.choices_input()].shape().elements(),
            n: weights.shape()[1],
            k: a.shape()[a.shape().rank() - 1],
        })
    }

    /// The left operand, by row and k.
    fn left(&self) -> ShaderTensor {
        let a = &self.call.inputs()[0];
        ShaderTensor::new(CallBuffer::Input(0), a, &[a.shape().rank() - 1])
    }

    /// The weights, by expert, column and k.
    fn weights(&self) -> ShaderTensor {
        ShaderTensor::new(CallBuffer::Input(1), &self.call.inputs()[1], &[1, 2])
    }

    /// Includes `choices.wgsl`, and defines all that it expects.
    fn define_choices(&self, builder: &mut ShaderBuilder<'_>) {
        let index = self.op.choices_input();
        let choices = ShaderTensor::new(CallBuffer::Input(index), &self.call.inputs()[index], &[]);
        builder.include(wgsl!("choices"));
        builder.load("choices", &choices);
        builder.size("experts", self.experts);
        builder.size("first_expert", self.op.first_expert);
    }

    /// Defines the loads of the weights and of any bias, `store_y(row, column, vec4)`, and `params.{n, k}`.
    fn define_weights_and_result(
        &self,
        builder: &mut ShaderBuilder<'_>,
        loads: PackedLoads,
    ) -> Result<()> {
        builder.computes_in_f32(self.call.inputs()[0].dtype);
        builder.computes_in_f32(self.op.result);
        builder.size("n", self.n);
        builder.size("k", self.k);
        if self.op.bits.is_some() {
            builder.coordinate_reaches(self.experts * self.n);
            quantised::define(builder, self.call, loads)?;
        } else {
            builder.load_vec4("b", &self.weights().with_native_half(loads.native_half));
        }
        builder.variable("BIAS", self.op.bias);
        if let Some(index) = self.op.bias_input() {
            let bias = &self.call.inputs()[index];
            builder.computes_in_f32(bias.dtype);
            builder.load_vec4(
                "bias",
                &ShaderTensor::new(CallBuffer::Input(index), bias, &[1]),
            );
        }
        let result = Input::dense(&self.call.outputs()[0]);
        let column_axis = result.shape().rank() - 1;
        builder.store_vec4(
            "y",
            &ShaderTensor::new(CallBuffer::Output(0), &result, &[column_axis]),
        );
        Ok(())
    }
}
