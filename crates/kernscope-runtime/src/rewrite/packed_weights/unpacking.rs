//! Unpacks weights of 4 and 2 bits on the device.

use kernscope_graph::{Arg, Derivation, Expr, Function, Op, ValueId, View, Weight, ops};
use kernscope_tensor::{DType, HostTensor, Layout, Result, Shape, TensorType};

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
        && table.shape()[axis] < table.shape().elements()
    {
        let elements = if axis + 1 < table.shape().rank() && has_whole_bytes_in_rows(&table) {
            let packed = packed_bytes(editor, &table)?;
            let picked = editor.add(op, vec![packed, inputs[1]])?;
            unpack(editor, picked, table.dtype())?
        } else {
            gather_repacked(editor, &table, axis, inputs[1])?
        };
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

/// Gathers entries that share bytes with their neighbours in the file. The device gets each entry as a row of whole
/// bytes. The result is `[before the axis, indices, after the axis]`.
fn gather_repacked(
    editor: &mut NodeEditor<'_>,
    table: &HostTensor,
    axis: usize,
    indices: ValueId,
) -> Result<ValueId> {
    let dtype = table.dtype();
    let before: usize = table.shape()[..axis].iter().product();
    let after: usize = table.shape()[axis + 1..].iter().product();
    let entries = table.shape()[axis];
    let row_bytes = (before * after).div_ceil(elements_per_byte(dtype));

    let by_entry = Layout::contiguous([before, entries, after]).permute(&[1, 0, 2])?;
    let packed = Weight::derived(
        TensorType::new(DType::U8, [entries, row_bytes]),
        Derivation::PackRows(by_entry),
        vec![Weight::Stored(table.clone())],
    );
    let packed = editor.graph.weight(packed);
    let picked = editor.add(ops::Gather { axis: 0 }, vec![packed, indices])?;

    let count = editor.shape(indices).elements();
    let elements = unpack(editor, picked, dtype)?;
    let rows = editor.reshape(elements, [count, row_bytes * elements_per_byte(dtype)])?;
    let rows = editor.view(rows, first_entries(1, before * after))?;
    let by_index = editor.reshape(rows, [count, before, after])?;
    editor.view(by_index, View::Permute(vec![1, 0, 2]))
}

fn first_entries(axis: usize, size: usize) -> View {
    View::Slice {
        axis,
        start: 0,
        size,
        step: 1,
    }
}

fn unpack_whole(editor: &mut NodeEditor<'_>, weight: &HostTensor) -> Result<ValueId> {
    let packed = packed_bytes(editor, weight)?;
    let mut elements = unpack(editor, packed, weight.dtype())?;
    let count = weight.shape().elements();
    let with_padding = editor.shape(elements).elements();
    if with_padding > count {
        let flat = editor.reshape(elements, [with_padding])?;
        elements = editor.view(flat, first_entries(0, count))?;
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
