//! Kernels that move elements without looking at them.

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Layout, Result};

use super::wrong_op;
use crate::capabilities::Capabilities;
use crate::codegen::{Operand, Shader, Source, wgsl};
use crate::program::{Recipe, Slot};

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

pub(crate) fn bitcast(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let target = Operand::bits(Slot::Output(0), &Input::dense(&call.outputs()[0]));
    Ok(copy(capabilities, &Operand::bits(Slot::Input(0), &call.inputs()[0]), &target)?.into())
}
