//! Pooling.

use kernscope_tensor::{DType, Result, TensorType};

use super::attributes::Attributes;
use super::checks::{ensure_floats, exactly};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature, cut_first};
use super::window::{self, Slide};

/// How a pooling combines the elements under its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pooling {
    /// The greatest element. Padding never wins.
    Max,
    /// The `i64` position in its channel of the first greatest element or NaN; -1 over nothing but padding.
    ArgMax,
    /// The sum of the elements.
    Sum,
    /// The mean of the elements, without the padding.
    Average,
    /// The mean, with the padding counted as zeros.
    AverageWithPadding,
}

impl Pooling {
    fn name(self) -> &'static str {
        match self {
            Self::Max => "MaxPool",
            Self::ArgMax => "ArgMaxPool",
            Self::Sum => "SumPool",
            Self::Average | Self::AverageWithPadding => "AveragePool",
        }
    }
}

/// Combines the elements under a window that moves over `[batch, channels, ...]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    /// How elements are combined.
    pub pooling: Pooling,
    /// The movement of the window along each spatial axis.
    pub slides: Vec<Slide>,
    /// Whether the result is `[batch, ..., channels]`.
    pub channels_last: bool,
}

impl Definition for Pool {
    fn replaceable_names() -> Vec<&'static str> {
        let poolings = [
            Pooling::Max,
            Pooling::ArgMax,
            Pooling::Sum,
            Pooling::Average,
        ];
        poolings.map(Pooling::name).to_vec()
    }

    fn signature(&self) -> Signature<'_> {
        let kind = match self.pooling {
            Pooling::Max | Pooling::ArgMax => OpKind::Ranking,
            Pooling::Sum | Pooling::Average | Pooling::AverageWithPadding => OpKind::Other,
        };
        Signature::new(self.pooling.name(), kind, &["x"])
    }

    fn attributes(&self) -> Attributes {
        let attributes = window::attributes(&self.slides);
        match self.pooling {
            Pooling::Average => attributes.with("count_padding", 0_i64),
            Pooling::AverageWithPadding => attributes.with("count_padding", 1_i64),
            Pooling::Max | Pooling::ArgMax | Pooling::Sum => attributes,
        }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly(self.pooling.name(), inputs)?;
        let dtype = match self.pooling {
            Pooling::Max => x.dtype,
            Pooling::ArgMax => DType::I64,
            Pooling::Sum | Pooling::Average | Pooling::AverageWithPadding => {
                ensure_floats(x)?;
                x.dtype
            }
        };
        let sizes = window::spatial_sizes(&x.shape, &self.slides, Slide::positions)?;
        let shape = window::image_shape(x.shape[0], x.shape[1], &sizes, self.channels_last);
        Ok(vec![TensorType::new(dtype, shape)])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let sizes = self.slides.iter().map(|slide| slide.size);
        let taps = sizes.fold(1, usize::saturating_mul);
        let flops = cost::per_element(&outputs[0], taps);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        match self.pooling {
            Pooling::Max | Pooling::ArgMax => Rounding::Exact,
            Pooling::Sum | Pooling::Average | Pooling::AverageWithPadding => Rounding::PerElement,
        }
    }

    fn cut(&self, inputs: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        (axis == 0).then(|| cut_first(inputs, 0))
    }
}
