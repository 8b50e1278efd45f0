//! Ops that put elements in other places.

use kernscope_tensor::{DType, Error, Result, TensorType, ensure, error};

use super::attributes::Attributes;
use super::checks::{ensure_axis, exactly, wrong_count};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};
use super::reduction::Reduction;

/// Joins the inputs along an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Concat {
    /// The one axis in which the inputs may differ.
    pub axis: usize,
}

impl Definition for Concat {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Concat"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Concat", OpKind::Movement, &[])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new().with("axis", self.axis as i64)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let axis = self.axis;
        let Some(first) = inputs.first() else {
            return Err(wrong_count("Concat", inputs));
        };
        ensure_axis(first, axis)?;
        let mut size = 0_usize;
        for x in inputs {
            let alike =
                x.dtype == first.dtype && x.shape.with(axis, 0) == first.shape.with(axis, 0);
            ensure!(alike, "{first} and {x} differ in more than axis {axis}");
            size = size.saturating_add(x.shape[axis]);
        }
        Ok(vec![TensorType::new(
            first.dtype,
            first.shape.with(axis, size),
        )])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        cost::touching_all(0, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, inputs: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        (axis != self.axis).then(|| vec![Some(axis); inputs.len()])
    }
}

/// Picks entries of the first input by the indices in the second. Negative indices count from the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gather {
    /// The axis that the shape of the indices replaces.
    pub axis: usize,
}

impl Definition for Gather {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Gather"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Gather", OpKind::Movement, &["x", "indices"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new().with("axis", self.axis as i64)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x, indices] = exactly("Gather", inputs)?;
        Ok(vec![picked_type(x, indices, self.axis)?])
    }

    /// Only the entries that are picked are read.
    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let copied = cost::bytes(outputs).saturating_mul(2);
        Cost::new(0, copied.saturating_add(cost::bytes(&inputs[1..])))
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, inputs: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        let indices_rank = inputs[1].shape.rank();
        Some(if axis < self.axis {
            vec![Some(axis), None]
        } else if axis < self.axis + indices_rank {
            vec![None, Some(axis - self.axis)]
        } else {
            vec![Some(axis + 1 - indices_rank), None]
        })
    }
}

/// Picks the elements of each row of the first input at the `i64` positions in the same row of the second.
///
/// It is for positions that are known to lie on the axis, as those of a sort do, and so has no check that could fail.
/// Only the low 32 bits of a position count, and one past the end picks the last element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TakeAlong {
    /// The axis of the rows. The inputs have the same sizes along the others.
    pub axis: usize,
}

impl Definition for TakeAlong {
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("TakeAlong", OpKind::Movement, &["x", "positions"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new().with("axis", self.axis as i64)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x, positions] = exactly("TakeAlong", inputs)?;
        ensure_axis(x, self.axis)?;
        ensure_axis(positions, self.axis)?;
        let shape = x.shape.with(self.axis, positions.shape[self.axis]);
        ensure!(
            *positions == TensorType::new(DType::I64, &shape),
            "{positions} are not i64 positions along axis {} of {x}",
            self.axis
        );
        ensure!(
            x.shape[self.axis] > 0 || shape.elements() == 0,
            "axis {} of {x} has no elements to pick",
            self.axis
        );
        Ok(vec![TensorType::new(x.dtype, shape)])
    }

    /// Only the elements that are picked are read.
    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let copied = cost::bytes(outputs).saturating_mul(2);
        Cost::new(0, copied.saturating_add(cost::bytes(&inputs[1..])))
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, _: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        let axis_of_x = (axis != self.axis).then_some(axis);
        Some(vec![axis_of_x, Some(axis)])
    }
}

/// The first input, with the third put where [`Gather`] would pick it by the indices in the second.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    /// The axis along which the indices count.
    pub axis: usize,
    /// How an entry is combined with its updates. With none, the last update replaces it.
    pub reduction: Option<Reduction>,
}

impl Definition for Scatter {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Scatter"]
    }

    fn signature(&self) -> Signature<'_> {
        let kind = match self.reduction {
            Some(_) => OpKind::Other,
            None => OpKind::Movement,
        };
        Signature::new("Scatter", kind, &["x", "indices", "updates"])
    }

    fn attributes(&self) -> Attributes {
        let attributes = Attributes::new().with("axis", self.axis as i64);
        match self.reduction {
            Some(reduction) => attributes.with("reduction", reduction.name()),
            None => attributes,
        }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x, indices, updates] = exactly("Scatter", inputs)?;
        let picked = picked_type(x, indices, self.axis)?;
        ensure!(
            *updates == picked,
            "the updates are {updates}, but the indices pick {picked}"
        );
        if let Some(reduction) = self.reduction {
            reduction.ensure_accumulates(x.dtype)?;
        }
        Ok(vec![x.clone()])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let flops = match self.reduction {
            Some(_) => cost::per_element(&inputs[2], 1),
            None => 0,
        };
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        match self.reduction {
            Some(_) => Rounding::PerElement,
            None => Rounding::Exact,
        }
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        None
    }
}

/// The first input, with a slice of one axis replaced by the second. The third says where the slice starts.
///
/// See [`Tensor::dynamic_update_slice`](crate::Tensor::dynamic_update_slice).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DynamicUpdateSlice {
    /// The axis of the slice.
    pub axis: usize,
}

impl Definition for DynamicUpdateSlice {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["DynamicUpdateSlice"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new(
            "DynamicUpdateSlice",
            OpKind::Movement,
            &["x", "update", "starts"],
        )
    }

    fn attributes(&self) -> Attributes {
        Attributes::new().with("axis", self.axis as i64)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x, update, starts] = exactly("DynamicUpdateSlice", inputs)?;
        let axis = self.axis;
        ensure_axis(x, axis)?;
        let fits =
            |&size: &usize| size <= x.shape[axis] && update.shape == x.shape.with(axis, size);
        ensure!(
            update.dtype == x.dtype && update.shape.get(axis).is_some_and(fits),
            "{update} does not fit along axis {axis} of {x}"
        );
        let wanted = TensorType::new(DType::I32, &x.shape[..axis]);
        ensure!(*starts == wanted, "the starts are {starts}, not {wanted}");
        Ok(vec![x.clone()])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        cost::touching_all(0, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        None
    }
}

/// The type of the entries that the indices pick along an axis of `x`.
fn picked_type(x: &TensorType, indices: &TensorType, axis: usize) -> Result<TensorType> {
    ensure_axis(x, axis)?;
    ensure!(
        matches!(indices.dtype, DType::I32 | DType::I64 | DType::U32),
        "indices must be i32, i64 or u32, not {}",
        indices.dtype
    );
    ensure!(
        x.shape[axis] > 0 || indices.shape.elements() == 0,
        "axis {axis} of {x} has nothing to pick"
    );
    let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
    Ok(TensorType::new(x.dtype, shape))
}

/// The error with which a kernel reports an index of type `dtype` that an axis of this length does not have.
pub fn index_error(index: i128, dtype: DType, length: usize) -> Error {
    // So large an unsigned index is nearly always a negative number that was cast.
    let shown = if dtype == DType::U32 && index > i128::from(i32::MAX) {
        format!("{} ({index} as u32)", index as i32)
    } else {
        index.to_string()
    };
    error!(
        Invalid,
        "index {shown} is out of range for an axis of length {length}"
    )
}
