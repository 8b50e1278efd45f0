//! The one way from an export into the library.

use js_sys::Reflect;
use kernscope::{ErrorKind, interruption};
use kernscope_workload::error_kind;
use wasm_bindgen::prelude::*;

use crate::host::{self, Host};

/// What an export returns. The error is a JavaScript `Error` with a `kind`.
pub(crate) type JsResult<T> = Result<T, JsValue>;

/// Does the work of an export that may block. It stops if the call is aborted.
pub(crate) fn call<T>(work: impl FnOnce() -> anyhow::Result<T>) -> JsResult<T> {
    let should_stop = || host::with(Host::should_stop);
    pure_call(|| interruption::interruptible(should_stop, work))
}

/// Does the work of a pure export.
pub(crate) fn pure_call<T>(work: impl FnOnce() -> anyhow::Result<T>) -> JsResult<T> {
    work().or_else(|error| {
        let thrown = js_sys::Error::new(&format!("{error:#}"));
        Reflect::set(
            &thrown,
            &"kind".into(),
            &kind_name(error_kind(&error)).into(),
        )?;
        Err(thrown.into())
    })
}

/// The name that `ErrorKind` has in the package's `errors.ts`.
fn kind_name(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Unsupported => "unsupported",
        ErrorKind::Io => "io",
        ErrorKind::NoDevice => "no-device",
        ErrorKind::OutOfMemory => "out-of-memory",
        ErrorKind::Shader => "shader",
        ErrorKind::Device => "device",
        ErrorKind::NotFinite => "not-finite",
        ErrorKind::Interrupted => "interrupted",
        _ => "invalid",
    }
}
