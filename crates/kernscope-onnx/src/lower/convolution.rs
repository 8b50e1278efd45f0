//! Convolutions over any number of spatial axes.

use kernscope_graph::{Tensor, Window};
use kernscope_tensor::{Result, ensure};

use super::LoweringFn::One;
use super::node::{size, sizes};
use super::window::{AutoPad, lengths, refuse_two_paddings, setting, span, window};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("Conv", One(conv)),
    ("ConvTranspose", One(conv_transpose)),
    (
        "com.microsoft::ConvTransposeWithDynamicPads",
        One(conv_transpose_with_pads),
    ),
];

fn conv(node: &OnnxNode) -> Result<Tensor> {
    convolve(node, node.input(0)?, node.input(1)?, node.optional_input(2))
}

/// Convolves by the attributes that all of ONNX's convolutions share. `x` has the shape of input 0.
pub(super) fn convolve(
    node: &OnnxNode,
    x: &Tensor,
    filter: &Tensor,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    check_channel_axes(x, filter)?;
    let channels = x.shape()[1];
    let per_group = filter.shape()[1];
    let group = node.int("group")?.unwrap_or(1);
    let agrees = group.checked_mul(per_group as i64) == Some(channels as i64);
    ensure!(
        agrees,
        "the filter {} with group = {group} does not suit the input {}",
        filter.ty(),
        x.ty()
    );
    x.conv(filter, bias, &window(node, filter_taps(node, filter)?)?)
}

pub(super) fn check_channel_axes(x: &Tensor, filter: &Tensor) -> Result<()> {
    ensure!(
        x.rank() >= 2 && filter.rank() >= 2,
        "{} and the filter {} must both have channels",
        x.ty(),
        filter.ty()
    );
    Ok(())
}

fn conv_transpose(node: &OnnxNode) -> Result<Tensor> {
    let axes = node.input(1)?.rank().saturating_sub(2);
    let pads = setting(node, "pads", 2 * axes, 0)?;
    convolve_transposed(node, pads, node.optional_input(2))
}

/// Its padding is an input.
fn conv_transpose_with_pads(node: &OnnxNode) -> Result<Tensor> {
    let axes = node.input(1)?.rank().saturating_sub(2);
    let pads = node.optional_input_ints(2)?.unwrap_or(vec![0; 2 * axes]);
    ensure!(
        pads.len() == 2 * axes,
        "'Pads' is {pads:?}, but must have {} values",
        2 * axes
    );
    convolve_transposed(node, sizes("Pads", &pads)?, node.optional_input(3))
}

fn convolve_transposed(node: &OnnxNode, pads: Vec<usize>, bias: Option<&Tensor>) -> Result<Tensor> {
    let x = node.input(0)?;
    let filter = node.input(1)?;
    let groups = size("group", node.int("group")?.unwrap_or(1))?;
    let window = transposed_window(node, filter_taps(node, filter)?, pads)?;
    x.conv_transpose(filter, bias, groups, &window)
}

/// The filter's spatial sizes, which `kernel_shape` may repeat.
pub(super) fn filter_taps<'a>(node: &OnnxNode, filter: &'a Tensor) -> Result<&'a [usize]> {
    let taps = filter.shape().get(2..).unwrap_or_default();
    if let Some(declared) = node.ints("kernel_shape")? {
        let agrees = sizes("kernel_shape", declared)? == taps;
        ensure!(
            agrees,
            "kernel_shape is {declared:?}, but the filter is {}",
            filter.ty()
        );
    }
    Ok(taps)
}

/// The padding is cut from the result, and `output_shape` overrules it. Opset 1 has the formulas for an odd
/// total the wrong way round, against its own text, so all versions follow those of opset 11.
fn transposed_window(node: &OnnxNode, taps: &[usize], mut pads: Vec<usize>) -> Result<Window> {
    let lengths = lengths(node, taps)?;
    let axes = taps.len();
    let strides = setting(node, "strides", axes, 1)?;
    let dilations = setting(node, "dilations", axes, 1)?;
    let mut extra = setting(node, "output_padding", axes, 0)?;
    refuse_two_paddings(node)?;
    let padding = AutoPad::of(node)?;
    let uncut = |axis: usize| {
        span(lengths[axis], taps[axis], strides[axis], dilations[axis]).saturating_add(extra[axis])
    };
    if let Some(wanted) = output_shape(node, axes)? {
        pads = padding.share((0..axes).map(|axis| uncut(axis).saturating_sub(wanted[axis])));
        extra = (0..axes)
            .map(|axis| extra[axis] + wanted[axis].saturating_sub(uncut(axis)))
            .collect();
    } else if matches!(padding, AutoPad::SameUpper | AutoPad::SameLower) {
        let wanted = |axis: usize| lengths[axis].saturating_mul(strides[axis]);
        pads = padding.share((0..axes).map(|axis| uncut(axis).saturating_sub(wanted(axis))));
    }
    let window = Window::new()
        .stride(strides)
        .dilation(dilations)
        .output_padding(extra);
    Ok(window.uneven_padding(&pads[..axes], &pads[axes..]))
}

/// The result's spatial sizes. Some exporters put the batch and the channels before them.
fn output_shape(node: &OnnxNode, axes: usize) -> Result<Option<Vec<usize>>> {
    let Some(shape) = node.ints("output_shape")?.filter(|shape| !shape.is_empty()) else {
        return Ok(None);
    };
    ensure!(
        [axes, axes + 2].contains(&shape.len()),
        "'output_shape' is {shape:?}, but must have {axes} values"
    );
    sizes("output_shape", &shape[shape.len() - axes..]).map(Some)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        const SPREAD: &str = "f32[1,1,2] 1 2, f32[1,1,3] 100 10 1";
        const FILTERED: &str = "f32[1,1,4] 1 2 3 4, f32[1,1,3] 100 10 1";
        assert_results(&[
            ("Conv-11 kernel_shape=[3]", FILTERED, "f32[1,1,2] 123 234"),
            (
                "Conv-11 pads=[2,0] strides=[3]",
                FILTERED,
                "f32[1,1,2] 1 234",
            ),
            (
                "Conv-11 auto_pad=SAME_UPPER strides=[2]",
                FILTERED,
                "f32[1,1,2] 123 340",
            ),
            (
                "Conv-11 auto_pad=SAME_LOWER strides=[2]",
                FILTERED,
                "f32[1,1,2] 12 234",
            ),
            (
                "Conv-11 auto_pad=SAME_UPPER dilations=[2]",
                FILTERED,
                "f32[1,1,4] 13 24 130 240",
            ),
            (
                "Conv-11 group=2",
                "f32[1,2,1,1] 1 2, f32[2,1,1,1] 3 4, f32[2] 10 20",
                "f32[1,2,1,1] 13 28",
            ),
            (
                "ConvTranspose-11 strides=[2]",
                SPREAD,
                "f32[1,1,5] 100 10 201 20 2",
            ),
            (
                "ConvTranspose-11 strides=[2] dilations=[2] pads=[2,1]",
                SPREAD,
                "f32[1,1,4] 210 0 21 0",
            ),
            (
                "ConvTranspose-11 strides=[2] pads=[0,2] output_padding=[1]",
                SPREAD,
                "f32[1,1,4] 100 10 201 20",
            ),
            (
                "ConvTranspose-11 strides=[2] auto_pad=SAME_UPPER",
                SPREAD,
                "f32[1,1,4] 100 10 201 20",
            ),
            (
                "ConvTranspose-7 strides=[2] auto_pad=SAME_LOWER",
                SPREAD,
                "f32[1,1,4] 10 201 20 2",
            ),
            (
                "ConvTranspose-7 strides=[2] output_shape=[1,1,4]",
                SPREAD,
                "f32[1,1,4] 10 201 20 2",
            ),
            (
                "ConvTranspose-11 strides=[2] output_shape=[6]",
                SPREAD,
                "f32[1,1,6] 100 10 201 20 2 0",
            ),
            (
                "ConvTranspose-11 group=2",
                "f32[1,2,1] 1 2, f32[2,2,1] 3 4 5 6, f32[4] 0 0 0 100",
                "f32[1,4,1] 3 4 10 112",
            ),
        ]);
    }

    #[test]
    fn errors() {
        const FILTERED: &str = "f32[1,2,1] 1 2, f32[2,1,1] 3 4";
        assert_errors(&[
            (
                "Conv-11",
                FILTERED,
                "with group = 1 does not suit the input f32[1, 2, 1]",
            ),
            (
                "Conv-11 group=2 kernel_shape=[3]",
                FILTERED,
                "kernel_shape is [3], but the filter is",
            ),
            (
                "Conv-11 group=2 strides=[0] auto_pad=SAME_UPPER",
                FILTERED,
                "must be positive",
            ),
            (
                "Conv-11 group=2 pads=[1]",
                FILTERED,
                "'pads' is [1], but must have 2 values",
            ),
            (
                "Conv-11 group=2 auto_pad=SAME",
                FILTERED,
                "auto_pad = 'SAME' is not a way to pad",
            ),
            (
                "ConvTranspose-11 group=0",
                FILTERED,
                "do not make 0 equal groups",
            ),
            (
                "ConvTranspose-11 pads=[1,1]",
                FILTERED,
                "the padding of 1 and 1 is more than the result has",
            ),
            (
                "ConvTranspose-11 output_shape=[1,1]",
                FILTERED,
                "'output_shape' is [1, 1], but must have 1",
            ),
        ]);
    }
}
