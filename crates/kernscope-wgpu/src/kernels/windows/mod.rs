//! Kernels that slide a window over an image: pooling and depthwise convolution.

mod depthwise;
mod pool;
mod window;

pub(crate) use depthwise::depthwise;
pub(crate) use pool::{arg_pool, pool};
pub(super) use window::{define_window, positions_per_thread, result_lengths};
