//! Kernels that treat some axes as a row, and give each row to a group of threads.

mod arg_reduce;
mod norm;
mod reduce;
mod softmax;
mod split_norm;
mod thread_groups;
mod wide_mean;

pub(crate) use arg_reduce::arg_reduce;
pub(crate) use norm::norm;
pub(crate) use reduce::{reduce, reduce_columns};
pub(crate) use softmax::softmax;
pub(crate) use split_norm::{group_norm, long_norm};
pub(super) use thread_groups::ThreadGroups;
pub(crate) use wide_mean::wide_mean;
