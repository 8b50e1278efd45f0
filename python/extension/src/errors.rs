//! The library's errors as the exceptions of `kernscope._errors`.

use kernscope::ErrorKind;
use pyo3::prelude::*;

/// An exception of the class that stands for this kind of error.
pub(crate) fn exception(kind: ErrorKind, message: &str) -> PyErr {
    let class = match kind {
        ErrorKind::Invalid => "InvalidError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Io => "FileError",
        ErrorKind::NoDevice => "NoDeviceError",
        ErrorKind::OutOfMemory => "OutOfMemoryError",
        ErrorKind::Shader => "ShaderError",
        ErrorKind::Device => "DeviceError",
        ErrorKind::NotFinite => "NotFiniteError",
        _ => "KernscopeError",
    };
    Python::attach(|py| {
        let module = py.import("kernscope._errors");
        match module.and_then(|module| module.call_method1(class, (message,))) {
            Ok(exception) => PyErr::from_value(exception),
            Err(failure) => failure,
        }
    })
}

/// The exception for an error, with the message that the command would print.
pub(crate) fn from_library(error: impl Into<anyhow::Error>) -> PyErr {
    let error = error.into();
    exception(
        kernscope_workload::error_kind(&error),
        &format!("{error:#}"),
    )
}

pub(crate) fn invalid(message: &str) -> PyErr {
    exception(ErrorKind::Invalid, message)
}
