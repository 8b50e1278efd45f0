//! Keeps the library safe when the process forks or exits.
//!
//! A forked child has none of its parent's threads, so it must not touch a GPU's driver, or a lock that one of those
//! threads held. At exit, no thread may still be inside the driver while that is unloaded.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, ThreadId};
use std::time::Duration;

use kernscope::ErrorKind;
use pyo3::prelude::*;

use crate::errors;

/// How many forks lie between the process that loaded the module and this one.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// The oldest generation whose values are whole, since no call was in progress at any fork after it.
static OLDEST_WHOLE_GENERATION: AtomicU64 = AtomicU64::new(0);
/// The generation that loaded a GPU's driver.
static DRIVER_GENERATION: OnceLock<u64> = OnceLock::new();
static CALLS_IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);
static HAS_MADE_A_CALL: AtomicBool = AtomicBool::new(false);
/// The thread that runs the interpreter's exit handlers, once it has begun to.
static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();

const GPU_AFTER_FORK: &str = "this process was forked from one that had opened a GPU, so it can use none; start it \
                              with multiprocessing's 'spawn' method, or use device=\"cpu\"";
const BUSY_AT_FORK: &str = "this process was forked while another thread was using Kernscope, so it cannot use the \
                            devices, models and tensors that it inherited; make new ones";

/// Counts a call into the library for as long as it lives.
pub(crate) struct CallInProgress {
    generation: u64,
}

impl CallInProgress {
    pub(crate) fn new() -> Self {
        HAS_MADE_A_CALL.store(true, SeqCst);
        CALLS_IN_PROGRESS.fetch_add(1, SeqCst);
        Self {
            generation: GENERATION.load(SeqCst),
        }
    }
}

impl Drop for CallInProgress {
    fn drop(&mut self) {
        // A fork starts the count afresh.
        if self.generation == GENERATION.load(SeqCst) {
            CALLS_IN_PROGRESS.fetch_sub(1, SeqCst);
        }
    }
}

/// A value that belongs to a device. A forked child that cannot use it gets an error, and never drops it.
pub(crate) struct Held<T: Send> {
    /// It is `None` only while it is dropped.
    value: Option<T>,
    generation: u64,
    is_on_gpu: bool,
}

impl<T: Send> Held<T> {
    pub(crate) fn new(value: T, is_on_gpu: bool) -> Self {
        Self {
            value: Some(value),
            generation: GENERATION.load(SeqCst),
            is_on_gpu,
        }
    }

    /// Holds another value of the same device.
    pub(crate) fn beside<U: Send>(&self, value: U) -> Held<U> {
        Held::new(value, self.is_on_gpu)
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        self.check_usable()?;
        Ok(self.value.as_ref().expect("only dropping takes the value"))
    }

    pub(crate) fn into_inner(mut self) -> PyResult<T> {
        self.check_usable()?;
        Ok(self.value.take().expect("only dropping takes the value"))
    }

    fn check_usable(&self) -> PyResult<()> {
        match self.why_unusable() {
            Some(reason) => Err(errors::exception(ErrorKind::Device, reason)),
            None => Ok(()),
        }
    }

    fn why_unusable(&self) -> Option<&'static str> {
        if self.is_on_gpu && self.generation != GENERATION.load(SeqCst) {
            Some(GPU_AFTER_FORK)
        } else if self.generation < OLDEST_WHOLE_GENERATION.load(SeqCst) {
            Some(BUSY_AT_FORK)
        } else {
            None
        }
    }
}

impl<T: Send> Drop for Held<T> {
    fn drop(&mut self) {
        let Some(value) = self.value.take() else {
            return;
        };
        if self.why_unusable().is_some() || EXITING_THREAD.get().is_some() {
            // The system takes it all back when the process ends.
            std::mem::forget(value);
            return;
        }
        // Dropping may wait for the GPU, or for a lock whose holder is waiting for the GIL.
        Python::attach(|py| {
            py.detach(|| {
                let _call = CallInProgress::new();
                drop(value);
            });
        });
    }
}

/// Notes that a GPU's driver is about to be loaded, or fails if this process inherited one.
pub(crate) fn claim_driver() -> PyResult<()> {
    let generation = GENERATION.load(SeqCst);
    if *DRIVER_GENERATION.get_or_init(|| generation) != generation {
        return Err(errors::exception(ErrorKind::Device, GPU_AFTER_FORK));
    }
    Ok(())
}

/// Whether the interpreter is exiting on another thread than this one.
pub(crate) fn is_thread_abandoned() -> bool {
    let exiting = EXITING_THREAD.get();
    exiting.is_some_and(|&exiting| exiting != thread::current().id())
}

/// Runs in the child, right after a fork.
#[pyfunction]
pub(crate) fn after_fork() {
    let generation = GENERATION.fetch_add(1, SeqCst) + 1;
    if CALLS_IN_PROGRESS.swap(0, SeqCst) > 0 {
        OLDEST_WHOLE_GENERATION.store(generation, SeqCst);
    }
    if HAS_MADE_A_CALL.load(SeqCst) {
        kernscope::abandon_thread_pool();
    }
}

/// Runs at exit. It interrupts the calls of daemon threads, and waits until they have left the library.
#[pyfunction]
pub(crate) fn stop_other_threads(py: Python<'_>) -> PyResult<()> {
    EXITING_THREAD.get_or_init(|| thread::current().id());
    while CALLS_IN_PROGRESS.load(SeqCst) > 0 {
        py.detach(|| thread::sleep(Duration::from_millis(5)));
        py.check_signals()?;
    }
    Ok(())
}
