//! Kernels on 8-bit codes.

mod dynamic;
mod products;

pub(crate) use dynamic::dynamic_quantise;
pub(crate) use products::{cooperative_int8, matrix_vector_int8, tiled_int8};

use crate::codegen::{WgslFile, wgsl};

pub(super) const QUANTISATION: WgslFile = wgsl!("quantisation");
