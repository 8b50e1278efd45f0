//! Each kernel against the CPU reference, on the real adapter.
//!
//! The cases are seeded and few, since each compiles a shader. Set `PROPTEST_CASES` for a deeper search.

mod attention;
mod decoding;
mod elementwise;
mod harness;
mod indexing;
mod limits;
mod movement;
mod pieces;
mod products;
mod rows;
mod suppression;
mod tensors;
