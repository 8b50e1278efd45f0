//! The built-in kernels.
//!
//! A kernel is a `.wgsl` file, a function that turns a call into a [launch plan](crate::codegen::LaunchPlan), and
//! a row in `selection/table.rs`. The function needs no device. It declines a call with an `Unsupported` error.

pub(crate) mod attention;
pub(crate) mod call;
pub(crate) mod draw;
pub(crate) mod dynamic_update_slice;
pub(crate) mod indexing;
pub(crate) mod int8;
pub(crate) mod linear_attention;
pub(crate) mod map;
pub(crate) mod matmul;
pub(crate) mod matrix_vector;
pub(crate) mod movement;
pub(crate) mod range;
pub(crate) mod recurrence;
pub(crate) mod rows;
pub(crate) mod scan;
pub(crate) mod sort;
pub(crate) mod suppression;
pub(crate) mod tensor_statistics;
pub(crate) mod windows;
