//! Unpacks weights of 4 and 2 bits on the device.

use kernscope_graph::{Arg, Derivation, Expr, Function, Op, ValueId, View, Weight, ops};
use kernscope_tensor::{DType, HostTensor, Result, Shape, TensorType};

use crate::rewrite::editor::NodeEditor;
use crate::rewrite::matcher::Matcher;
use crate::rewrite::outcome::Decline::NoMatch;
use crate::rewrite::outcome::{Outcome, Replacement};

/// A weight of up to this many elements is not worth a kernel, and keeps a byte for each.
const MAX_UNPACKED_ELEMENTS: usize = 4096;

pub(in crate::rewrite) fn unpack_on_device(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let op = editor.node().op.clone();
    let mut inputs = editor.node().inputs.clone();
    // What reads a reshape unpacks in its own shape, so that the two can fuse.
    if matches!(op, Op::View(View::Reshape(_))) {
        return Err(NoMatch);
    }

    if let Op::Gather(ops::Gather { axis }) = op
        && let Some(table) = packable(editor.matcher(), inputs[0])
        && axis + 1 < table.shape().rank()
        && has_whole_bytes_in_rows(&table)
    {
        let packed = packed_bytes(editor, &table)?;
        let picked = editor.add(op, vec![packed, inputs[1]])?;
        let elements = unpack(editor, picked, table.dtype())?;
        let reshape = View::Reshape(editor.shape(editor.output()).clone());
        return Ok(editor.replace(Replacement::new(reshape, vec![elements]))?);
    }

    for input in &mut inputs {
        if let Some(weight) = packable(editor.matcher(), *input) {
            *input = unpack_whole(editor, &weight)?;
        }
    }
    if inputs == editor.node().inputs {
        return Err(NoMatch);
    }
    Ok(editor.replace(Replacement::new(op, inputs))?)
}

/// The value, if it is a large constant of which several elements fit a byte.
fn packable(matcher: Matcher<'_>, value: ValueId) -> Option<HostTensor> {
    let ty = matcher.graph.ty(value);
    if ty.dtype.bits() > 4 || ty.shape.elements() <= MAX_UNPACKED_ELEMENTS {
        return None;
    }
    let mut stored = value;
    while let Some((View::Reshape(_), viewed)) = matcher.view(stored) {
        stored = viewed;
    }
    let constant = matcher.graph.stored_value(stored)?;
    constant.reinterpret(ty.clone()).ok()
}

fn elements_per_byte(dtype: DType) -> usize {
    8 / dtype.bits()
}

fn has_whole_bytes_in_rows(weight: &HostTensor) -> bool {
    let row_length = weight.shape()[weight.shape().rank() - 1];
    row_length.is_multiple_of(elements_per_byte(weight.dtype()))
}

/// The weight's packed bytes. They keep its other axes if each row has whole bytes, and are otherwise flat.
fn packed_bytes(editor: &mut NodeEditor<'_>, weight: &HostTensor) -> Result<ValueId> {
    // Every use of the weight derives the same flat bytes, so they share one upload.
    let flat_type = TensorType::new(weight.dtype(), [weight.shape().elements()]);
    let bytes = TensorType::new(DType::U8, [flat_type.packed_bytes()]);
    let flat = Weight::Stored(weight.reinterpret(flat_type)?);
    let packed = Weight::derived(bytes, Derivation::PackBits, vec![flat]);
    let packed = editor.graph.weight(packed);
    if !has_whole_bytes_in_rows(weight) {
        return Ok(packed);
    }
    let last = weight.shape().rank() - 1;
    let row_bytes = weight.shape()[last] / elements_per_byte(weight.dtype());
    editor.reshape(packed, weight.shape().with(last, row_bytes))
}

fn unpack_whole(editor: &mut NodeEditor<'_>, weight: &HostTensor) -> Result<ValueId> {
    let packed = packed_bytes(editor, weight)?;
    let mut elements = unpack(editor, packed, weight.dtype())?;
    let count = weight.shape().elements();
    let with_padding = editor.shape(elements).elements();
    if with_padding > count {
        let flat = editor.reshape(elements, [with_padding])?;
        let without_padding = View::Slice {
            axis: 0,
            start: 0,
            size: count,
            step: 1,
        };
        elements = editor.view(flat, without_padding)?;
    }
    editor.reshape(elements, weight.shape())
}

/// The elements of each byte, along a new last axis.
fn unpack(editor: &mut NodeEditor<'_>, bytes: ValueId, dtype: DType) -> Result<ValueId> {
    let column = Shape::from([&editor.shape(bytes)[..], &[1]].concat());
    let bytes = editor.reshape(bytes, column)?;
    let shifts: Vec<u8> = (0..8).step_by(dtype.bits()).collect();
    let shifts = HostTensor::new(&shifts, [shifts.len()])?;
    let shifts = editor.graph.constant(shifts);

    // A cast between integers keeps the low bits.
    let code_type = if dtype.is_float() { DType::U4 } else { dtype };
    let shifted = Expr::IDENTITY.then(Function::ShiftRight, Arg::Input(1));
    let low_bits = Expr::unary(Function::Cast(code_type)).after(shifted);
    let codes = editor.add(low_bits, vec![bytes, shifts])?;
    if dtype.is_float() {
        editor.add(ops::Bitcast { dtype }, vec![codes])
    } else {
        Ok(codes)
    }
}
