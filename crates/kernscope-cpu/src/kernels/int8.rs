//! Ops on 8-bit codes.

use kernscope_graph::ops::{CODES_PER_WORD, Conv};
use kernscope_tensor::{DType, HostTensor, Layout, Result, Scalar, TensorType};

use super::elements::{element, generate, to_f64s};
use super::quantisation::Quantisation;
use super::{matmul, windows};

pub(super) fn dynamic_quantise(x: &HostTensor, types: &[TensorType]) -> Result<Vec<HostTensor>> {
    let values = to_f64s(x)?;
    let quantisation = Quantisation::covering(&values);
    let code = |index: usize| quantisation.encode(values[index]).into();
    Ok(vec![
        generate(&types[0], || code)?,
        HostTensor::new(&[quantisation.scale], [])?,
        HostTensor::new(&[quantisation.zero_point], [])?,
    ])
}

pub(super) fn matmul(
    codes: &HostTensor,
    words: &HostTensor,
    ty: &TensorType,
) -> Result<HostTensor> {
    let weights = unpack(words, words.shape().rank() - 2)?;
    matmul::matmul(&from_middle(codes)?, &weights, ty)
}

pub(super) fn conv(
    op: &Conv,
    codes: &HostTensor,
    words: &HostTensor,
    ty: &TensorType,
) -> Result<HostTensor> {
    let x = from_middle(codes)?;
    let filter = unpack(words, 1)?;
    windows::in_layout(op.channels_last, ty, |ty| {
        windows::conv(&x, &filter, &op.slides, ty)
    })
}

/// The codes, counted from the middle of their type.
fn from_middle(codes: &HostTensor) -> Result<HostTensor> {
    let middle = if codes.dtype() == DType::U8 { 128 } else { 0 };
    let centre = |index| Scalar::Int(element(codes, index).to_i128() - middle);
    generate(&TensorType::new(DType::I8, codes.shape()), || centre)
}

/// The signed bytes of the words, which are neighbours along `axis`.
fn unpack(words: &HostTensor, axis: usize) -> Result<HostTensor> {
    let shape = words.shape();
    let by_byte = Layout::contiguous(shape).split_elements(CODES_PER_WORD);
    let after_axis: Vec<_> = (axis + 1..shape.rank()).collect();
    let layout = by_byte.move_to_end(&after_axis)?;
    let bytes = HostTensor::from_storage(DType::I8, words.bytes(), &layout)?;
    let unpacked = shape.with(axis, shape[axis] * CODES_PER_WORD);
    bytes.reinterpret(TensorType::new(DType::I8, unpacked))
}
