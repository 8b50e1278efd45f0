//! Gather and scatter: kernels that read or write the entries of an axis which indices name. Each result has one
//! writer, so none depends on the order in which threads run.

mod gather;
mod indices;
mod scatter;
mod take_along;

pub(crate) use gather::{gather, gather_into_view};
pub(crate) use scatter::{accumulate, overwrite};
pub(crate) use take_along::take_along;
