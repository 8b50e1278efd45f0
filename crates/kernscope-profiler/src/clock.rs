//! The host's clock. Kernscope's libraries read the time only through this module, so a platform with
//! another clock changes this file alone.

#[cfg(not(target_family = "wasm"))]
pub use std::time::Instant;

#[cfg(target_family = "wasm")]
pub use web_time::Instant;
