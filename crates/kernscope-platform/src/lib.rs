//! What Kernscope's libraries ask of the operating system: blocking, threads, interruption, files and free memory.
//!
//! The other library crates do these things through this one, and `browser/` has what takes their place in
//! WebAssembly. The features `threads` and `files` add those modules. Three small places lie outside it:
//! `kernscope-wgpu` waits for the GPU in `device/waiting.rs`, and `kernscope-profiler`, which must work with no other
//! Kernscope crate, has the clock in `clock.rs` and its own wait for timestamps in `gpu/waiting.rs`.
//!
//! ```
//! assert_eq!(kernscope_platform::block_on(async { 1 + 1 }), 2);
//! ```

#[cfg(target_family = "wasm")]
#[path = "browser/blocking.rs"]
mod blocking;
#[cfg(feature = "files")]
pub mod files;
pub mod interruption;
#[cfg_attr(target_family = "wasm", path = "browser/memory.rs")]
pub mod memory;
#[cfg(feature = "threads")]
pub mod threads;

#[cfg(target_family = "wasm")]
pub use blocking::block_on;
#[cfg(not(target_family = "wasm"))]
pub use pollster::block_on;
