//! Small shaders that find out, once for each device, whether its driver does what WGSL does not promise.
//!
//! A probe runs when the first call needs it. There are two kinds:
//!
//! - One that changes how shaders are generated runs in [`Probes::plan`], and leaves its answer in a
//!   `OnceLock` of the device's `Capabilities`, as [`rounding`] and [`lanes`] do.
//! - One that vouches for a finished launch plan runs in [`Probes::compile_if_trusted`], as [`self_check`] does.
//!   A plan that it rejects is declined, and the next kernel takes the call.

pub(crate) mod exact_sums;
pub(crate) mod lanes;
pub(crate) mod rounding;
mod run;
pub(crate) mod self_check;

use std::sync::{Arc, OnceLock};

use kernscope_registry::Call;
use kernscope_tensor::Result;
use self_check::SelfCheck;

use crate::codegen::{LaunchPlan, LaunchPlanner};
use crate::execution::{Executor, GpuProgram};
use crate::kernels::int8;

/// The probes of one device. Every call of a built-in kernel is planned and compiled through them.
pub(crate) struct Probes {
    executor: Arc<Executor>,
    pub(crate) matmul_check: SelfCheck,
    pub(crate) attention_check: SelfCheck,
    /// The outcome of [`exact_sums::check`], once a kernel has needed it.
    exact_sums: OnceLock<Result<()>>,
}

impl Probes {
    pub(crate) fn new(executor: &Arc<Executor>) -> Self {
        Self {
            executor: executor.clone(),
            matmul_check: SelfCheck::of_matmul(),
            attention_check: SelfCheck::of_attention(),
            exact_sums: OnceLock::new(),
        }
    }

    /// Settles the capabilities that any kernel may ask about for this call.
    pub(crate) fn before_planning(&self, call: &Call) {
        rounding::try_native_for(&self.executor, call);
    }

    /// A kernel's plan for a call, once the probes that it depends on have run.
    pub(crate) fn plan(&self, kernel: LaunchPlanner, call: &Call) -> Result<LaunchPlan> {
        self.before_planning(call);
        lanes::probe_if_needed(&self.executor, kernel, call);
        kernel(&self.executor.capabilities, call)
    }

    /// Compiles a launch plan, and declines it if the device cannot be trusted with it.
    pub(crate) fn compile_if_trusted(
        &self,
        plan: LaunchPlan,
        compile: impl FnOnce(LaunchPlan) -> Result<GpuProgram>,
    ) -> Result<GpuProgram> {
        if !plan.uses_matrix_units() {
            return compile(plan);
        }
        if plan.needs_exact_matrix_sums {
            let check = || exact_sums::check(&self.executor, int8::cooperative_int8);
            self.exact_sums.get_or_init(check).clone()?;
            return compile(plan);
        }
        let check = if plan.uses_subgroup_barriers() {
            &self.attention_check
        } else {
            &self.matmul_check
        };
        check.guard(&self.executor, || compile(plan))
    }
}
