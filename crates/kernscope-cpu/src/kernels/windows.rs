//! Convolution and pooling over any number of spatial axes.

use kernscope_graph::{Function, Pooling, Slide};
use kernscope_tensor::{DType, HostTensor, Layout, Result, Scalar, TensorType, room_for};

use super::elements::{element, from_f64s, generate, to_f64s};
use super::elementwise::combine;
use super::matmul::{multiply, suits_f64};
use super::rows::order;

/// Calls a kernel, which stores the channels first, for a result of type `ty` that may have them last.
pub(super) fn in_layout(
    channels_last: bool,
    ty: &TensorType,
    kernel: impl FnOnce(&TensorType) -> Result<HostTensor>,
) -> Result<HostTensor> {
    if !channels_last {
        return kernel(ty);
    }
    let mut shape = ty.shape.to_vec();
    shape[1..].rotate_right(1);
    let result = kernel(&TensorType::new(ty.dtype, shape))?;
    result.view(&Layout::contiguous(result.shape()).move_to_end(&[1])?)
}

/// What a tap of the window lies on.
#[derive(Clone, Copy, PartialEq)]
enum Tap {
    /// The element with this index in one channel of one image.
    Inside(usize),
    Padding,
    /// Nothing: a last window that is rounded up overhangs the padding.
    Beyond,
}

/// What each tap lies on at each position, as a matrix with a row for each tap.
fn taps(input: &[usize], output: &[usize], slides: &[Slide]) -> Result<Vec<Tap>> {
    let positions = output.iter().product::<usize>();
    let count = slides.iter().map(|slide| slide.size).product::<usize>();
    let locate = |mut tap: usize, mut position: usize| {
        let mut found = Tap::Inside(0);
        let mut stride = 1;
        for ((slide, &length), &steps) in slides.iter().zip(input).zip(output).rev() {
            let padded = position % steps * slide.stride + tap % slide.size * slide.dilation;
            found = match (found, padded.checked_sub(slide.before)) {
                (_, Some(at)) if at >= length + slide.after => return Tap::Beyond,
                (Tap::Inside(index), Some(at)) if at < length => Tap::Inside(index + at * stride),
                _ => Tap::Padding,
            };
            tap /= slide.size;
            position /= steps;
            stride *= length;
        }
        found
    };
    let mut table = room_for(count.saturating_mul(positions))?;
    table.extend((0..count * positions).map(|index| locate(index / positions, index % positions)));
    Ok(table)
}

/// Each group of each image is one matmul: its filters times the patches under them.
pub(super) fn conv(
    x: &HostTensor,
    filter: &HostTensor,
    slides: &[Slide],
    ty: &TensorType,
) -> Result<HostTensor> {
    if !suits_f64(x, filter, filter.shape()[1..].iter().product(), ty) {
        return integer_conv(x, filter, slides, ty);
    }
    let plane = x.shape()[2..].iter().product::<usize>();
    let positions = ty.shape[2..].iter().product::<usize>();
    let channels = filter.shape()[1];
    let table = taps(&x.shape()[2..], &ty.shape[2..], slides)?;
    let groups = x.shape()[1] / channels;
    let images = to_f64s(x)?;
    let filters = to_f64s(filter)?;

    let mut result = room_for(ty.shape.elements())?;
    let mut patches = room_for(channels * table.len())?;
    result.resize(ty.shape.elements(), 0.0);
    for (group, result) in result
        .chunks_mut(ty.shape[1] / groups * positions)
        .enumerate()
    {
        patches.clear();
        for channel in 0..channels {
            let image = &images[(group * channels + channel) * plane..];
            patches.extend(table.iter().map(|tap| {
                if let Tap::Inside(at) = tap {
                    image[*at]
                } else {
                    0.0
                }
            }));
        }
        multiply(
            &filters[group % groups * (filters.len() / groups)..],
            &patches,
            result,
            positions,
        )?;
    }
    from_f64s(ty, &result)
}

/// Each sum is taken on its own, since no library multiplies matrices of integers that wrap.
fn integer_conv(
    x: &HostTensor,
    filter: &HostTensor,
    slides: &[Slide],
    ty: &TensorType,
) -> Result<HostTensor> {
    let plane = x.shape()[2..].iter().product::<usize>();
    let positions = ty.shape[2..].iter().product::<usize>();
    let channels = filter.shape()[1];
    let table = taps(&x.shape()[2..], &ty.shape[2..], slides)?;
    let filters = ty.shape[1];
    let count = table.len() / positions;
    let per_group = filters / (x.shape()[1] / channels);
    let words = |x: &HostTensor| x.cast(DType::I64)?.to_vec::<i64>();
    let images = words(x)?;
    let weights = words(filter)?;
    generate(ty, || {
        |index| {
            let row = index / positions;
            let mut sum = 0_i64;
            let image = &images[row / per_group * channels * plane..];
            let weights = &weights[row % filters * channels * count..];
            for (tap, found) in table
                .iter()
                .skip(index % positions)
                .step_by(positions)
                .enumerate()
            {
                let Tap::Inside(at) = found else { continue };
                let term = |channel: usize| {
                    image[channel * plane + at].wrapping_mul(weights[channel * count + tap])
                };
                sum = (0..channels).map(term).fold(sum, i64::wrapping_add);
            }
            sum.into()
        }
    })
}

/// The steps of [`conv`] in reverse: a matmul gives the patches, which are added where they lie.
pub(super) fn conv_transpose(
    x: &HostTensor,
    filter: &HostTensor,
    slides: &[Slide],
    groups: usize,
    ty: &TensorType,
) -> Result<HostTensor> {
    let positions = x.shape()[2..].iter().product::<usize>();
    let plane = ty.shape[2..].iter().product::<usize>();
    if positions == 0 {
        return generate(ty, || |_| Scalar::Int(0));
    }
    let channels = x.shape()[1] / groups;
    let table = taps(&ty.shape[2..], &x.shape()[2..], slides)?;
    let filters = filter.shape()[1];
    let rows = filter.shape()[1..].iter().product::<usize>();
    let transposed = Layout::contiguous([groups, channels, rows]).permute(&[0, 2, 1])?;
    let images = to_f64s(x)?;
    let weights = to_f64s(&filter.view(&transposed)?)?;

    let mut result = room_for(ty.shape.elements())?;
    let mut patches = room_for(rows.saturating_mul(positions))?;
    result.resize(ty.shape.elements(), 0.0);
    patches.resize(rows * positions, 0.0);
    let parts = result
        .chunks_mut(filters * plane)
        .zip(images.chunks(channels * positions));
    for (group, (result, image)) in parts.enumerate() {
        multiply(
            &weights[group % groups * rows * channels..],
            image,
            &mut patches,
            positions,
        )?;
        for (result, patches) in result.chunks_mut(plane).zip(patches.chunks(table.len())) {
            for (tap, value) in table.iter().zip(patches) {
                if let Tap::Inside(at) = tap {
                    result[*at] += value;
                }
            }
        }
    }
    from_f64s(ty, &result)
}

pub(super) fn pool(
    x: &HostTensor,
    pooling: Pooling,
    slides: &[Slide],
    ty: &TensorType,
) -> Result<HostTensor> {
    let plane = x.shape()[2..].iter().product::<usize>();
    let positions = ty.shape[2..].iter().product::<usize>();
    let table = taps(&x.shape()[2..], &ty.shape[2..], slides)?;
    generate(ty, || {
        |index| {
            let window = table.iter().skip(index % positions).step_by(positions);
            let pixels = window.clone().filter_map(|tap| {
                if let Tap::Inside(at) = tap {
                    Some(*at)
                } else {
                    None
                }
            });
            let value = |pixel| element(x, index / positions * plane + pixel);
            let values = pixels.clone().map(value);
            let count = match pooling {
                Pooling::Max => {
                    return values.fold(ty.dtype.range().0, |a, b| {
                        combine(Function::Maximum, a, b, ty.dtype)
                    });
                }
                Pooling::ArgMax => {
                    let first_greatest = pixels.min_by(|&a, &b| order(value(b), value(a)));
                    return Scalar::Int(first_greatest.map_or(-1, |pixel| pixel as i128));
                }
                Pooling::Sum => 1,
                Pooling::AverageWithPadding => window.filter(|&&tap| tap != Tap::Beyond).count(),
                _ => values.clone().count(),
            };
            (values.map(|value| value.to_f64()).sum::<f64>() / count as f64).into()
        }
    })
}
