//! Runs the manual's Rust as doctests. It is included here because a published crate cannot reach files
//! outside its own folder.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
mod library {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/profiling.md")]
mod profiling {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/generation.md")]
mod generation {}
