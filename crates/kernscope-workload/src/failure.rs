//! Tells what kind of failure a task's error is.

use std::io;

use kernscope::ErrorKind;

/// The kind of the error's cause. One that this crate found itself is a mistake in the request.
pub fn error_kind(error: &anyhow::Error) -> ErrorKind {
    for cause in error.chain() {
        if let Some(error) = cause.downcast_ref::<kernscope::Error>() {
            return error.kind();
        }
        if let Some(error) = cause.downcast_ref::<io::Error>() {
            return match error.kind() {
                io::ErrorKind::InvalidData => ErrorKind::Invalid,
                _ => ErrorKind::Io,
            };
        }
        #[cfg(not(target_family = "wasm"))]
        if cause.is::<crate::hub::Failure>() {
            return ErrorKind::Io;
        }
    }
    ErrorKind::Invalid
}
