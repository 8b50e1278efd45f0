//! Ops on 8-bit codes: making them from floats, and multiplying them by packed weights.
//!
//! The products count a code from the middle of its type, so a `u8` stands for 128 less than it holds. Their weights
//! are `i32` words, each of four signed bytes that are neighbours along the sum. Both factors then lie within ±128,
//! which is what packed dot products take, and what keeps the longest sums exact in `f32`. A plan makes up for the
//! real zero points in the epilogue.

use kernscope_tensor::{DType, Result, TensorType, ensure};

use super::attributes::Attributes;
use super::checks::exactly;
use super::convolution::Conv;
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};
use super::matmul::MatMul;

/// The codes or the weights in one word.
pub const CODES_PER_WORD: usize = 4;

/// Quantises `f32` to `u8` by the range that covers zero and all its values. The outputs are the codes, their scale
/// and their zero point, as for ONNX's `DynamicQuantizeLinear`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DynamicQuantise;

impl Definition for DynamicQuantise {
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("DynamicQuantise", OpKind::Other, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly("DynamicQuantise", inputs)?;
        ensure!(x.dtype == DType::F32, "it takes f32, not {x}");
        Ok(vec![
            TensorType::new(DType::U8, &x.shape),
            TensorType::new(DType::F32, []),
            TensorType::new(DType::U8, []),
        ])
    }

    /// Two comparisons, a division, a rounding and an addition.
    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        cost::touching_all(cost::per_element(&inputs[0], 5), inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::PerElement
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        None
    }
}

/// Multiplies codes `[..., m, k]` by words `[..., k / 4, n]`, and sums exactly in `i32`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Int8MatMul;

impl Definition for Int8MatMul {
    /// A plan keeps the `MatMul` that a user's kernel replaces.
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature {
            name: "Int8MatMul",
            ..MatMul.signature()
        }
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [a, b] = exactly("Int8MatMul", inputs)?;
        MatMul.infer(&[as_words(a, -1)?, b.clone()])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        MatMul.cost(inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        MatMul.cut(inputs, rank, axis)
    }
}

/// Convolves codes `[batch, channels, ...]` with words `[filters, channels / 4, ...]`, and sums exactly in `i32`.
///
/// It takes no padding, since it does not know which code stands for zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Int8Conv(pub Conv);

impl Definition for Int8Conv {
    /// A plan keeps the `Conv` that a user's kernel replaces.
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature {
            name: "Int8Conv",
            ..self.0.signature()
        }
    }

    fn attributes(&self) -> Attributes {
        self.0.attributes()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x, filter] = exactly("Int8Conv", inputs)?;
        let mut slides = self.0.slides.iter();
        ensure!(
            slides.all(|slide| slide.before + slide.after == 0 && !slide.ceil),
            "it takes no padding"
        );
        self.0.infer(&[as_words(x, 1)?, filter.clone()])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let of_words = self.0.cost(inputs, outputs);
        let flops = of_words.flops.saturating_mul(CODES_PER_WORD as u64);
        Cost::new(flops, of_words.bytes)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        self.0.cut(inputs, rank, axis)
    }
}

/// The type that codes have once they are packed into words along an axis.
fn as_words(codes: &TensorType, axis: isize) -> Result<TensorType> {
    ensure!(
        matches!(codes.dtype, DType::U8 | DType::I8),
        "it takes 8-bit codes, not {codes}"
    );
    let axis = codes.shape.axis(axis)?;
    let length = codes.shape[axis];
    ensure!(
        length.is_multiple_of(CODES_PER_WORD),
        "axis {axis} of {codes} is not whole words"
    );
    let shape = codes.shape.with(axis, length / CODES_PER_WORD);
    Ok(TensorType::new(DType::I32, shape))
}
