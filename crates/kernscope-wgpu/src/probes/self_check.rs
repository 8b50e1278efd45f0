//! Proves that a driver's cooperative matrices work before any kernel relies on them.
//!
//! They are experimental in wgpu, and a shader that uses them runs under a memory model in which naga's barriers
//! formally order nothing. A kernel need only ask `Capabilities::matrix_subgroup`: whichever launch plan has such a
//! shader is declined unless the check has passed.

use std::sync::{Arc, OnceLock};

use kernscope_graph::{Op, ops};
use kernscope_platform::threads;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, TensorType, bail, error};

use super::lanes;
use crate::codegen::LaunchPlanner;
use crate::execution::trial::{self, Trial};
use crate::execution::{Executor, GpuProgram};
use crate::kernels::matmul;

/// The operands of a matmul with several tiles and several steps along K, of which the last are partial.
const SHAPES: [[usize; 2]; 2] = [[100, 200], [200, 120]];

/// The outcome for one device, once a kernel has needed it.
#[derive(Default)]
pub(crate) struct SelfCheck(OnceLock<Result<()>>);

impl SelfCheck {
    /// Compiles a program that uses cooperative matrices, and declines it if they fail the check.
    pub(super) fn guard(
        &self,
        executor: &Arc<Executor>,
        compile: impl FnOnce() -> Result<GpuProgram>,
    ) -> Result<GpuProgram> {
        let check = || self.outcome(executor, matmul::cooperative);
        if self.0.get().is_some() {
            check()?;
            return compile();
        }
        // The check has shaders of its own, and the first result should not wait for one compilation after another.
        let program = threads::join(|| drop(check()), compile);
        check()?;
        program
    }

    /// Whether the device passed. The first call decides that, by running `suspect`.
    pub(crate) fn outcome(&self, executor: &Arc<Executor>, suspect: LaunchPlanner) -> Result<()> {
        match self.0.get_or_init(|| compare_with_plain(executor, suspect)) {
            Ok(()) => Ok(()),
            Err(cause) => Err(error!(
                Unsupported,
                "this driver's cooperative matrices fail their check: {cause}"
            )),
        }
    }
}

fn compare_with_plain(executor: &Arc<Executor>, suspect: LaunchPlanner) -> Result<()> {
    let inputs = SHAPES.map(|shape| Input::dense(&TensorType::new(DType::F16, shape)));
    let call = Call::new(Op::MatMul(ops::MatMul), inputs.into())?;
    let trial = Trial::new(executor, &call)?;
    let result = |kernel: LaunchPlanner| {
        trial.result(&GpuProgram::new(
            executor,
            kernel(&executor.capabilities, &call)?,
        )?)
    };
    trial::compare(&result(suspect)?, &result(matmul::tiled)?)?;
    if !lanes::are_consecutive(executor) {
        bail!(
            Unsupported,
            "its subgroups are not full runs of consecutive threads"
        );
    }
    Ok(())
}
