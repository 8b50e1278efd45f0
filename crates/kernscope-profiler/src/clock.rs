//! The host's clock. Kernscope's libraries read the time only through this module, so a platform with
//! another clock changes this file alone.

pub use std::time::Instant;
