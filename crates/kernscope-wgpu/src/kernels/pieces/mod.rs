//! Runs a call on tensors that are past the limit for a binding, as many smaller calls.
//!
//! Such a tensor lies in several [pages](crate::storage). The call is cut along its [seams] until each
//! operand of a piece lies in one page, or is small enough to be copied to one. The ordinary kernels do the rest.

mod assembly;
mod cutting;
mod part;
mod seams;

use std::sync::Arc;

use assembly::Assembly;
use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Choice, Input, Kernel};
use kernscope_tensor::Result;
use part::Part;

use super::{KERNELS, choice, rounding};
use crate::capabilities::Capabilities;
use crate::program::{GpuProgram, LaunchPlan, Slot};
use crate::{Gpu, storage};

pub(super) const NAME: &str = "pieces";

/// Ranks above the other built-in kernels, and sees only the calls that all of them would decline.
pub(super) struct Pieces(pub(super) Arc<Gpu>);

impl Kernel for Pieces {
    fn name(&self) -> &str {
        NAME
    }

    fn handles(&self, _: &Op) -> bool {
        false
    }

    fn concerns(&self, call: &Call) -> bool {
        let Capabilities {
            page_bytes,
            switches,
            ..
        } = &self.0.capabilities;
        let spans = call
            .inputs()
            .iter()
            .map(|input| input.layout.span().saturating_mul(input.dtype.size()));
        // A survey is left to the host, so that observing a run never makes it fail.
        spans
            .chain([call.outputs()[0].bytes()])
            .any(|bytes| bytes > *page_bytes)
            && *call.op() != Op::TensorStatistics
            && KERNELS.iter().any(|entry| (entry.handles)(call.op()))
            && switches.allow(NAME)
    }

    fn prepare(&self, call: &Call) -> Result<Choice> {
        rounding::try_native_for(&self.0, call);
        choice(
            recipe(&self.0.capabilities, call)?.and_then(|recipe| GpuProgram::new(&self.0, recipe)),
        )
    }
}

/// The outer error is that the call cannot be cut small enough. It ends the run, since the reference on the host
/// might take hours over so much data. The inner one is why the kernels decline a piece.
pub(super) fn recipe(capabilities: &Capabilities, call: &Call) -> Result<Result<LaunchPlan>> {
    storage::check_size(call.outputs()[0].bytes(), capabilities.page_bytes)?;
    // Cooperative matrices may yet fail their check, and then there would be no other kernel to fall back on.
    let capabilities = &Capabilities {
        matrix_subgroup: None,
        ..capabilities.clone()
    };
    let inputs = call
        .inputs()
        .iter()
        .enumerate()
        .map(|(at, view)| Part::new(Slot::Input(at), view.clone()));
    let inputs = Vec::from_iter(inputs);
    let output = Part::new(Slot::Output(0), Input::dense(&call.outputs()[0]));

    let mut assembly = Assembly::new(capabilities);
    let assembled = match *call.op() {
        Op::Map(ref expr) => assembly.map(expr, &inputs, &output),
        Op::Bitcast(_) => assembly.map(&Expr::IDENTITY, &inputs, &output),
        Op::Concat { axis } => assembly.concat(axis, &inputs, &output),
        Op::Gather { axis } => assembly.gather(axis, [inputs, vec![output]].concat()),
        _ => {
            let whole = [inputs, vec![output]].concat();
            let pieces = cutting::to_copyable(whole, &seams::of(call)?, capabilities.page_bytes)?;
            pieces
                .into_iter()
                .try_for_each(|piece| assembly.call(call.op(), piece))
        }
    };
    Ok(assembled.map(|()| assembly.recipe))
}
