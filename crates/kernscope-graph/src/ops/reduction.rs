//! Ops that combine or order the elements along axes.

use kernscope_tensor::{DType, Result, Scalar, Shape, TensorType, ensure};

use super::attributes::{Attributes, int_list};
use super::checks::{ensure_axis, exactly};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature, cut_broadcast};
use super::function::Function;

/// How a reduction, a scan or a scatter combines elements. A NaN among them gives NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum; 0 for no elements.
    Sum,
    /// The product; 1 for no elements.
    Prod,
    /// The sum divided by the count. For no elements that is NaN, or 0 for integers.
    /// The mean of integers is exact, and then truncated.
    Mean,
    /// The greatest; the type's least value for no elements.
    Max,
    /// The least; the type's greatest value for no elements.
    Min,
}

impl Reduction {
    const ALL: [Self; 5] = [Self::Sum, Self::Prod, Self::Mean, Self::Max, Self::Min];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Sum => "Sum",
            Self::Prod => "Prod",
            Self::Mean => "Mean",
            Self::Max => "Max",
            Self::Min => "Min",
        }
    }

    /// The function that combines two elements.
    pub fn function(self) -> Function {
        match self {
            Self::Sum | Self::Mean => Function::Add,
            Self::Prod => Function::Mul,
            Self::Max => Function::Maximum,
            Self::Min => Function::Minimum,
        }
    }

    /// The value of `dtype` that leaves an element unchanged when the two are combined.
    pub fn identity(self, dtype: DType) -> Scalar {
        let (least, greatest) = dtype.range();
        match self {
            Self::Sum | Self::Mean => Scalar::Int(0).cast(dtype),
            Self::Prod => Scalar::Int(1).cast(dtype),
            Self::Max => least,
            Self::Min => greatest,
        }
    }

    /// Checks that the reduction can take in elements of this type one at a time.
    pub(super) fn ensure_accumulates(self, dtype: DType) -> Result<()> {
        ensure!(self != Self::Mean, "a mean cannot be accumulated");
        self.function().result_type(&[dtype, dtype])?;
        Ok(())
    }
}

/// Combines the elements along some axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    /// How elements are combined.
    pub reduction: Reduction,
    /// The axes, in increasing order.
    pub axes: Vec<usize>,
    /// Whether those axes stay, with size one.
    pub keep_dims: bool,
}

impl Definition for Reduce {
    fn replaceable_names() -> Vec<&'static str> {
        Reduction::ALL.map(Reduction::name).to_vec()
    }

    fn signature(&self) -> Signature<'_> {
        let kind = match self.reduction {
            Reduction::Max | Reduction::Min => OpKind::Ranking,
            Reduction::Sum | Reduction::Prod | Reduction::Mean => OpKind::Other,
        };
        Signature::new(self.reduction.name(), kind, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new().with("axes", int_list(self.axes.iter().copied()))
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly(self.reduction.name(), inputs)?;
        let axes = &self.axes;
        for &axis in axes {
            ensure_axis(x, axis)?;
        }
        ensure!(
            axes.is_sorted_by(|a, b| a < b),
            "the axes {axes:?} repeat or are out of order"
        );
        self.reduction.function().result_type(&[x.dtype, x.dtype])?;
        Ok(vec![TensorType::new(
            x.dtype,
            reduced_shape(&x.shape, axes, self.keep_dims),
        )])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let flops = cost::per_element(&inputs[0], 1);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        match self.reduction {
            Reduction::Max | Reduction::Min => Rounding::Exact,
            Reduction::Sum | Reduction::Prod | Reduction::Mean => Rounding::PerElement,
        }
    }

    fn cut(&self, inputs: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        if self.keep_dims {
            return (!self.axes.contains(&axis)).then(|| vec![Some(axis)]);
        }
        let mut kept_axes = (0..inputs[0].shape.rank()).filter(|axis| !self.axes.contains(axis));
        Some(vec![Some(kept_axes.nth(axis)?)])
    }
}

fn reduced_shape(shape: &Shape, axes: &[usize], keep_dims: bool) -> Shape {
    let mut sizes = Vec::new();
    for (axis, &size) in shape.iter().enumerate() {
        if !axes.contains(&axis) {
            sizes.push(size);
        } else if keep_dims {
            sizes.push(1);
        }
    }
    sizes.into()
}

/// The `i64` position of the first extreme element along an axis. NaN counts as most extreme.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArgReduce {
    /// The axis, which the result lacks.
    pub axis: usize,
    /// Whether the greatest element is wanted, or the least.
    pub greatest: bool,
}

impl Definition for ArgReduce {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["ArgMax", "ArgMin"]
    }

    fn signature(&self) -> Signature<'_> {
        let name = if self.greatest { "ArgMax" } else { "ArgMin" };
        Signature::new(name, OpKind::Ranking, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new().with("axis", self.axis as i64)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly(self.signature().name, inputs)?;
        let axis = self.axis;
        ensure_axis(x, axis)?;
        ensure!(x.shape[axis] > 0, "axis {axis} of {x} is empty");
        Ok(vec![TensorType::new(
            DType::I64,
            reduced_shape(&x.shape, &[axis], false),
        )])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let flops = cost::per_element(&inputs[0], 1);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, _: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        let input_axis = if axis < self.axis { axis } else { axis + 1 };
        Some(vec![Some(input_axis)])
    }
}

/// Combines each element with all that come before it along an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    /// How elements are combined. It cannot be the mean.
    pub reduction: Reduction,
    /// The axis.
    pub axis: usize,
}

impl Definition for Scan {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Scan"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Scan", OpKind::Other, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
            .with("axis", self.axis as i64)
            .with("reduction", self.reduction.name())
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly("Scan", inputs)?;
        ensure_axis(x, self.axis)?;
        self.reduction.ensure_accumulates(x.dtype)?;
        Ok(vec![x.clone()])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let flops = cost::per_element(&inputs[0], 1);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        Rounding::SharedSum(inputs[0].shape[self.axis])
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        (axis != self.axis).then(|| cut_broadcast(inputs, rank, axis))
    }
}

/// The `i64` positions that put an axis in order. Equal elements keep theirs, and NaN is greatest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArgSort {
    /// The axis.
    pub axis: usize,
    /// Whether the greatest element comes first.
    pub descending: bool,
}

impl Definition for ArgSort {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["ArgSort"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("ArgSort", OpKind::Ranking, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
            .with("axis", self.axis as i64)
            .with("descending", i64::from(self.descending))
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly("ArgSort", inputs)?;
        ensure_axis(x, self.axis)?;
        Ok(vec![TensorType::new(DType::I64, &x.shape)])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let merge_rounds = inputs[0].shape[self.axis].next_power_of_two().ilog2();
        let flops = cost::per_element(&inputs[0], merge_rounds as usize);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        None
    }
}

/// The first `k` of the positions that [`ArgSort`] gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopK {
    /// The axis, whose length in the result is `k`.
    pub axis: usize,
    /// How many positions are wanted.
    pub k: usize,
    /// Whether the greatest element comes first.
    pub descending: bool,
}

impl Definition for TopK {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["TopK"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("TopK", OpKind::Ranking, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
            .with("axis", self.axis as i64)
            .with("k", self.k as i64)
            .with("descending", i64::from(self.descending))
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly("TopK", inputs)?;
        let Self { axis, k, .. } = *self;
        ensure_axis(x, axis)?;
        ensure!(
            k <= x.shape[axis],
            "axis {axis} of {x} has fewer than {k} elements"
        );
        Ok(vec![TensorType::new(DType::I64, x.shape.with(axis, k))])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let flops = cost::per_element(&inputs[0], 1);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        (axis != self.axis).then(|| cut_broadcast(inputs, rank, axis))
    }
}
