//! Keeps weights of 4 and 2 bits packed on the device.
//!
//! A tensor of such a type takes a byte for each element, and lowerings treat it as any other. These rules give the
//! device the packed bytes instead. A matmul reads them as they are, a gather unpacks only the rows that it picks, and
//! any other op unpacks them in each run.

mod matmul;
mod unpacking;

pub(super) use matmul::into_quantised_matmul;
pub(super) use unpacking::unpack_on_device;
