//! Products with packed weights.

use kernscope_graph::Op;
use kernscope_registry::Call;
use kernscope_tensor::{DType, Result, bail};

use crate::capabilities::Capabilities;
use crate::codegen::{Operand, Source, wgsl};
use crate::kernels::rows::Teams;
use crate::kernels::{epilogue, wrong_op};
use crate::program::{Recipe, Slot};

/// Up to this many rows, unpacking the weights once for each row is cheaper than filling a tile.
const FEW_ROWS: usize = 8;

/// Defines all that `quantised.wgsl` needs to give weights their values.
pub(super) fn define(source: &mut Source<'_>, call: &Call) -> Result<()> {
    let &Op::QuantisedMatMul { bits, zero_points, .. } = call.op() else { return Err(wrong_op(call)) };
    let by_column = |at: usize| Operand::new(Slot::Input(at), &call.inputs()[at], &[1]);
    source.include(wgsl!("quantised"));
    source.computes_in_f32(call.inputs()[0].dtype);
    source.constant("BITS", bits);
    source.constant("BLOCK", call.inputs()[1].shape()[2] * 8 / bits);
    source.load("scales", &by_column(2));
    if zero_points {
        source.load("zero_points", &by_column(3));
        source.variable("ZERO_POINTS", if call.inputs()[3].dtype == DType::U8 { "packed" } else { "plain" });
    } else {
        source.variable("ZERO_POINTS", "none");
    }
    Ok(())
}

pub(in crate::kernels) fn quantised_dots(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let [a, weights, ..] = call.inputs() else { return Err(wrong_op(call)) };
    let cuts = [a.shape().rank() - 1];
    let a = Operand::new(Slot::Input(0), a, &cuts);
    if a.extent(0) > FEW_ROWS || !weights.shape()[2].is_multiple_of(4) {
        bail!(Unsupported, "it takes up to {FEW_ROWS} rows, and blocks of whole words");
    }
    let weights = Operand::new(Slot::Input(1), weights, &[1]);

    let mut source = Source::new(capabilities, wgsl!("quantised_dots"));
    define(&mut source, call)?;
    source.load_quads("a", &a);
    source.load_quads("weights", &weights);
    source.size("m", a.extent(0));
    source.size("k", a.extent(1));
    source.finish_one(&epilogue(call, |slot, view| Ok(Operand::new(slot, view, &cuts)))?)?;
    let rows = a.extent(0) * weights.extent(0);
    let teams = Teams { rows, length: weights.extent(1), passes: 6, combiners: &["add_f32"] };
    Ok(teams.dispatch(source, &weights)?.into())
}
