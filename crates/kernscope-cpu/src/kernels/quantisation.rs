//! Quantisation to eight bits by the range of the data.

/// What ONNX's `DynamicQuantizeLinear` derives from a range. Its arithmetic is that of `f32`.
#[derive(Clone, Copy)]
pub(super) struct Quantisation {
    pub(super) scale: f32,
    pub(super) zero_point: u8,
}

impl Quantisation {
    /// The one that covers zero and all the values. Its scale is NaN if any of them is.
    pub(super) fn covering(values: &[f64]) -> Self {
        let mut least = 0.0_f32;
        let mut greatest = 0.0_f32;
        for &value in values {
            least = least.min(value as f32);
            greatest = greatest.max(value as f32);
        }
        let scale = if values.iter().any(|value| value.is_nan()) {
            f32::NAN
        } else if least == greatest {
            // The standard's formula would divide by zero. ONNX Runtime takes 1 too.
            1.0
        } else {
            (greatest - least) / 255.0
        };
        Self {
            scale,
            zero_point: (-least / scale).round_ties_even() as u8,
        }
    }

    /// Ties go to even before the shift. The cast saturates, and turns NaN into 0.
    pub(super) fn encode(self, value: f64) -> u8 {
        let multiples = (value as f32 / self.scale).round_ties_even();
        (multiples + f32::from(self.zero_point)) as u8
    }
}
