//! Profiles, scopes and debug mode, which Python opens and closes with `with`.

use std::sync::Arc;
use std::time::Duration;

use kernscope::{
    DebugMode, Device, LogEntry, Logger, OnNonFinite, OpenProfile, OpenScope, Profile, Report,
    Times,
};
use pyo3::prelude::*;
use serde_json::json;

use crate::call::{Attribution, call_back, work};
use crate::errors;
use crate::process::Held;
use crate::reports::ReportHandle;

/// A profile that is being recorded, until it is finished or discarded.
#[pyclass(module = "kernscope._native")]
pub(crate) struct ProfileHandle(Option<(Held<OpenProfile>, Attribution)>);

impl ProfileHandle {
    pub(crate) fn start(py: Python<'_>, held: &Held<Device>) -> PyResult<Self> {
        let device = held.get()?;
        let profile = work(py, || device.start_profile())?;
        Ok(Self(Some((held.beside(profile), Attribution::new()))))
    }
}

#[pymethods]
impl ProfileHandle {
    /// Waits for the device. Gives the report, and as JSON the figures that only a single run has.
    fn finish(&mut self, py: Python<'_>) -> PyResult<(ReportHandle, String)> {
        let Some((open, _attribution)) = self.0.take() else {
            return Err(errors::invalid("the profile has already ended"));
        };
        let open = open.into_inner()?;
        work(py, || {
            let profile = open.finish()?;
            anyhow::Ok((ReportHandle(Report::from(&profile)), run_figures(&profile)))
        })
    }

    fn discard(&mut self) {
        self.0 = None;
    }
}

fn run_figures(profile: &Profile) -> String {
    let ms = |duration: Duration| duration.as_secs_f64() * 1e3;
    let times = Times::from(profile);
    let mut kernels = Vec::new();
    for record in &profile.kernels {
        kernels.push(
            json!({"bytes_added": record.bytes_added, "tensors_added": record.tensors_added}),
        );
    }
    let figures = json!({
        "wall_ms": ms(times.wall),
        "kernel_ms": times.kernel.duration().map(ms),
        "upload_wait_ms": ms(times.upload_wait),
        "download_wait_ms": ms(times.download_wait),
        "times": times.to_string(),
        "new_bytes": profile.new_bytes,
        "new_tensors": profile.new_tensors,
        "kernels": kernels,
    });
    figures.to_string()
}

/// A scope, until it is closed.
#[pyclass(module = "kernscope._native")]
pub(crate) struct ScopeHandle(Option<Held<OpenScope>>);

impl ScopeHandle {
    pub(crate) fn enter(device: &Held<Device>, name: &str) -> PyResult<Self> {
        Ok(Self(Some(device.beside(device.get()?.enter_scope(name)))))
    }
}

#[pymethods]
impl ScopeHandle {
    fn close(&mut self) {
        self.0 = None;
    }
}

/// Passes each line to a Python function.
struct PythonLogger(Py<PyAny>);

impl PythonLogger {
    fn log(&self, line: String) {
        // A log that cannot be written must not fail the program that is being logged.
        drop(call_back("the logger", |py| {
            self.0.call1(py, (line,)).map(drop)
        }));
    }
}

impl Logger for PythonLogger {
    fn kernel(&self, entry: &LogEntry<'_>) {
        self.log(entry.to_string());
    }

    fn warning(&self, message: &str) {
        self.log(format!("warning: {message}"));
    }
}

pub(crate) fn debug_mode(log: Py<PyAny>, fails_on_non_finite: bool) -> DebugMode {
    let on_non_finite = if fails_on_non_finite {
        OnNonFinite::Fail
    } else {
        OnNonFinite::Warn
    };
    DebugMode::new()
        .logger(Arc::new(PythonLogger(log)))
        .on_non_finite(on_non_finite)
}
