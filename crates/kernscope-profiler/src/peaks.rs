//! What a device can do at best.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::rate;

/// The measured limits of a device, which are the roofs of its roofline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Peaks {
    /// Arithmetic in `f32`.
    pub flops_per_second: f64,
    /// Arithmetic in `f16` matmuls, if the device has that type.
    pub f16_flops_per_second: Option<f64>,
    /// Reads and writes of its memory.
    pub bytes_per_second: f64,
    /// What one more dispatch adds to a run, however little it does.
    pub dispatch_ms: f64,
    /// The time that timestamps give for such a dispatch, if the device has them. No kernel reads as less.
    pub floor_ms: Option<f64>,
    /// Whether the machine was busy or the measurements disagreed, so that the device may be faster than this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsteady: bool,
}

impl Peaks {
    /// Peaks with nothing known of `f16` or of timestamps.
    pub fn new(flops_per_second: f64, bytes_per_second: f64, dispatch_ms: f64) -> Self {
        Self {
            flops_per_second,
            bytes_per_second,
            dispatch_ms,
            ..Self::default()
        }
    }

    /// Whether a time can be worked out from them. Those of an edited file may be zero.
    pub fn are_usable(&self) -> bool {
        let is_usable = |rate: f64| rate.is_finite() && rate > 0.0;
        is_usable(self.flops_per_second)
            && is_usable(self.bytes_per_second)
            && self.f16_flops_per_second.is_none_or(is_usable)
            && self.dispatch_ms >= 0.0
    }
}

impl fmt::Display for Peaks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in f32, ", rate(self.flops_per_second, "FLOP/s"))?;
        if let Some(half) = self.f16_flops_per_second {
            write!(f, "{} in f16, ", rate(half, "FLOP/s"))?;
        }
        write!(f, "{}, ", rate(self.bytes_per_second, "B/s"))?;
        write!(f, "{:.1} µs a dispatch", 1e3 * self.dispatch_ms)?;
        if self.unsteady {
            f.write_str(" (not steady)")?;
        }
        Ok(())
    }
}
