//! What Kernscope's libraries ask of the operating system: blocking, threads, interruption, files and free memory.
//!
//! The other library crates do these things through this one, so a port to another platform starts here. The
//! features `threads` and `files` add those modules. Three small places lie outside it: `kernscope-wgpu` waits for
//! the GPU in `device/waiting.rs`, and `kernscope-profiler`, which must work with no other Kernscope crate, has
//! the clock in `clock.rs` and its own wait for timestamps in `gpu/waiting.rs`.
//!
//! ```
//! assert_eq!(kernscope_platform::block_on(async { 1 + 1 }), 2);
//! ```

#[cfg(feature = "files")]
pub mod files;
pub mod interruption;
pub mod memory;
#[cfg(feature = "threads")]
pub mod threads;

/// Blocks the calling thread until the future is ready.
pub fn block_on<F: Future>(future: F) -> F::Output {
    pollster::block_on(future)
}
