//! Kernels on 8-bit codes.

use crate::codegen::{WgslFile, wgsl};

pub(super) const QUANTISATION: WgslFile = wgsl!("quantisation");
