//! The attributes of the sliding window that convolution and pooling share.
//!
//! The "taps" of a window are its sizes along the spatial axes, which ONNX calls `kernel_shape`.

use kernscope_graph::Window;
use kernscope_tensor::{Result, bail, ensure};

use super::OnnxNode;
use super::node::sizes;

/// The value of `auto_pad`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    /// As `pads` says, or none.
    Given,
    /// As much as keeps the size, with an odd element at the end.
    SameUpper,
    /// The same, with an odd element at the start.
    SameLower,
}

impl AutoPad {
    pub(super) fn of(node: &OnnxNode, pads: &[usize]) -> Result<Self> {
        Ok(match node.text("auto_pad")?.unwrap_or("NOTSET") {
            "NOTSET" | "" => Self::Given,
            _ if pads.iter().any(|&pad| pad > 0) => {
                bail!(Invalid, "it has both auto_pad and the pads {pads:?}")
            }
            "VALID" => Self::Given,
            "SAME_UPPER" => Self::SameUpper,
            "SAME_LOWER" => Self::SameLower,
            other => bail!(
                Invalid,
                "auto_pad = '{}' is not a way to pad",
                other.escape_debug()
            ),
        })
    }

    /// Shares each axis's total between its start and its end, in the order of `pads`.
    pub(super) fn share(self, totals: impl Iterator<Item = usize>) -> Vec<usize> {
        let (smaller, larger): (Vec<_>, Vec<_>) =
            totals.map(|total| (total / 2, total.div_ceil(2))).unzip();
        if self == Self::SameUpper {
            [smaller, larger].concat()
        } else {
            [larger, smaller].concat()
        }
    }
}

/// The movement of a window of the given size over the node's first input.
pub(super) fn window(node: &OnnxNode, taps: &[usize]) -> Result<Window> {
    let lengths = lengths(node, taps)?;
    let axes = taps.len();
    let strides = setting(node, "strides", axes, 1)?;
    let dilations = setting(node, "dilations", axes, 1)?;
    let mut pads = setting(node, "pads", 2 * axes, 0)?;
    let padding = AutoPad::of(node, &pads)?;
    if padding != AutoPad::Given {
        pads = padding.share((0..axes).map(|axis| {
            let positions = lengths[axis].div_ceil(strides[axis].max(1));
            span(positions, taps[axis], strides[axis], dilations[axis])
                .saturating_sub(lengths[axis])
        }));
    }
    Ok(Window::new()
        .stride(strides)
        .dilation(dilations)
        .uneven_padding(&pads[..axes], &pads[axes..]))
}

/// The spatial sizes of the node's first input.
pub(super) fn lengths(node: &OnnxNode, taps: &[usize]) -> Result<Vec<usize>> {
    let x = node.input(0)?;
    let axes = taps.len();
    ensure!(
        x.rank() == axes + 2,
        "{} is not [batch, channels] and {axes} spatial axes",
        x.ty()
    );
    Ok(x.shape()[2..].to_vec())
}

/// An attribute that has `count` sizes.
pub(super) fn setting(
    node: &OnnxNode,
    name: &str,
    count: usize,
    default: usize,
) -> Result<Vec<usize>> {
    let Some(values) = node.ints(name)? else {
        return Ok(vec![default; count]);
    };
    ensure!(
        values.len() == count,
        "'{name}' is {values:?}, but must have {count} values"
    );
    sizes(name, values)
}

/// The elements that a window covers from its first position to its last.
///
/// Settings that are zero or huge give some number here, and the op then refuses them.
pub(super) fn span(positions: usize, taps: usize, stride: usize, dilation: usize) -> usize {
    let reach = taps
        .saturating_sub(1)
        .saturating_mul(dilation)
        .saturating_add(1);
    positions
        .saturating_sub(1)
        .saturating_mul(stride)
        .saturating_add(reach)
}
