//! The experimental operators that ONNX dropped in opset 10. Old converters write them, and ONNX Runtime runs them.

use kernscope_graph::Tensor;
use kernscope_tensor::{HostTensor, Result, bail, ensure};

use super::LoweringFn::One;
use super::checks::dims;
use super::movement::slice_by_bounds;
use super::named_activation::Activation;
use super::node::{required, sizes};
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("Affine", One(|node| activation(node, "Affine"))),
    ("Crop", One(crop)),
    ("DynamicSlice", One(dynamic_slice)),
    ("ImageScaler", One(image_scaler)),
    (
        "ParametricSoftplus",
        One(|node| activation(node, "ParametricSoftplus")),
    ),
    ("Scale", One(scale)),
    ("ScaledTanh", One(|node| activation(node, "ScaledTanh"))),
];

fn activation(node: &OnnxNode, name: &str) -> Result<Tensor> {
    let factors = [node.float("alpha")?, node.float("beta")?];
    Activation::new(name, |index| factors[index])?.apply(node.input(0)?)
}

fn scale(node: &OnnxNode) -> Result<Tensor> {
    let factor = node.float("scale")?.unwrap_or(1.0);
    in_wide_floats(node.input(0)?, |x| x.mul(factor))
}

/// Scales images, and adds a bias for each channel.
fn image_scaler(node: &OnnxNode) -> Result<Tensor> {
    let images = node.input(0)?;
    let [_, channels, _, _] = dims("the input", images)?;
    let factor = node.float("scale")?.unwrap_or(1.0);
    let bias = node.floats("bias")?.unwrap_or_default();
    if bias.is_empty() {
        return scale(node);
    }
    ensure!(
        bias.len() == channels,
        "'bias' is {bias:?}, but must have a value for each channel of {}",
        images.ty()
    );
    let bias = node.constant(HostTensor::new(bias, [channels, 1, 1])?)?;
    in_wide_floats(images, |x| x.mul(factor)?.add(bias.cast(x.dtype())?))
}

/// Cuts borders from images. `scale` is the height and the width to keep, and overrules the far borders.
fn crop(node: &OnnxNode) -> Result<Tensor> {
    let images = node.input(0)?;
    let [_, _, height, width] = dims("the input", images)?;
    let border = sizes("border", required("border", node.ints("border")?)?)?;
    let [left, top, right, bottom] = border[..] else {
        bail!(Invalid, "'border' is {border:?}, but must have 4 values");
    };
    let kept = sizes("scale", node.ints("scale")?.unwrap_or_default())?;
    let (row_end, column_end) = match kept[..] {
        [] => (height.saturating_sub(bottom), width.saturating_sub(right)),
        [rows, columns] => (top.saturating_add(rows), left.saturating_add(columns)),
        _ => bail!(Invalid, "'scale' is {kept:?}, but must have 2 values"),
    };
    ensure!(
        (top..=height).contains(&row_end) && (left..=width).contains(&column_end),
        "the border {border:?} and the scale {kept:?} do not fit {}",
        images.ty()
    );
    images.slice(2, top..row_end)?.slice(3, left..column_end)
}

/// `Slice` as it is from opset 10, but without steps.
fn dynamic_slice(node: &OnnxNode) -> Result<Tensor> {
    let starts = node.input_ints(1)?;
    let ends = node.input_ints(2)?;
    let axes = node.optional_input_ints(3)?;
    slice_by_bounds(node.input(0)?, &starts, &ends, axes, None)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    const IMAGE: &str = "f32[1,1,2,3] 1 2 3 4 5 6";

    #[test]
    fn results() {
        assert_results(&[
            ("Affine-1 alpha=2.0 beta=1.0", "f32[2] 1 -3", "f32[2] 3 -5"),
            ("Scale-1 scale=0.5", "f16[1] 3", "f16[1] 1.5"),
            (
                "ScaledTanh-1 alpha=3.0 beta=50.0",
                "f32[2] -1 0",
                "f32[2] -3 0",
            ),
            (
                "ParametricSoftplus-1 alpha=3.0 beta=50.0",
                "f32[1] 4",
                "f32[1] 600",
            ),
            (
                "ImageScaler-1 scale=2.0 bias=[0.5,-1.0]",
                "f32[1,2,1,2] 1 2 3 4",
                "f32[1,2,1,2] 2.5 4.5 5 7",
            ),
            ("Crop-1 border=[1,0,0,1]", IMAGE, "f32[1,1,1,2] 2 3"),
            (
                "Crop-1 border=[1,0,0,0] scale=[2,1]",
                IMAGE,
                "f32[1,1,2,1] 2 5",
            ),
            (
                "DynamicSlice-1",
                "u8[2,2] 1 2 3 4, i32[1] -1, i32[1] 9, i32[1] 1",
                "u8[2,1] 2 4",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            ("Crop-1 border=[2,0,2,0]", IMAGE, "do not fit"),
            ("Crop-1 border=[0,1,0,0] scale=[2,1]", IMAGE, "do not fit"),
            ("ImageScaler-1 bias=[0.5,1.0]", IMAGE, "for each channel"),
        ]);
    }
}
