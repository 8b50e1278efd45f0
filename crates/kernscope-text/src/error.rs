//! The error for what a user gave.

use std::fmt::Display;

use kernscope::{Error, ErrorKind};

pub(crate) fn invalid(cause: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, cause)
}
