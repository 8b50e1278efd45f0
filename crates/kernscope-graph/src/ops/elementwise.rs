//! Ops that compute each element of their result alone.

use kernscope_tensor::{DType, Result, TensorType, ensure};

use super::attributes::Attributes;
use super::checks::{exactly, wrong_count};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature, cut_broadcast};
use super::expr::Expr;
use super::function::Function;

/// As an op, an expression is a `Map`.
impl Definition for Expr {
    /// Copies and expressions of several functions are the planner's own.
    fn replaceable_names() -> Vec<&'static str> {
        Function::NAMES.to_vec()
    }

    fn signature(&self) -> Signature<'_> {
        let name = match self.terms() {
            [] => "Copy",
            [term] => term.function.name(),
            _ => "Map",
        };
        let kind = if self.terms().is_empty() {
            OpKind::Movement
        } else {
            OpKind::Elementwise
        };
        let inputs: &[&str] = if self.arity() > 1 {
            &["a", "b", "c"]
        } else {
            &["x"]
        };
        Signature::new(name, kind, inputs).with_expression(self)
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let Some(first) = inputs.first() else {
            return Err(wrong_count(self.signature().name, inputs));
        };
        let mut shape = first.shape.clone();
        for input in &inputs[1..] {
            shape = shape.broadcast(&input.shape)?;
        }
        let dtypes: Vec<_> = inputs.iter().map(|input| input.dtype).collect();
        let (_, dtype) = self.types(&dtypes)?;
        Ok(vec![TensorType::new(dtype, shape)])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let flops = cost::per_element(&outputs[0], self.terms().len());
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        if self.terms().iter().all(|term| term.function.is_exact()) {
            Rounding::Exact
        } else {
            Rounding::PerElement
        }
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        Some(cut_broadcast(inputs, rank, axis))
    }
}

/// The bits of each element as another type of the same size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bitcast {
    /// The type of the result.
    pub dtype: DType,
}

impl Definition for Bitcast {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Bitcast"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Bitcast", OpKind::Other, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly("Bitcast", inputs)?;
        let dtype = self.dtype;
        ensure!(
            dtype.bits() == x.dtype.bits(),
            "{dtype} and the elements of {x} differ in size"
        );
        Ok(vec![TensorType::new(dtype, &x.shape)])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        cost::touching_all(0, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        Some(cut_broadcast(inputs, rank, axis))
    }
}

/// The vector `start + i × delta`, from two inputs of one element each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    /// The length of the vector.
    pub count: usize,
}

impl Definition for Range {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Range"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Range", OpKind::Other, &["start", "delta"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [start, delta] = exactly("Range", inputs)?;
        ensure!(
            start.shape.elements() == 1 && delta.shape.elements() == 1,
            "the start {start} and the step {delta} must be single elements"
        );
        let dtype = Function::Add.result_type(&[start.dtype, delta.dtype])?;
        Ok(vec![TensorType::new(dtype, [self.count])])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let flops = cost::per_element(&outputs[0], 2);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::PerElement
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        None
    }
}
