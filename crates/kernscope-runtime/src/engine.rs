//! A device's state, and the one place where kernels are dispatched.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernscope_graph::{Caller, Op, Tensor};
use kernscope_profiler::{Activity, Profiler, Usage};
use kernscope_registry::{Backend, Buffer, Call, Choice, Input, Kernel, Memory, Registry};
use kernscope_tensor::{Result, bail, error};
use parking_lot::{Mutex, RwLock};

use crate::DebugMode;
use crate::host_step::HostStep;
use crate::plan::Residents;
use crate::step::Step;
use crate::stored::{Census, Counted, Stored};
use crate::verdicts::{Verdict, Verdicts};

/// The cache of steps starts afresh at this size. Compiled code is cached below it, so that costs little.
const MAX_STEPS: usize = 8192;

/// A backend together with its kernels, its profiler and its tensors.
pub struct Engine {
    name: String,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) profiler: Profiler,
    pub(crate) verdicts: Arc<Verdicts>,
    pub(crate) census: Census,
    pub(crate) residents: Residents,
    pub(crate) debug: RwLock<Option<DebugMode>>,
    kernels: RwLock<Arc<Kernels>>,
    strict: AtomicBool,
}

/// A registry and the steps that were prepared from it. Registering a kernel replaces both.
pub(crate) struct Kernels {
    pub(crate) registry: Registry,
    steps: Mutex<HashMap<Request, Arc<Step>>>,
}

/// An op and the layouts of its inputs, which is all that a step depends on.
pub(crate) type Request = (Op, Vec<Input>);

/// The outputs of a step.
pub(crate) struct Produced {
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) counts: Vec<Counted>,
}

impl Engine {
    /// Makes an engine. `name` is how profiles call the device.
    pub fn new(name: &str, backend: Arc<dyn Backend>, registry: Registry) -> Arc<Self> {
        let census = Census::default();
        let usage = {
            let backend = backend.clone();
            let census = census.clone();
            move || Usage::new(backend.memory().bytes_in_use, census.total())
        };
        Arc::new(Self {
            name: name.to_owned(),
            backend,
            profiler: Profiler::new(name, usage),
            verdicts: Arc::default(),
            census,
            residents: Residents::default(),
            debug: RwLock::default(),
            kernels: RwLock::new(Arc::new(Kernels {
                registry,
                steps: Mutex::default(),
            })),
            strict: AtomicBool::new(false),
        })
    }

    /// What profiles call the device.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The profiler that observes every kernel.
    pub fn profiler(&self) -> &Profiler {
        &self.profiler
    }

    /// Adds a kernel that ranks above all others. Plans that were made without it are made again.
    pub fn register(&self, kernel: Arc<dyn Kernel>) {
        let mut kernels = self.kernels.write();
        let mut registry = kernels.registry.clone();
        registry.add_override(kernel);
        *kernels = Arc::new(Kernels {
            registry,
            steps: Mutex::default(),
        });
    }

    /// With `strict`, a call that no kernel of the device takes is an error, and is not computed on the host.
    pub fn set_strict(&self, strict: bool) {
        self.strict.store(strict, Ordering::Relaxed);
    }

    /// Submits all queued work and blocks until it is done. Log lines and spans for it are then complete.
    pub fn wait(&self) -> Result<()> {
        self.profiler.settle_after(|| self.backend.submit(true))
    }

    /// The device's tensors and memory.
    pub fn memory(&self) -> Memory {
        let mut memory = self.backend.memory();
        memory.tensors = self.census.total();
        memory
    }

    /// Returns idle memory to the system.
    pub fn trim(&self) {
        self.backend.trim();
    }

    pub(crate) fn kernels(&self) -> Arc<Kernels> {
        self.kernels.read().clone()
    }

    /// Validates a call and chooses its kernel, or finds that this was done before.
    pub(crate) fn prepare(
        &self,
        kernels: &Kernels,
        op: Op,
        inputs: Vec<Input>,
    ) -> Result<Arc<Step>> {
        let key = (op, inputs);
        if let Some(step) = kernels.steps.lock().get(&key) {
            return Ok(step.clone());
        }
        let call = Call::new(key.0.clone(), key.1.clone())?;
        let step = Arc::new(if call.outputs().iter().all(|output| output.bytes() == 0) {
            Step::new(&call, None, None)
        } else {
            let select = || kernels.registry.select_with_reasons(&call);
            let (choice, declined) = self.profiler.activity(Activity::Compile, select)?;
            match choice {
                Choice::Accepted(program) => {
                    Step::new(&call, Some(program), None).passing_over(declined)
                }
                Choice::Declined(why) if kernscope_cpu::can_evaluate(call.op()) => {
                    let program = HostStep {
                        backend: self.backend.clone(),
                        call: call.clone(),
                    };
                    Step::new(&call, Some(Arc::new(program)), Some(why))
                }
                Choice::Declined(why) => {
                    bail!(
                        Unsupported,
                        "it has no CPU reference, and no kernel takes it: {why}"
                    )
                }
            }
        });
        let mut steps = kernels.steps.lock();
        if steps.len() >= MAX_STEPS {
            steps.clear();
        }
        steps.insert(key, step.clone());
        Ok(step)
    }

    /// Runs a step. Every kernel, eager or planned, goes through here, so profiling and checks see them all.
    ///
    /// `allocate` gives the buffer for an output. `verdict` comes in for the inputs and goes out for the outputs.
    pub(crate) fn dispatch(
        &self,
        step: &Step,
        inputs: &[Buffer],
        allocate: impl FnMut(usize) -> Result<Buffer>,
        verdict: &mut Verdict,
        caller: Caller,
    ) -> Result<Produced> {
        if let Some(why) = step
            .description
            .on_host
            .as_ref()
            .filter(|_| self.strict.load(Ordering::Relaxed))
        {
            bail!(
                Unsupported,
                "{}: it would run on the host, which strict mode refuses ({why})",
                step.place
            );
        }
        let launched = self.profiler.kernel(&step.description, caller, |laps| {
            let buffers = (0..step.call.outputs().len())
                .map(allocate)
                .collect::<Result<Vec<_>>>()?;
            let sizes = step.call.outputs().iter().map(|ty| ty.bytes() as u64);
            self.profiler.touch(
                inputs.iter().map(Buffer::id),
                buffers.iter().map(Buffer::id).zip(sizes),
            );
            let check = step
                .program
                .as_ref()
                .map_or(Ok(None), |program| program.dispatch(inputs, &buffers, laps))?;
            Ok((
                Produced {
                    counts: buffers.iter().map(|_| self.census.count()).collect(),
                    buffers,
                },
                check,
            ))
        });
        let (produced, check) =
            launched.map_err(|error: kernscope_tensor::Error| error.at(&step.place))?;
        if let Some(check) = check {
            *verdict = self
                .verdicts
                .join([&*verdict], Some((check, Some(step.place.clone()))));
        }
        self.check_outputs(step, &produced.buffers, verdict, caller)?;
        Ok(produced)
    }

    pub(crate) fn tensor(
        self: &Arc<Self>,
        view: Input,
        buffer: Buffer,
        verdict: Verdict,
        counted: Counted,
    ) -> Tensor {
        Tensor::from_parts(
            view.ty(),
            self.clone(),
            Stored {
                buffer,
                layout: view.layout,
                verdict,
                is_donated: false,
                _counted: counted,
            },
        )
    }

    /// The same tensor, as an input that a plan may update in place if one [`Op::DynamicUpdateSlice`] is its only reader.
    /// Every tensor that shares its memory then changes with it.
    pub fn donate(self: &Arc<Self>, tensor: &Tensor) -> Result<Tensor> {
        let Stored {
            buffer,
            layout,
            verdict,
            ..
        } = self.stored(tensor)?;
        let buffer = buffer.clone();
        let layout = layout.clone();
        let verdict = verdict.clone();
        let stored = Stored {
            buffer,
            layout,
            verdict,
            is_donated: true,
            _counted: self.census.count(),
        };
        Ok(Tensor::from_parts(
            tensor.ty().clone(),
            self.clone(),
            stored,
        ))
    }

    pub(crate) fn stored<'a>(&self, tensor: &'a Tensor) -> Result<&'a Stored> {
        tensor.handle(self).ok_or_else(|| {
            error!(
                Invalid,
                "{} belongs to another device or to a recording",
                tensor.ty()
            )
        })
    }
}

impl Kernels {
    /// Whether an op must run as its parts, because no kernel computes it whole.
    pub(crate) fn decomposes(&self, op: &Op) -> bool {
        crate::rewrite::decomposes(&self.registry, op)
    }
}

impl Drop for Engine {
    /// Finishes the queued work, so that its log lines and spans are not lost.
    fn drop(&mut self) {
        // Nobody is left to tell of a failure; the kernels that it stopped are logged as never finished.
        let _ = self.wait();
        self.profiler.abandon();
    }
}
