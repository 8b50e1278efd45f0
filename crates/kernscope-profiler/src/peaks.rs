//! What a device can do at best.

use serde::{Deserialize, Serialize};

/// The measured limits of a device, which are the roofs of its roofline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Peaks {
    /// Arithmetic in `f32`.
    pub flops_per_second: f64,
    /// Arithmetic in products of `f16`, if the device has that type.
    pub f16_flops_per_second: Option<f64>,
    /// Reads and writes of its memory.
    pub bytes_per_second: f64,
    /// What one more dispatch adds to a run, however little it does.
    pub dispatch_ms: f64,
    /// The time that timestamps give for such a dispatch, if the device has them. No kernel reads as less.
    pub floor_ms: Option<f64>,
}
