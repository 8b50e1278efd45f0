//! Convolution and its transpose.

use kernscope_tensor::{DType, Result, TensorType, bail, ensure};

use super::attributes::Attributes;
use super::checks::{ensure_floats, exactly};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature, cut_first};
use super::window::{self, Slide};

/// Cross-correlation of `[batch, channels, ...]` with `[filters, channels / groups, ...]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    /// The movement of the filter along each spatial axis.
    pub slides: Vec<Slide>,
    /// Whether the result is `[batch, ..., channels]`.
    pub channels_last: bool,
}

impl Definition for Conv {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Conv"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Conv", OpKind::Contraction, &["x", "filter"]).fusable(2)
    }

    fn attributes(&self) -> Attributes {
        window::attributes(&self.slides)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x, filter] = exactly("Conv", inputs)?;
        let (filters, channels_per_group) = filter_channels(&self.slides, x, filter)?;
        let sizes = window::spatial_sizes(&x.shape, &self.slides, Slide::positions)?;
        let channels = x.shape[1];
        let is_grouped = channels > 0
            && channels.is_multiple_of(channels_per_group)
            && filters.is_multiple_of(channels / channels_per_group);
        ensure!(
            is_grouped,
            "the filter {filter} does not split the {channels} channels of {x} into equal groups"
        );
        let shape = window::image_shape(x.shape[0], filters, &sizes, self.channels_last);
        Ok(vec![TensorType::new(x.dtype, shape)])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let flops = cost::per_element(&outputs[0], 2 * entry_size(&inputs[1]));
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::PerElement
    }

    fn cut(&self, inputs: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        (axis == 0).then(|| cut_first(inputs, 0))
    }
}

/// The transpose of [`Conv`], of `[batch, channels, ...]` with `[channels, filters / groups, ...]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConvTranspose {
    /// The movement of the filter along each spatial axis of the result.
    pub slides: Vec<Slide>,
    /// The number of equal parts into which channels and filters are split.
    pub groups: usize,
    /// Whether the result is `[batch, ..., channels]`.
    pub channels_last: bool,
}

impl Definition for ConvTranspose {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["ConvTranspose"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("ConvTranspose", OpKind::Contraction, &["x", "filter"]).fusable(2)
    }

    fn attributes(&self) -> Attributes {
        window::attributes(&self.slides)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x, filter] = exactly("ConvTranspose", inputs)?;
        ensure_floats(x)?;
        let groups = self.groups;
        let (channels, filters_per_group) = filter_channels(&self.slides, x, filter)?;
        let sizes = window::spatial_sizes(&x.shape, &self.slides, Slide::transposed_length)?;
        ensure!(
            channels == x.shape[1],
            "the filter {filter} does not have the channels of {x}"
        );
        ensure!(
            channels > 0 && channels.is_multiple_of(groups),
            "the channels of {x} do not make {groups} equal groups"
        );
        let filters = filters_per_group.saturating_mul(groups);
        let shape = window::image_shape(x.shape[0], filters, &sizes, self.channels_last);
        Ok(vec![TensorType::new(x.dtype, shape)])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let flops = cost::per_element(&inputs[0], 2 * entry_size(&inputs[1]));
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::PerElement
    }

    fn cut(&self, inputs: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        (axis == 0).then(|| cut_first(inputs, 0))
    }
}

/// Checks a filter against its window, and gives the sizes of its first two axes.
fn filter_channels(
    slides: &[Slide],
    x: &TensorType,
    filter: &TensorType,
) -> Result<(usize, usize)> {
    ensure!(
        x.dtype == filter.dtype,
        "types differ: {x} and the filter {filter}"
    );
    ensure!(x.dtype != DType::Bool, "it takes numbers, not {x}");
    let [first, second, taps @ ..] = &filter.shape[..] else {
        bail!(
            Invalid,
            "the filter {filter} lacks the axes for filters and channels"
        );
    };
    ensure!(
        slides.iter().map(|slide| &slide.size).eq(taps),
        "the window does not match the filter {filter}"
    );
    Ok((*first, *second))
}

/// The number of weights in each entry of the filter's first axis.
fn entry_size(filter: &TensorType) -> usize {
    filter.shape[1..].iter().product()
}
