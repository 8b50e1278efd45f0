//! Lowers a model with some of its nodes changed, so that an edit can be tried without writing a file.

use std::cell::Cell;
use std::sync::Arc;

use kernscope_graph::{Recorder, Repetition, Tensor, Value, Visit, Visitor};
use kernscope_tensor::{HostTensor, Result};

use super::quantise::quantise;

/// A change to a model's nodes.
#[derive(Clone, Copy)]
pub(super) enum NodeEdit<'a> {
    Nothing,
    /// Each `MatMul` by a stored matrix gets weights of this many bits. ONNX Runtime's quantiser takes the same nodes.
    Quantise(usize),
    /// The matmul among these nodes gets only the last token of each sequence.
    LastToken(&'a [String]),
}

/// A visitor that makes an edit, and hands every node on to a recorder.
pub(super) struct EditingVisitor<'a> {
    pub(super) recorder: &'a Arc<Recorder>,
    pub(super) edit: NodeEdit<'a>,
    /// Set once a node has been changed.
    pub(super) has_edited: &'a Cell<bool>,
}

impl EditingVisitor<'_> {
    fn quantised(&self, visit: &Visit<'_>, bits: usize) -> Result<Vec<Value>> {
        let ("MatMul", [Value::Tensor(activations), Value::Tensor(right)]) =
            (visit.operator, visit.inputs)
        else {
            return self.recorder.node(visit);
        };
        let is_float_matrix = right.dtype().is_float() && right.shape().rank() == 2;
        let matrix = self.recorder.constant_value(right);
        let Some(matrix) = matrix.filter(|_| is_float_matrix) else {
            return self.recorder.node(visit);
        };

        self.has_edited.set(true);
        let quantised = quantise(&matrix, bits)?;
        let lower = |visitor: &dyn Visitor, inputs: &[Value], in_f32| {
            // The model learns the type of a node's result by lowering it. Nothing reads this one, so it never runs.
            let unquantised = (visit.lower)(visitor, inputs, in_f32)?;
            let dtype = unquantised[0].clone().into_tensor()?.dtype();

            let weights = visitor.weight("", quantised.weights.clone())?;
            let scales = visitor.weight("", quantised.scales.clone())?;
            let operand = activations.cast(scales.dtype())?;
            let result = operand.quantised_matmul(&weights, &scales, None, bits)?;
            Ok(vec![result.cast(dtype)?.into()])
        };
        let mut edited = *visit;
        edited.lower = &lower;
        self.recorder.node(&edited)
    }

    fn on_last_token(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let Some(Value::Tensor(sequences)) = visit.inputs.first() else {
            return self.recorder.node(visit);
        };
        let [_, tokens @ (1..), _] = sequences.shape()[..] else {
            return self.recorder.node(visit);
        };
        self.has_edited.set(true);
        let mut inputs = visit.inputs.to_vec();
        inputs[0] = sequences.slice(1, tokens - 1..)?.into();
        let mut edited = *visit;
        edited.inputs = &inputs;
        self.recorder.node(&edited)
    }
}

impl Visitor for EditingVisitor<'_> {
    fn weight(&self, name: &str, value: HostTensor) -> Result<Tensor> {
        self.recorder.weight(name, value)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.recorder.entropy()
    }

    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let is_matmul_among = |nodes: &[String]| {
            visit.operator.starts_with("MatMul") && nodes.iter().any(|node| node == visit.name)
        };
        match self.edit {
            NodeEdit::Quantise(bits) => self.quantised(visit, bits),
            NodeEdit::LastToken(nodes) if is_matmul_among(nodes) => self.on_last_token(visit),
            _ => self.recorder.node(visit),
        }
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        self.recorder.group(visit)
    }

    fn repeat(&self, repetition: &Repetition<'_>) -> Result<Option<Vec<Tensor>>> {
        self.recorder.repeat(repetition)
    }
}
