//! Makes a registry's kernel from each row of the table.

use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_profiler::Declined;
use kernscope_registry::{Call, Choice, Kernel, Program, Registry};
use kernscope_tensor::{ErrorKind, Result};

use super::table::{KERNELS, KernelRow};
use crate::execution::{Executor, GpuProgram};
use crate::probes::Probes;
use crate::tuner::Tuner;

/// What the built-in kernels of one device share.
pub(crate) struct BuiltIns {
    pub(super) executor: Arc<Executor>,
    pub(crate) probes: Probes,
    pub(crate) tuner: Option<Tuner>,
}

impl BuiltIns {
    pub(crate) fn new(executor: &Arc<Executor>, tuner: Option<Tuner>) -> Self {
        Self {
            executor: executor.clone(),
            probes: Probes::new(executor),
            tuner,
        }
    }

    /// Adds the table's kernels, in its order.
    pub(super) fn add_to(self: &Arc<Self>, registry: &mut Registry) {
        for row in KERNELS {
            registry.add(Arc::new(BuiltInKernel {
                built_ins: self.clone(),
                row,
            }));
        }
    }

    /// Takes a call through the probes, the kernel's function, the tuner and the compiler.
    pub(crate) fn program(&self, row: &KernelRow, call: &Call) -> Result<GpuProgram> {
        let capabilities = &self.executor.capabilities;
        let plan = self.probes.plan(row.plan, call)?;
        self.probes.compile_if_trusted(plan, |plan| {
            if let Some(tuner) = &self.tuner
                && let Some(list_candidates) = row.candidates
            {
                let candidates = list_candidates(capabilities, call)?;
                return tuner.choose(&self.executor, row.name, call, candidates);
            }
            GpuProgram::new(&self.executor, plan)
        })
    }
}

struct BuiltInKernel {
    built_ins: Arc<BuiltIns>,
    row: &'static KernelRow,
}

impl BuiltInKernel {
    fn is_off(&self) -> bool {
        let capabilities = &self.built_ins.executor.capabilities;
        self.row.is_off(&capabilities.switches)
    }
}

impl Kernel for BuiltInKernel {
    fn name(&self) -> &str {
        self.row.name
    }

    fn handles(&self, op: &Op) -> bool {
        // A prologue has only one kernel, so planning must not fuse one that would be declined.
        if op.prologue().is_some() && self.is_off() {
            return false;
        }
        (self.row.handles)(op)
    }

    fn start_compiling(&self, call: &Call) -> bool {
        if self.is_off() {
            return false;
        }
        let Ok(plan) = self.built_ins.probes.plan(self.row.plan, call) else {
            return false;
        };
        for shader in &plan.shaders {
            self.built_ins.executor.start_compiling(shader);
        }
        true
    }

    fn prepare(&self, call: &Call) -> Result<Choice> {
        if self.is_off() {
            return Ok(Choice::Declined(Declined::DISABLED.to_owned()));
        }
        into_choice(self.built_ins.program(self.row, call))
    }

    /// Most kernels are for one shape of call, and rightly leave all others. Only one for matrix units does the same
    /// work as the kernel after it, so it alone can be a near miss, and only on a device that has them.
    fn nearly_took(&self, call: &Call, is_runner_up: bool) -> bool {
        let capabilities = &self.built_ins.executor.capabilities;
        if self.is_off() {
            return (self.row.plan)(capabilities, call).is_ok();
        }
        let is_for_matrix_units = self.row.name.starts_with("cooperative");
        let has_matrix_units = capabilities.matrix_units.is_some();
        is_runner_up && is_for_matrix_units && has_matrix_units && call.inputs()[0].dtype.is_float()
    }
}

/// Accepts a call with its program. An `Unsupported` error declines it, and any other error stays one.
pub(super) fn into_choice(program: Result<impl Program + 'static>) -> Result<Choice> {
    match program {
        Ok(program) => Ok(Choice::Accepted(Arc::new(program))),
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            Ok(Choice::Declined(error.to_string()))
        }
        Err(error) => Err(error),
    }
}
