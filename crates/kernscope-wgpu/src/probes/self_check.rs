//! Proves that a driver's cooperative matrices work before any kernel relies on them.
//!
//! They are experimental in wgpu, and a shader that uses them runs under a memory model in which naga's barriers
//! formally order nothing. A kernel need only ask `Capabilities::matrix_units`: whichever launch plan has such a
//! shader is declined unless its check has passed. A matmul checks the matrices with workgroup barriers, and attention
//! checks them with subgroup barriers.

use std::sync::{Arc, OnceLock};

use kernscope_graph::{Op, Scoring, ops};
use kernscope_platform::threads;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, TensorType, Tolerance, bail, error};

use super::lanes;
use crate::codegen::LaunchPlanner;
use crate::execution::trial::Trial;
use crate::execution::{Executor, GpuProgram};
use crate::kernels::{attention, matmul};

/// A comparison of a cooperative kernel with a plain one, on one device.
pub(crate) struct SelfCheck {
    op: Op,
    /// The shapes of the inputs, which are `f16`.
    shapes: &'static [[usize; 2]],
    cooperative: LaunchPlanner,
    plain: LaunchPlanner,
    absolute_tolerance: f64,
    /// Set once a kernel has needed it.
    outcome: OnceLock<Result<()>>,
}

impl SelfCheck {
    /// A matmul with several tiles and several steps along K, of which the last are partial.
    pub(super) fn of_matmul() -> Self {
        Self {
            op: Op::MatMul(ops::MatMul),
            shapes: &[[100, 200], [200, 120]],
            cooperative: matmul::cooperative,
            plain: matmul::tiled,
            absolute_tolerance: 1e-5,
            outcome: OnceLock::new(),
        }
    }

    /// Attention with several tiles and steps. Its scores are so far apart that it rescales its sums, and so passes
    /// every one of its barriers.
    pub(super) fn of_attention() -> Self {
        let scoring = Scoring::scaled(4.0);
        Self {
            op: Op::Attention(ops::Attention { scoring, heads: 0 }),
            shapes: &[[100, 32], [120, 32], [120, 32]],
            cooperative: attention::smallest_cooperative,
            plain: attention::attention_by_rows,
            // Matrix units take weights that are rounded to `f16`, and the values are up to 1.
            absolute_tolerance: 1e-3,
            outcome: OnceLock::new(),
        }
    }

    /// Compiles a program that uses cooperative matrices, and declines it if they fail the check.
    pub(super) fn guard(
        &self,
        executor: &Arc<Executor>,
        compile: impl FnOnce() -> Result<GpuProgram>,
    ) -> Result<GpuProgram> {
        let check = || self.outcome(executor, self.cooperative);
        if self.outcome.get().is_some() {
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
        match self.outcome.get_or_init(|| self.compare(executor, suspect)) {
            Ok(()) => Ok(()),
            Err(cause) => Err(error!(
                Unsupported,
                "this driver's cooperative matrices fail their check: {cause}"
            )),
        }
    }

    fn compare(&self, executor: &Arc<Executor>, suspect: LaunchPlanner) -> Result<()> {
        if !lanes::are_consecutive(executor) {
            bail!(
                Unsupported,
                "its subgroups are not full runs of consecutive threads"
            );
        }
        let dense = |&shape| Input::dense(&TensorType::new(DType::F16, shape));
        let call = Call::new(self.op.clone(), self.shapes.iter().map(dense).collect())?;
        let trial = Trial::new(executor, &call)?;
        let result = |kernel: LaunchPlanner| {
            let plan = kernel(&executor.capabilities, &call)?;
            trial.result(&GpuProgram::new(executor, plan)?)
        };
        let tolerance = Tolerance {
            absolute: self.absolute_tolerance,
            relative: 1.0 / 1024.0,
        };
        tolerance.check(&result(suspect)?, &result(self.plain)?)?;
        Ok(())
    }
}
