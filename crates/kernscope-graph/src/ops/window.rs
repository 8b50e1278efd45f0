//! The geometry that convolution and pooling share.

use kernscope_tensor::{Result, Shape, bail, ensure, error};

use super::attributes::{Attributes, int_list};

/// How a filter or a pooling window moves. By default it steps by one, with no padding.
///
/// Each setting takes one value for all spatial axes, or one for each.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Window {
    stride: Vec<usize>,
    dilation: Vec<usize>,
    before: Vec<usize>,
    after: Vec<usize>,
    extra: Vec<usize>,
    ceil: bool,
}

impl Window {
    /// The default window.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the distance between positions of the window.
    pub fn stride(self, stride: impl Into<Vec<usize>>) -> Self {
        Self {
            stride: stride.into(),
            ..self
        }
    }

    /// Sets the distance between the elements under the window.
    pub fn dilation(self, dilation: impl Into<Vec<usize>>) -> Self {
        Self {
            dilation: dilation.into(),
            ..self
        }
    }

    /// Sets the padding at both ends of each axis.
    pub fn padding(self, padding: impl Into<Vec<usize>>) -> Self {
        let padding = padding.into();
        self.uneven_padding(padding.clone(), padding)
    }

    /// Sets the padding at the start and at the end of each axis.
    pub fn uneven_padding(
        self,
        before: impl Into<Vec<usize>>,
        after: impl Into<Vec<usize>>,
    ) -> Self {
        Self {
            before: before.into(),
            after: after.into(),
            ..self
        }
    }

    /// Lengthens the result of a transposed convolution at the end of each axis.
    pub fn output_padding(self, extra: impl Into<Vec<usize>>) -> Self {
        Self {
            extra: extra.into(),
            ..self
        }
    }

    /// Adds a last position that overhangs the padding, if it starts inside the input.
    pub fn ceil(self, ceil: bool) -> Self {
        Self { ceil, ..self }
    }
}

/// The movement of a window along one axis.
///
/// At position `p`, tap `t` reads the input at `p × stride + t × dilation - before`. In a transposed
/// convolution, the positions are the input's elements and the taps add to the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Slide {
    /// The number of taps.
    pub size: usize,
    /// The distance between positions.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding at the start.
    pub before: usize,
    /// The padding at the end.
    pub after: usize,
    /// What a transposed convolution adds to the end of its result.
    pub extra: usize,
    /// Whether a last, overhanging position counts.
    pub ceil: bool,
}

impl Slide {
    /// Settings stay below this, so that a kernel's 32-bit coordinates cannot overflow.
    const LIMIT: usize = 1 << 24;

    /// The movement along each axis of a window of the given size.
    pub fn of_window(window: &Window, size: &[usize]) -> Result<Vec<Self>> {
        let pick = |setting: &str, values: &[usize], axis: usize, default: usize| match *values {
            [] => Ok(default),
            [all] => Ok(all),
            _ if values.len() == size.len() => Ok(values[axis]),
            _ => bail!(
                Invalid,
                "the {setting} {values:?} does not suit {} spatial axes",
                size.len()
            ),
        };
        let slide = |(axis, &size)| {
            Ok(Self {
                size,
                stride: pick("stride", &window.stride, axis, 1)?,
                dilation: pick("dilation", &window.dilation, axis, 1)?,
                before: pick("padding", &window.before, axis, 0)?,
                after: pick("padding", &window.after, axis, 0)?,
                extra: pick("output padding", &window.extra, axis, 0)?,
                ceil: window.ceil,
            })
        };
        size.iter().enumerate().map(slide).collect()
    }

    /// The number of elements from the first tap to the last.
    fn reach(&self) -> Result<usize> {
        let Self {
            size,
            stride,
            dilation,
            before,
            after,
            extra,
            ..
        } = *self;
        ensure!(
            size > 0 && stride > 0 && dilation > 0,
            "a window's size, stride and dilation must be positive"
        );
        let small = [size, stride, dilation, before, after, extra]
            .iter()
            .all(|&setting| setting < Self::LIMIT);
        ensure!(
            small,
            "a window's size, stride, dilation and padding must be below 2^24"
        );
        Ok((size - 1) * dilation + 1)
    }

    /// The number of positions along an axis of `length` elements.
    pub fn positions(&self, length: usize) -> Result<usize> {
        let Self {
            stride,
            before,
            after,
            extra,
            ceil,
            ..
        } = *self;
        let reach = self.reach()?;
        let padded = before + length + after;
        ensure!(
            extra == 0,
            "only a transposed convolution takes output padding"
        );
        let slack = if ceil { stride - 1 } else { 0 };
        ensure!(
            reach <= padded + slack,
            "the window spans {reach} elements, but the padded input has {padded}"
        );
        let last = (padded + slack - reach) / stride;
        Ok(if ceil && last * stride >= before + length {
            last
        } else {
            last + 1
        })
    }

    /// The length of the axis that a transposed convolution makes from this many positions.
    pub(super) fn transposed_length(&self, positions: usize) -> Result<usize> {
        let end = self
            .reach()?
            .saturating_add(positions * self.stride)
            .saturating_add(self.extra);
        let length = end.checked_sub(self.stride + self.before + self.after);
        ensure!(
            !self.ceil,
            "a transposed convolution has no overhanging position"
        );
        length.ok_or_else(|| {
            error!(
                Invalid,
                "the padding of {} and {} is more than the result has", self.before, self.after
            )
        })
    }
}

/// What `resize` makes of each spatial axis of `[batch, channels, ...]`.
pub(super) fn spatial_sizes(
    input: &Shape,
    slides: &[Slide],
    resize: fn(&Slide, usize) -> Result<usize>,
) -> Result<Vec<usize>> {
    let axes = slides.len();
    ensure!(
        axes > 0 && input.rank() == axes + 2,
        "{input} is not [batch, channels] and {axes} spatial axes"
    );
    let sizes = slides.iter().zip(&input[2..]);
    sizes.map(|(slide, &size)| resize(slide, size)).collect()
}

pub(super) fn image_shape(
    batch: usize,
    channels: usize,
    sizes: &[usize],
    channels_last: bool,
) -> Vec<usize> {
    if channels_last {
        [&[batch], sizes, &[channels]].concat()
    } else {
        [&[batch, channels], sizes].concat()
    }
}

/// The window as a user's kernel reads it.
pub(super) fn attributes(slides: &[Slide]) -> Attributes {
    let each = |field: fn(&Slide) -> usize| int_list(slides.iter().map(field));
    Attributes::new()
        .with("size", each(|slide| slide.size))
        .with("stride", each(|slide| slide.stride))
        .with("dilation", each(|slide| slide.dilation))
        .with("padding_before", each(|slide| slide.before))
        .with("padding_after", each(|slide| slide.after))
}
