//! Computes the value of a weight on the host: whole, or in pieces so that it is never there all at once.

use std::ops::Range;

use kernscope_graph::{Derivation, Weight, ops};
use kernscope_tensor::{DType, HostTensor, Layout, Result, TensorType, room_for};

/// A piece has a multiple of this many rows, so that it starts at a whole word of its buffer.
const ROW_MULTIPLE: usize = 4;

pub(super) fn host_value(weight: &Weight) -> Result<HostTensor> {
    let derived = match weight {
        Weight::Stored(value) => return Ok(value.to_memory()),
        Weight::Derived(derived) => derived,
    };
    let parts = derived
        .parts
        .iter()
        .map(host_value)
        .collect::<Result<Vec<_>>>()?;
    match &derived.derivation {
        Derivation::Cast => parts[0].cast(derived.ty.dtype),
        Derivation::Repack(layout) => parts[0].view(layout),
        Derivation::PackCodes(layout) => {
            HostTensor::from_bytes(derived.ty.clone(), signed_bytes(&parts[0], layout)?)
        }
        Derivation::SumCodes(layout) => {
            let mut sums = vec![0_i32; derived.ty.shape.elements()];
            for row in signed_bytes(&parts[0], layout)?.chunks(sums.len()) {
                for (sum, &byte) in sums.iter_mut().zip(row) {
                    *sum = sum.wrapping_add(byte.cast_signed().into());
                }
            }
            HostTensor::new(&sums, &derived.ty.shape)
        }
        Derivation::PackBits => {
            HostTensor::from_bytes(derived.ty.clone(), parts[0].to_packed_bytes())
        }
        Derivation::PackRows(layout) => pack_rows(&parts[0].view(layout)?, 0, &derived.ty),
        Derivation::PackColumns(layout) => {
            let dtype = parts[0].dtype();
            let sign_bit = u8::from(dtype.is_signed()) << (dtype.bits() - 1);
            pack_rows(&parts[0].view(layout)?, sign_bit, &derived.ty)
        }
        &Derivation::Concat(axis) => {
            let mut joined = kernscope_cpu::evaluate(&ops::Concat { axis }.into(), &parts)?;
            Ok(joined.swap_remove(0))
        }
        &Derivation::Fill(value) => {
            let values = std::iter::repeat_n(value, derived.ty.shape.elements());
            HostTensor::from_scalars(derived.ty.clone(), values)
        }
    }
}

/// A view of 8-bit codes, each counted from the middle of its type.
fn signed_bytes(codes: &HostTensor, layout: &Layout) -> Result<Vec<u8>> {
    let flipped_bit = if codes.dtype() == DType::U8 { 0x80 } else { 0 };
    let view = codes.view(layout)?;
    Ok(view.bytes().iter().map(|byte| byte ^ flipped_bit).collect())
}

/// See [`Derivation::PackRows`]. `flipped_bit` is flipped in each code.
fn pack_rows(codes: &HostTensor, flipped_bit: u8, ty: &TensorType) -> Result<HostTensor> {
    let bits = codes.dtype().bits();
    let row_length = codes.shape()[1..].iter().product();
    let mut packed = room_for(ty.bytes())?;
    for row in codes.bytes().chunks(row_length) {
        for neighbours in row.chunks(8 / bits) {
            let append = |byte: u8, code: &u8| (byte << bits) | (code ^ flipped_bit);
            packed.push(neighbours.iter().rev().fold(0, append));
        }
    }
    HostTensor::from_bytes(ty.clone(), packed)
}

/// Weights of about `piece_bytes` each that are the rows of this one, in order. Nothing is computed yet.
///
/// It gives `None` if every piece would need all of some derived part.
pub(super) fn pieces(weight: &Weight, piece_bytes: usize) -> Option<Vec<Weight>> {
    let &rows = weight.ty().shape.first()?;
    let piece_count = weight.ty().bytes().div_ceil(piece_bytes).max(1);
    let step = rows
        .div_ceil(piece_count)
        .max(1)
        .next_multiple_of(ROW_MULTIPLE);
    let starts = (0..rows).step_by(step);
    starts
        .map(|start| rows_of(weight, start..rows.min(start + step)))
        .collect()
}

/// A range of a weight's first axis.
fn rows_of(weight: &Weight, rows: Range<usize>) -> Option<Weight> {
    let ty = TensorType::new(weight.ty().dtype, weight.ty().shape.with(0, rows.len()));
    let cut = |layout: &Layout| layout.slice(0, rows.start, rows.len(), 1).ok();
    let derived = match weight {
        Weight::Stored(value) => return value.rows(rows).map(Weight::Stored),
        Weight::Derived(derived) => derived,
    };
    let parts = match (&derived.derivation, &derived.parts[..]) {
        // Each piece of such a view would read all of the part again.
        (Derivation::Repack(_) | Derivation::PackCodes(_), [Weight::Stored(part)])
            if part.is_in_file() =>
        {
            return None;
        }
        (Derivation::Repack(layout), [Weight::Stored(_)]) => {
            let repack = Derivation::Repack(cut(layout)?);
            return Some(Weight::derived(ty, repack, derived.parts.clone()));
        }
        (Derivation::PackCodes(layout), [Weight::Stored(_)]) => {
            let pack = Derivation::PackCodes(cut(layout)?);
            return Some(Weight::derived(ty, pack, derived.parts.clone()));
        }
        (Derivation::Concat(0), parts) => stacked_rows(parts, rows)?,
        (Derivation::Cast | Derivation::Concat(_) | Derivation::Fill(_), parts) => {
            let cut_parts = parts.iter().map(|part| rows_of(part, rows.clone()));
            cut_parts.collect::<Option<_>>()?
        }
        _ => return None,
    };
    Some(Weight::derived(ty, derived.derivation.clone(), parts))
}

/// What lies in `rows` of each of the parts, when they are joined along their first axis.
fn stacked_rows(parts: &[Weight], rows: Range<usize>) -> Option<Vec<Weight>> {
    let mut inside = Vec::new();
    let mut first_row = 0;
    for part in parts {
        let length = part.ty().shape[0];
        let start = rows.start.saturating_sub(first_row);
        let end = rows.end.saturating_sub(first_row).min(length);
        if start < end {
            inside.push(rows_of(part, start..end)?);
        }
        first_row += length;
    }
    Some(inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counting(shape: [usize; 2]) -> Weight {
        let values = Vec::from_iter((0..shape[0] * shape[1]).map(|at| at as f32));
        Weight::Stored(HostTensor::new(&values, shape).unwrap())
    }

    fn derive(
        dtype: DType,
        shape: [usize; 2],
        derivation: Derivation,
        parts: Vec<Weight>,
    ) -> Weight {
        Weight::derived(TensorType::new(dtype, shape), derivation, parts)
    }

    #[test]
    fn the_pieces_of_a_weight_are_small_and_make_up_its_value() {
        let transposed = Layout::contiguous([3, 9]).permute(&[1, 0]).unwrap();
        let repacked = derive(
            DType::F32,
            [9, 3],
            Derivation::Repack(transposed),
            vec![counting([3, 9])],
        );
        let filled = derive(DType::F32, [6, 3], Derivation::Fill(7.0.into()), Vec::new());
        let parts = vec![repacked, filled, counting([0, 3]), counting([7, 3])];
        let stacked = derive(DType::F32, [22, 3], Derivation::Concat(0), parts);
        let widened = derive(
            DType::F32,
            [22, 5],
            Derivation::Concat(1),
            vec![stacked, counting([22, 2])],
        );
        let weight = derive(DType::F16, [22, 5], Derivation::Cast, vec![widened]);

        let mut joined = Vec::new();
        for piece in pieces(&weight, 40).unwrap() {
            let value = host_value(&piece).unwrap();
            assert!(value.bytes().len() <= 40 && joined.len().is_multiple_of(4));
            joined.extend_from_slice(value.bytes());
        }
        assert_eq!(joined, *host_value(&weight).unwrap().bytes());
    }

    #[test]
    fn a_view_of_a_derived_weight_stays_whole() {
        let half = derive(DType::F16, [8, 8], Derivation::Cast, vec![counting([8, 8])]);
        let transposed = Layout::contiguous([8, 8]).permute(&[1, 0]).unwrap();
        let weight = derive(
            DType::F16,
            [8, 8],
            Derivation::Repack(transposed),
            vec![half],
        );
        assert!(pieces(&weight, 16).is_none());
    }
}
