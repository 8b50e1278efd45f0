//! A device's state, and the one place where kernels are dispatched.

mod deferred;
mod derivation;
mod eager;
mod host_step;
mod kernels;
mod non_finite;
mod step;
mod stored;
mod transfer;
mod weights;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use deferred::DeferredError;
use deferred::DeferredErrors;
pub(crate) use kernels::{Kernels, StepKey};
use kernscope_graph::{Caller, Tensor, builder};
use kernscope_platform::interruption;
use kernscope_profiler::{Profiler, Usage};
use kernscope_registry::{Backend, Buffer, Input, Kernel, Memory, Registry};
use kernscope_tensor::{Error, Result, bail, error};
use parking_lot::RwLock;
pub(crate) use step::{Step, place, set_sources};
use stored::TensorCount;
pub(crate) use stored::{CountedTensor, Stored};
use weights::DeviceWeights;

use crate::debug_mode::DebugMode;

/// A backend together with its kernels, its profiler and its tensors.
pub struct Engine {
    name: String,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) profiler: Profiler,
    pub(crate) deferred: Arc<DeferredErrors>,
    pub(crate) tensor_count: TensorCount,
    weights: DeviceWeights,
    debug: RwLock<Option<DebugMode>>,
    kernels: RwLock<Arc<Kernels>>,
    strict: AtomicBool,
}

/// The outputs of a step.
pub(crate) struct Produced {
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) counted: Vec<CountedTensor>,
}

impl Engine {
    /// Makes an engine. `name` is how profiles call the device.
    pub fn new(name: &str, backend: Arc<dyn Backend>, registry: Registry) -> Arc<Self> {
        let tensor_count = TensorCount::default();
        let usage = {
            let backend = backend.clone();
            let tensor_count = tensor_count.clone();
            move || Usage::new(backend.memory().bytes_in_use, tensor_count.get())
        };
        Arc::new(Self {
            name: name.to_owned(),
            kernels: RwLock::new(Kernels::new(registry, backend.clone())),
            backend,
            profiler: Profiler::new(name, usage),
            deferred: Arc::default(),
            tensor_count,
            weights: DeviceWeights::default(),
            debug: RwLock::default(),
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
        *kernels = Kernels::new(registry, self.backend.clone());
    }

    /// With `strict`, a call that no kernel of the device takes is an error, and is not computed on the host.
    pub fn set_strict(&self, strict: bool) {
        self.strict.store(strict, Ordering::Relaxed);
    }

    /// Submits all queued work, without waiting for it.
    pub fn submit(&self) -> Result<()> {
        self.backend.submit(false)
    }

    /// Submits all queued work and blocks until it is done. Log lines and spans for it are then complete.
    pub fn wait(&self) -> Result<()> {
        self.profiler.settle_after(|| self.backend.submit(true))
    }

    /// The device's tensors and memory.
    pub fn memory(&self) -> Memory {
        let mut memory = self.backend.memory();
        memory.tensors = self.tensor_count.get();
        memory
    }

    /// Returns idle memory to the system.
    pub fn trim(&self) {
        self.backend.trim();
    }

    pub(crate) fn kernels(&self) -> Arc<Kernels> {
        self.kernels.read().clone()
    }

    /// Runs a step. Every kernel, eager or planned, goes through here, so profiling and checks see them all.
    ///
    /// `allocate` gives the buffer for an output. `error` comes in for the inputs and goes out for the outputs.
    pub(crate) fn dispatch(
        &self,
        step: &Step,
        inputs: &[Buffer],
        allocate: impl FnMut(usize) -> Result<Buffer>,
        error: &mut DeferredError,
        caller: Caller,
    ) -> Result<Produced> {
        interruption::check()?;
        if let Some(why) = &step.description.on_host
            && self.strict.load(Ordering::Relaxed)
        {
            bail!(
                Unsupported,
                "{}: it would run on the host, which strict mode refuses ({why})",
                step.place
            );
        }
        let launched = self.profiler.kernel(&step.description, caller, |laps| {
            let types = step.call.outputs();
            let buffers = (0..types.len()).map(allocate).collect::<Result<Vec<_>>>()?;
            let sizes = types.iter().map(|ty| ty.bytes() as u64);
            self.profiler.touch(
                inputs.iter().map(Buffer::id),
                buffers.iter().map(Buffer::id).zip(sizes),
            );
            let check = match &step.program {
                Some(program) => program.dispatch(inputs, &buffers, laps)?,
                None => None,
            };
            let counted = buffers
                .iter()
                .map(|_| self.tensor_count.add_one())
                .collect();
            Ok((Produced { buffers, counted }, check))
        });
        let (produced, check) = launched.map_err(|cause: Error| cause.at(&step.place))?;
        if let Some(check) = check {
            *error = self
                .deferred
                .add_check(error, check, Some(step.place.clone()));
        }
        self.check_outputs(step, &produced.buffers, error, caller)?;
        Ok(produced)
    }

    pub(crate) fn tensor(
        self: &Arc<Self>,
        view: Input,
        buffer: Buffer,
        error: DeferredError,
        counted: CountedTensor,
    ) -> Tensor {
        let ty = view.ty();
        let stored = Stored {
            buffer,
            layout: view.layout,
            error,
            is_donated: false,
            _counted: counted,
        };
        builder::tensor(ty, self.clone(), stored)
    }

    /// The same tensor, as an input that a plan may update in place if a dynamic update slice is its only reader.
    /// Every tensor that shares its memory then changes with it.
    pub fn donate(self: &Arc<Self>, tensor: &Tensor) -> Result<Tensor> {
        let stored = self.stored(tensor)?;
        let donated = Stored {
            buffer: stored.buffer.clone(),
            layout: stored.layout.clone(),
            error: stored.error.clone(),
            is_donated: true,
            _counted: self.tensor_count.add_one(),
        };
        Ok(builder::tensor(tensor.ty().clone(), self.clone(), donated))
    }

    pub(crate) fn stored<'a>(&self, tensor: &'a Tensor) -> Result<&'a Stored> {
        builder::handle(tensor, self).ok_or_else(|| {
            error!(
                Invalid,
                "{} belongs to another device or to a recording",
                tensor.ty()
            )
        })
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
