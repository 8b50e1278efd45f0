//! Chooses the kernel for a call, and remembers the choice.

use std::collections::HashMap;
use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_platform::interruption;
use kernscope_profiler::{Activity, Profiler};
use kernscope_registry::{Backend, Call, Choice, Input, Program, Registry};
use kernscope_tensor::{Result, bail};
use parking_lot::Mutex;

use super::host_step::HostStep;
use super::step::{self, Step};

/// The cache of steps starts afresh at this size. Compiled code is cached below it, so that costs little.
const MAX_STEPS: usize = 8192;

/// An op and the layouts of its inputs, which is all that a step depends on.
pub(crate) type StepKey = (Op, Vec<Input>);

/// A registry and the steps that were prepared from it. Registering a kernel replaces both.
pub(crate) struct Kernels {
    pub(crate) registry: Registry,
    backend: Arc<dyn Backend>,
    steps: Mutex<HashMap<StepKey, Arc<Step>>>,
}

impl Kernels {
    pub(super) fn new(registry: Registry, backend: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self {
            registry,
            backend,
            steps: Mutex::default(),
        })
    }

    /// Starts the compilations that [`Kernels::prepare`] will wait for. It is left to that to refuse a call.
    pub(crate) fn start_compiling(&self, key: StepKey) {
        if self.steps.lock().contains_key(&key) {
            return;
        }
        let (op, inputs) = key;
        if let Ok(call) = Call::new(op, inputs)
            && has_work(&call)
        {
            self.registry.start_compiling(&call);
        }
    }

    /// Validates a call and chooses its kernel, or finds that this was done before.
    pub(crate) fn prepare(&self, key: StepKey, profiler: &Profiler) -> Result<Arc<Step>> {
        if let Some(step) = self.steps.lock().get(&key) {
            return Ok(step.clone());
        }
        interruption::check()?;
        let (op, inputs) = key.clone();
        let step = Arc::new(self.select(Call::new(op, inputs)?, profiler)?);
        let mut steps = self.steps.lock();
        if steps.len() >= MAX_STEPS {
            steps.clear();
        }
        steps.insert(key, step.clone());
        Ok(step)
    }

    fn select(&self, call: Call, profiler: &Profiler) -> Result<Step> {
        let mut description = step::describe(&call);
        if !has_work(&call) {
            return Ok(Step::new(call, None, description));
        }
        let select = || self.registry.select_with_reasons(&call);
        let (choice, declined) = profiler.activity(Activity::Compile, select)?;
        let program: Arc<dyn Program> = match choice {
            Choice::Accepted(program) => {
                description.declined = declined;
                program
            }
            Choice::Declined(why) if kernscope_cpu::can_evaluate(call.op()) => {
                description.on_host = Some(why);
                Arc::new(HostStep {
                    backend: self.backend.clone(),
                    call: call.clone(),
                })
            }
            Choice::Declined(why) => bail!(
                Unsupported,
                "it has no CPU reference, and no kernel takes it: {why}"
            ),
        };
        Ok(Step::new(call, Some(program), description))
    }
}

/// A call whose outputs are all empty needs no kernel.
fn has_work(call: &Call) -> bool {
    call.outputs().iter().any(|output| output.bytes() > 0)
}
