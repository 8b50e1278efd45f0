//! Elementwise expressions.

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use super::{broadcast, epilogue, movement};
use crate::capabilities::Capabilities;
use crate::codegen::{Operand, Source, wgsl};
use crate::program::{Recipe, Slot};

pub(super) fn map(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let output = &call.outputs()[0];
    let x = broadcast(&call.inputs()[0], &output.shape)?;
    if *call.op() == Op::COPY {
        let target = Operand::bits(Slot::Output(0), &Input::dense(output));
        return Ok(movement::copy(capabilities, &Operand::bits(Slot::Input(0), &x), &target)?.into());
    }
    let mut source = Source::new(capabilities, wgsl!("map"));
    source.load_quads("x", &Operand::new(Slot::Input(0), &x, &[]));
    source.finish(&epilogue(call, |slot, view| Ok(Operand::new(slot, view, &[])))?)?;
    Ok(source.dispatch_threads(output.shape.elements().div_ceil(4))?.into())
}
