//! The one error type of the workspace.

use std::fmt::{self, Display};

use kernscope_platform::interruption::Interrupted;

/// A message keeps this many bytes at each end. A file can make a name or a list in it as long as itself.
const KEPT_AT_EACH_END: usize = 4096;

/// A result whose error is Kernscope's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that treat some failures differently from others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or the file is wrong: no runtime could honour it.
    Invalid,
    /// The request is valid, but Kernscope or this device cannot carry it out.
    Unsupported,
    /// A file could not be read or written.
    Io,
    /// There is no adapter that matches the request.
    NoDevice,
    /// An allocation failed. The device remains usable.
    OutOfMemory,
    /// A shader did not compile. The device remains usable.
    Shader,
    /// The device failed or was lost. Open a new one.
    Device,
    /// Debug mode found a NaN or an infinity.
    NotFinite,
    /// The caller asked for the work to stop. The device remains usable.
    Interrupted,
}

/// A failure, with a message that says where it happened and why.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<ErrorContents>);

/// An error is one pointer to this. Each of many thousand `?` moves an error, so its size shows in that of the program.
#[derive(Clone, PartialEq, Eq)]
struct ErrorContents {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// Makes an error. The message starts in lower case and quotes the values at fault.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let mut message = message.to_string();
        if message.len() > 2 * KEPT_AT_EACH_END {
            let head_end = message.floor_char_boundary(KEPT_AT_EACH_END);
            let tail_start = message.floor_char_boundary(message.len() - KEPT_AT_EACH_END);
            message.replace_range(head_end..tail_start, " ... ");
        }
        Self(Box::new(ErrorContents { kind, message }))
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Puts the place of the failure, such as a file or a node, in front of the message.
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        Self::new(self.kind(), format_args!("{place}: {self}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.0.kind)
            .field("message", &self.0.message)
            .finish()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error)
    }
}

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Self {
        Self::new(ErrorKind::Interrupted, Interrupted)
    }
}

/// Makes an [`Error`] from the name of an [`ErrorKind`] and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns early with the error that [`error!`] makes from the same arguments.
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}

/// Returns early with an [`ErrorKind::Invalid`] error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if let false = $condition {
            $crate::bail!(Invalid, $($message)+);
        }
    };
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_endless_message_keeps_its_place_and_its_cause() {
        let message = error!(Invalid, "'{}' is wrong", "語".repeat(1 << 20))
            .at("node 'a'")
            .to_string();
        assert!(message.starts_with("node 'a': '語") && message.ends_with("語' is wrong"));
        assert!(message.len() < 9000, "{} bytes", message.len());
    }
}
