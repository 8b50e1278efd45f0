//! Each kernel against the CPU reference, on the real adapter.
//!
//! The cases are seeded and few, since each compiles a shader. Set `PROPTEST_CASES` for a deeper search.

mod attention;
mod chunked;
mod codings;
mod decoding;
mod draw;
mod elementwise;
mod error_scopes;
mod experts;
mod fast_math;
mod fused_arithmetic;
pub(crate) mod harness;
mod indexing;
mod int8;
mod lanes;
mod limits;
mod linear_attention;
mod matmul;
mod matrix_units;
mod movement;
mod other_apis;
mod pairs;
mod recurrence;
mod rows;
mod self_check;
pub(crate) mod snapshots;
mod subnormals;
mod suppression;
mod switches;
mod tensors;
mod tuning;
