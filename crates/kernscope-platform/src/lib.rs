//! What Kernscope's libraries ask of the operating system: blocking, threads, files and free memory.
//!
//! No other library crate does these things itself, so a port to another platform changes this one. The
//! features `threads` and `files` add those modules. The clock is in `kernscope-profiler`, which must work with
//! no other Kernscope crate.
//!
//! ```
//! assert_eq!(kernscope_platform::block_on(async { 1 + 1 }), 2);
//! ```

#[cfg(feature = "files")]
pub mod files;
pub mod memory;
#[cfg(feature = "threads")]
pub mod threads;

/// Blocks the calling thread until the future is ready.
pub fn block_on<F: Future>(future: F) -> F::Output {
    pollster::block_on(future)
}
