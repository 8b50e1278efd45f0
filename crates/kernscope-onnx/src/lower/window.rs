//! Convolution and pooling, over any number of spatial axes.

use kernscope_graph::{Pooling, Tensor, Window};
use kernscope_tensor::{Result, bail, ensure};

use super::Lowering::One;
use super::node::{required, sizes};
use super::{Node, Table};

pub(super) const OPERATORS: Table =
    &[("AveragePool", One(average_pool)), ("Conv", One(conv)), ("MaxPool", One(max_pool))];

fn conv(node: &Node) -> Result<Tensor> {
    convolve(node, node.input(0)?, node.input(1)?, node.optional_input(2))
}

/// Convolves by the attributes that all of ONNX's convolutions share. `x` has the shape of input 0.
pub(super) fn convolve(node: &Node, x: &Tensor, filter: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let ([_, channels, ..], [_, per_group, taps @ ..]) = (&x.shape()[..], &filter.shape()[..]) else {
        bail!(Invalid, "{} and the filter {} must both have channels", x.ty(), filter.ty());
    };
    if let Some(declared) = node.ints("kernel_shape")? {
        let agrees = sizes("kernel_shape", declared)? == taps;
        ensure!(agrees, "kernel_shape is {declared:?}, but the filter is {}", filter.ty());
    }
    let group = node.int("group")?.unwrap_or(1);
    let agrees = group.checked_mul(*per_group as i64) == Some(*channels as i64);
    ensure!(agrees, "the filter {} with group = {group} does not suit the input {}", filter.ty(), x.ty());
    x.conv(filter, bias, &window(node, taps)?)
}

fn average_pool(node: &Node) -> Result<Tensor> {
    let counts_padding = node.flag("count_include_pad")?.unwrap_or(false);
    pool(node, if counts_padding { Pooling::AverageWithPadding } else { Pooling::Average })
}

fn max_pool(node: &Node) -> Result<Tensor> {
    // The storage order only numbers the indices, and that output is refused.
    node.disregard(&["storage_order"]);
    pool(node, Pooling::Max)
}

fn pool(node: &Node, pooling: Pooling) -> Result<Tensor> {
    let taps = sizes("kernel_shape", required("kernel_shape", node.ints("kernel_shape")?)?)?;
    let window = window(node, &taps)?.ceil(node.flag("ceil_mode")?.unwrap_or(false));
    node.input(0)?.pool(pooling, &taps, &window)
}

/// The movement of a window of the given size over the node's first input.
pub(super) fn window(node: &Node, taps: &[usize]) -> Result<Window> {
    let (x, axes) = (node.input(0)?, taps.len());
    ensure!(x.rank() == axes + 2, "{} is not [batch, channels] and {axes} spatial axes", x.ty());
    let (strides, dilations) = (setting(node, "strides", axes, 1)?, setting(node, "dilations", axes, 1)?);
    let pads = setting(node, "pads", 2 * axes, 0)?;
    let total = |axis: usize| same_padding(x.shape()[axis + 2], taps[axis], strides[axis], dilations[axis]);
    let (smaller, larger): (Vec<_>, Vec<_>) =
        (0..axes).map(total).map(|total| (total / 2, total.div_ceil(2))).unzip();
    let window = Window::new().stride(&*strides).dilation(&*dilations);
    Ok(match node.text("auto_pad")?.unwrap_or("NOTSET") {
        "NOTSET" | "" => window.uneven_padding(&pads[..axes], &pads[axes..]),
        _ if pads.iter().any(|&pad| pad > 0) => bail!(Invalid, "it has both auto_pad and the pads {pads:?}"),
        "VALID" => window,
        "SAME_UPPER" => window.uneven_padding(smaller, larger),
        "SAME_LOWER" => window.uneven_padding(larger, smaller),
        other => bail!(Invalid, "auto_pad = '{}' is not a way to pad", other.escape_debug()),
    })
}

pub(super) fn setting(node: &Node, name: &str, count: usize, default: usize) -> Result<Vec<usize>> {
    let Some(values) = node.ints(name)? else { return Ok(vec![default; count]) };
    ensure!(values.len() == count, "'{name}' is {values:?}, but must have {count} values");
    sizes(name, values)
}

/// The padding, at both ends together, that gives a window `length / stride` positions, rounded up.
///
/// Settings that are zero or huge give some number here, and the op then refuses them.
fn same_padding(length: usize, taps: usize, stride: usize, dilation: usize) -> usize {
    let last_start = length.div_ceil(stride.max(1)).saturating_sub(1) * stride;
    let reach = taps.saturating_sub(1).saturating_mul(dilation).saturating_add(1);
    last_start.saturating_add(reach).saturating_sub(length)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        const ROW: &str = "f32[1,1,4] 1 2 3 4";
        const FILTERED: &str = "f32[1,1,4] 1 2 3 4, f32[1,1,3] 100 10 1";
        assert_results(&[
            ("Conv-11 kernel_shape=[3]", FILTERED, "f32[1,1,2] 123 234"),
            ("Conv-11 pads=[2,0] strides=[3]", FILTERED, "f32[1,1,2] 1 234"),
            ("Conv-11 auto_pad=SAME_UPPER strides=[2]", FILTERED, "f32[1,1,2] 123 340"),
            ("Conv-11 auto_pad=SAME_LOWER strides=[2]", FILTERED, "f32[1,1,2] 12 234"),
            ("Conv-11 auto_pad=SAME_UPPER dilations=[2]", FILTERED, "f32[1,1,4] 13 24 130 240"),
            ("Conv-11 group=2", "f32[1,2,1,1] 1 2, f32[2,1,1,1] 3 4, f32[2] 10 20", "f32[1,2,1,1] 13 28"),
            ("MaxPool-12 kernel_shape=[3] strides=[2] ceil_mode=1", ROW, "f32[1,1,2] 3 4"),
            ("MaxPool-12 kernel_shape=[2] dilations=[2] auto_pad=VALID", ROW, "f32[1,1,2] 3 4"),
            ("AveragePool-11 kernel_shape=[2] strides=[3] pads=[1,0]", ROW, "f32[1,1,2] 1 3.5"),
            (
                "AveragePool-11 kernel_shape=[2] strides=[3] pads=[1,0] count_include_pad=1",
                ROW,
                "f32[1,1,2] 0.5 3.5",
            ),
        ]);
    }

    #[test]
    fn errors() {
        const FILTERED: &str = "f32[1,2,1] 1 2, f32[2,1,1] 3 4";
        assert_errors(&[
            ("Conv-11", FILTERED, "with group = 1 does not suit the input f32[1, 2, 1]"),
            ("Conv-11 group=2 kernel_shape=[3]", FILTERED, "kernel_shape is [3], but the filter is"),
            ("Conv-11 group=2 strides=[0] auto_pad=SAME_UPPER", FILTERED, "must be positive"),
            ("Conv-11 group=2 pads=[1]", FILTERED, "'pads' is [1], but must have 2 values"),
            ("Conv-11 group=2 auto_pad=SAME", FILTERED, "auto_pad = 'SAME' is not a way to pad"),
            ("MaxPool-12 kernel_shape=[1,1]", "f32[1,1,1] 1", "not [batch, channels] and 2 spatial axes"),
        ]);
    }
}
