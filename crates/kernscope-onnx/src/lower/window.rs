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
    /// None, whatever `pads` says.
    Valid,
    /// As much as keeps the size, with an odd element at the end.
    SameUpper,
    /// The same, with an odd element at the start.
    SameLower,
}

impl AutoPad {
    pub(super) fn of(node: &OnnxNode) -> Result<Self> {
        Ok(match node.text("auto_pad")?.unwrap_or("NOTSET") {
            "NOTSET" | "" => Self::Given,
            "VALID" => Self::Valid,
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

/// The movement of a window along each spatial axis.
pub(super) struct WindowSettings {
    pub(super) strides: Vec<usize>,
    pub(super) dilations: Vec<usize>,
    pub(super) before: Vec<usize>,
    pub(super) after: Vec<usize>,
}

impl WindowSettings {
    /// For a window of the given size over the node's first input. `auto_pad` overrules `pads`.
    pub(super) fn of(node: &OnnxNode, taps: &[usize]) -> Result<Self> {
        let lengths = lengths(node, taps)?;
        let axes = taps.len();
        let strides = setting(node, "strides", axes, 1)?;
        let dilations = setting(node, "dilations", axes, 1)?;
        let given_pads = setting(node, "pads", 2 * axes, 0)?;
        let pads = match AutoPad::of(node)? {
            AutoPad::Given => given_pads,
            AutoPad::Valid => vec![0; 2 * axes],
            same => same.share((0..axes).map(|axis| {
                let positions = lengths[axis].div_ceil(strides[axis].max(1));
                span(positions, taps[axis], strides[axis], dilations[axis])
                    .saturating_sub(lengths[axis])
            })),
        };
        Ok(Self {
            strides,
            dilations,
            before: pads[..axes].to_vec(),
            after: pads[axes..].to_vec(),
        })
    }

    pub(super) fn into_window(self) -> Window {
        Window::new()
            .stride(self.strides)
            .dilation(self.dilations)
            .uneven_padding(self.before, self.after)
    }
}

/// The movement of a convolution's window over the node's first input.
pub(super) fn window(node: &OnnxNode, taps: &[usize]) -> Result<Window> {
    refuse_two_paddings(node)?;
    Ok(WindowSettings::of(node, taps)?.into_window())
}

/// ONNX Runtime lets a pool have both `auto_pad` and `pads`, but not a convolution.
pub(super) fn refuse_two_paddings(node: &OnnxNode) -> Result<()> {
    let pads = node.ints("pads")?.unwrap_or_default();
    ensure!(
        AutoPad::of(node)? == AutoPad::Given || pads.iter().all(|&pad| pad == 0),
        "it has both auto_pad and the pads {pads:?}"
    );
    Ok(())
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

/// An attribute that has `count` sizes. An empty list is the same as none.
pub(super) fn setting(
    node: &OnnxNode,
    name: &str,
    count: usize,
    default: usize,
) -> Result<Vec<usize>> {
    let Some(values) = node.ints(name)?.filter(|values| !values.is_empty()) else {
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
