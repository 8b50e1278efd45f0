//! Kernels that move elements without looking at them.

use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Layout, Result, bail};

use super::wrong_op;
use crate::capabilities::Capabilities;
use crate::codegen::{Operand, Shader, Source, as_bits, wgsl};
use crate::program::{Recipe, Slot};

/// The three words that `gather.wgsl` reports.
const FAULT_BYTES: usize = 12;

/// Both operands have one coordinate.
pub(crate) fn copy(capabilities: &Capabilities, from: &Operand, to: &Operand) -> Result<Shader> {
    let mut source = Source::new(capabilities, wgsl!("copy"));
    source.load_quads("x", from);
    source.store_quads("y", to);
    source.dispatch_threads(to.extent(0).div_ceil(4))
}

pub(crate) fn fill(
    capabilities: &Capabilities,
    slot: Slot,
    bytes: usize,
    [even, odd]: [u32; 2],
) -> Result<Shader> {
    let mut source = Source::new(capabilities, wgsl!("fill"));
    source.bind("y", slot, true, "vec4u", bytes);
    source.word("even", even);
    source.word("odd", odd);
    source.dispatch_threads(bytes.div_ceil(16))
}

/// A dispatch for each input, so that there may be more inputs than the device has bindings.
pub(super) fn concat(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let &Op::Concat { axis } = call.op() else { return Err(wrong_op(call)) };
    let (whole, mut start, mut recipe) = (Layout::contiguous(&call.outputs()[0].shape), 0, Recipe::default());
    for (index, input) in call.inputs().iter().enumerate().filter(|(_, input)| input.shape()[axis] > 0) {
        let part = Input::new(input.dtype, whole.slice(axis, start, input.shape()[axis], 1)?);
        let target = Operand::bits(Slot::Output(0), &part).with_neighbours();
        recipe.shaders.push(copy(capabilities, &Operand::bits(Slot::Input(index), input), &target)?);
        start += input.shape()[axis];
    }
    Ok(recipe)
}

pub(super) fn gather(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let (&Op::Gather { axis }, [x, indices]) = (call.op(), call.inputs()) else { return Err(wrong_op(call)) };
    let rank = indices.shape().rank();
    let y = Operand::new(Slot::Output(0), &as_bits(&Input::dense(&call.outputs()[0])), &[axis, axis + rank]);
    let quads = y.extent(2).div_ceil(4);

    let mut source = Source::new(capabilities, wgsl!("gather"));
    source.load_quads("x", &Operand::new(Slot::Input(0), &as_bits(x), &[axis, axis + 1]));
    source.load("indices", &Operand::new(Slot::Input(1), &as_bits(indices), &[rank]));
    source.store_quads("y", &y);
    source.bind("faults", Slot::Scratch(0), true, "atomic<u32>", FAULT_BYTES);
    source.flag("WIDE", indices.dtype.size() == 8);
    source.flag("SIGNED", indices.dtype.is_signed());
    source.size("entries", x.shape()[axis]);
    source.size("picks", y.extent(1));
    source.size("quads", quads);

    let table = x.ty();
    let judge = move |faults: &[u32]| match *faults {
        [count, low, high] if count > 0 => {
            let index = i64::from(high.cast_signed()) << 32 | i64::from(low);
            bail!(Invalid, "index {index} is out of range for axis {axis} of {table}")
        }
        _ => Ok(()),
    };
    let clear = fill(capabilities, Slot::Scratch(0), FAULT_BYTES, [0, 0])?;
    Ok(Recipe {
        shaders: vec![clear, source.dispatch_threads(y.extent(0) * y.extent(1) * quads)?],
        scratch: vec![FAULT_BYTES],
        judge: Some(Arc::new(judge)),
    })
}
