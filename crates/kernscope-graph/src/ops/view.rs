//! Views: other layouts of the same data.

use kernscope_tensor::{Layout, Result, Shape, TensorType};

use super::attributes::Attributes;
use super::checks::exactly;
use super::cost::Cost;
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};

/// A way to look at the same data through another layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum View {
    /// The same elements in the same order, under this shape.
    Reshape(Shape),
    /// The axes in this order.
    Permute(Vec<usize>),
    /// Evenly spaced entries along one axis.
    Slice {
        /// The axis.
        axis: usize,
        /// The first entry.
        start: usize,
        /// The number of entries.
        size: usize,
        /// The distance between entries.
        step: isize,
    },
    /// The elements repeated to fill this shape.
    Broadcast(Shape),
}

impl View {
    /// The permutation of `rank` axes that takes one axis to another position.
    pub fn moving(from: usize, to: usize, rank: usize) -> Self {
        let mut order: Vec<_> = (0..rank).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        Self::Permute(order)
    }

    /// The layout of the view, or `None` if the data must first be made contiguous.
    pub fn apply(&self, layout: &Layout) -> Result<Option<Layout>> {
        match self {
            Self::Reshape(shape) => layout.reshape(shape),
            Self::Permute(order) => layout.permute(order).map(Some),
            Self::Slice {
                axis,
                start,
                size,
                step,
            } => layout.slice(*axis, *start, *size, *step).map(Some),
            Self::Broadcast(shape) => layout.broadcast(shape).map(Some),
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Reshape(_) => "Reshape",
            Self::Permute(_) => "Transpose",
            Self::Slice { .. } => "Slice",
            Self::Broadcast(_) => "Broadcast",
        }
    }
}

impl Definition for View {
    /// A view runs no kernel.
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new(self.name(), OpKind::Movement, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly(self.name(), inputs)?;
        // A contiguous layout never needs a copy, so there is always a view.
        let layout = self.apply(&Layout::contiguous(&x.shape))?;
        let shape = layout.as_ref().map_or(&x.shape, Layout::shape);
        Ok(vec![TensorType::new(x.dtype, shape)])
    }

    fn cost(&self, _: &[TensorType], _: &[TensorType]) -> Cost {
        Cost::default()
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        None
    }
}
