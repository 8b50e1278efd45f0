//! Calls from Python into the library, and from the library back into Python.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use kernscope::{Error, ErrorKind, interruption};
use pyo3::exceptions::{PyException, PySystemExit};
use pyo3::prelude::*;

use crate::errors;
use crate::process::{self, CallInProgress};

/// Running Python's signal handlers takes the GIL, so long work does it only this often.
const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);

/// The open profiles, and the devices in debug mode. While there are none, no call looks up its caller.
static OBSERVERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// What stopped this thread's call, such as a `KeyboardInterrupt`.
    static INTERRUPTION: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    /// What a user's function raised during this thread's call.
    static CAUSE: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    static IS_IN_SIGNAL_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Does work in the library without the GIL. A signal handler that raises, as that of Ctrl-C does, stops it.
pub(crate) fn work<T: Send, E: Into<anyhow::Error> + Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    if IS_IN_SIGNAL_HANDLER.get() {
        // The call that the signal interrupted may hold a lock that this one needs.
        return Err(errors::invalid(
            "a signal handler cannot use Kernscope while it interrupts Kernscope",
        ));
    }
    let caller = match OBSERVERS.load(Ordering::Relaxed) {
        0 => None,
        _ => calling_line(py),
    };
    let call = CallInProgress::new();
    if process::is_thread_abandoned() {
        return Err(PySystemExit::new_err(()));
    }
    let result = py.detach(|| {
        let _call = call;
        let next_check = Cell::new(Instant::now() + BETWEEN_SIGNAL_CHECKS);
        interruption::interruptible(
            move || should_stop(&next_check),
            || kernscope::on_behalf_of(caller.as_deref(), work),
        )
    });

    let cause = CAUSE.take();
    if let Some(interruption) = INTERRUPTION.take() {
        return Err(interruption);
    }
    result.map_err(|error| {
        let exception = errors::from_library(error);
        exception.set_cause(py, cause);
        exception
    })
}

fn should_stop(next_check: &Cell<Instant>) -> bool {
    if process::is_thread_abandoned() {
        // A thread ends on this exception without a traceback.
        INTERRUPTION.set(Some(PySystemExit::new_err(())));
    } else if Instant::now() >= next_check.get() {
        IS_IN_SIGNAL_HANDLER.set(true);
        if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
            INTERRUPTION.set(Some(raised));
        }
        IS_IN_SIGNAL_HANDLER.set(false);
        next_check.set(Instant::now() + BETWEEN_SIGNAL_CHECKS);
    }
    INTERRUPTION.with_borrow(Option::is_some)
}

/// Calls Python from inside the library, on any thread. `role` names the function in an error.
pub(crate) fn call_back<T>(
    role: &str,
    call: impl FnOnce(Python<'_>) -> PyResult<T>,
) -> kernscope::Result<T> {
    let outcome = Python::try_attach(|py| {
        call(py).map_err(|raised| {
            let message = format!("{role} raised {raised}");
            if raised.is_instance_of::<PyException>(py) {
                CAUSE.set(Some(raised));
                Error::new(ErrorKind::Invalid, message)
            } else {
                INTERRUPTION.set(Some(raised));
                Error::new(ErrorKind::Interrupted, message)
            }
        })
    });
    outcome.unwrap_or_else(|| Err(Error::new(ErrorKind::Interrupted, "Python is exiting")))
}

/// While one of these lives, kernels are attributed to the line of Python that asked for them.
pub(crate) struct Attribution(());

impl Attribution {
    pub(crate) fn new() -> Self {
        OBSERVERS.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Attribution {
    fn drop(&mut self) {
        OBSERVERS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The file and line of the innermost frame that is outside this package, if there is one.
fn calling_line(py: Python<'_>) -> Option<String> {
    let find = || -> PyResult<String> {
        let mut frame = py.import("sys")?.call_method0("_getframe")?;
        while is_in_package(&frame)? {
            frame = frame.getattr("f_back")?;
        }
        let file = frame.getattr("f_code")?.getattr("co_filename")?;
        Ok(format!("{file}:{}", frame.getattr("f_lineno")?))
    };
    find().ok()
}

fn is_in_package(frame: &Bound<'_, PyAny>) -> PyResult<bool> {
    let module = frame
        .getattr("f_globals")?
        .call_method1("get", ("__name__",))?;
    Ok(module.to_string().starts_with("kernscope."))
}
