//! The encodings of the floats of 8, 6 and 4 bits, as ONNX and the OCP's microscaling formats define them.

use crate::DType;

const F32_MANTISSA_BITS: u32 = 23;
const F32_BIAS: u32 = 127;

/// The bits of 2^-127, the least `f8e8m0`, which as an `f32` is subnormal.
const LEAST_POWER_BITS: u32 = 1 << 22;
const POWER_NAN: u8 = 0xff;

/// A float with a sign, an exponent and a mantissa. That is every narrow one but `f8e8m0`.
#[derive(Clone, Copy)]
struct FloatFormat {
    sign_bit: u8,
    mantissa_bits: u32,
    bias: u32,
    non_finite: NonFinite,
}

/// Which codes of a format are not numbers.
#[derive(Clone, Copy, PartialEq)]
enum NonFinite {
    /// The greatest exponent marks the infinities and the NaNs.
    AsInIeee,
    /// The greatest magnitude is NaN.
    GreatestIsNan,
    /// The code of the negative zero is NaN.
    NegativeZeroIsNan,
    None,
}

/// The value of a code of a narrow float.
pub(crate) fn decode(dtype: DType, code: u8) -> f32 {
    match FloatFormat::of(dtype) {
        Some(format) => format.decode(code),
        None => decode_power(code),
    }
}

/// The code of the nearest value of a narrow float. [`Scalar::cast`](crate::Scalar::cast) has the rules.
pub(crate) fn encode(dtype: DType, value: f32) -> u8 {
    match FloatFormat::of(dtype) {
        Some(format) => format.encode(value),
        None => encode_power(value),
    }
}

/// The greatest finite value of a narrow float.
pub(crate) fn greatest(dtype: DType) -> f32 {
    let code = FloatFormat::of(dtype).map_or(POWER_NAN - 1, FloatFormat::greatest_code);
    decode(dtype, code)
}

/// The number of bits in the mantissa of a narrow float.
pub(crate) fn mantissa_bits(dtype: DType) -> u32 {
    FloatFormat::of(dtype).map_or(0, |format| format.mantissa_bits)
}

fn decode_power(code: u8) -> f32 {
    match code {
        0 => f32::from_bits(LEAST_POWER_BITS),
        POWER_NAN => f32::NAN,
        _ => f32::from_bits(u32::from(code) << F32_MANTISSA_BITS),
    }
}

fn encode_power(value: f32) -> u8 {
    if !value.is_finite() || value <= 0.0 {
        return POWER_NAN;
    }
    let bits = value.to_bits();
    if !value.is_normal() {
        return u8::from(bits >= LEAST_POWER_BITS + LEAST_POWER_BITS / 2);
    }
    let half_step = 1 << (F32_MANTISSA_BITS - 1);
    ((bits + half_step) >> F32_MANTISSA_BITS) as u8
}

impl FloatFormat {
    fn of(dtype: DType) -> Option<Self> {
        let (mantissa_bits, bias, non_finite) = match dtype {
            DType::F8E4M3FN => (3, 7, NonFinite::GreatestIsNan),
            DType::F8E4M3FNUZ => (3, 8, NonFinite::NegativeZeroIsNan),
            DType::F8E5M2 => (2, 15, NonFinite::AsInIeee),
            DType::F8E5M2FNUZ => (2, 16, NonFinite::NegativeZeroIsNan),
            DType::F6E2M3 => (3, 1, NonFinite::None),
            DType::F6E3M2 => (2, 3, NonFinite::None),
            DType::F4E2M1 => (1, 1, NonFinite::None),
            _ => return None,
        };
        Some(Self {
            sign_bit: 1 << (dtype.bits() - 1),
            mantissa_bits,
            bias,
            non_finite,
        })
    }

    fn greatest_code(self) -> u8 {
        let all_ones = self.sign_bit - 1;
        match self.non_finite {
            NonFinite::AsInIeee => all_ones - (1 << self.mantissa_bits),
            NonFinite::GreatestIsNan => all_ones - 1,
            NonFinite::NegativeZeroIsNan | NonFinite::None => all_ones,
        }
    }

    /// What the bits of an `f32` exceed those of a normal code by, once their mantissas are aligned.
    fn exponent_offset(self) -> u32 {
        (F32_BIAS - self.bias) << F32_MANTISSA_BITS
    }

    fn decode(self, code: u8) -> f32 {
        if self.non_finite == NonFinite::NegativeZeroIsNan && code == self.sign_bit {
            return f32::NAN;
        }
        let magnitude = code & (self.sign_bit - 1);
        let is_infinity =
            self.non_finite == NonFinite::AsInIeee && magnitude == self.greatest_code() + 1;
        let size = if is_infinity {
            f32::INFINITY
        } else if magnitude > self.greatest_code() {
            f32::NAN
        } else if magnitude >> self.mantissa_bits == 0 {
            let steps_per_unit = 1_u32 << (self.bias + self.mantissa_bits - 1);
            f32::from(magnitude) / steps_per_unit as f32
        } else {
            let aligned = u32::from(magnitude) << (F32_MANTISSA_BITS - self.mantissa_bits);
            f32::from_bits(aligned + self.exponent_offset())
        };
        if code & self.sign_bit == 0 {
            size
        } else {
            -size
        }
    }

    fn encode(self, value: f32) -> u8 {
        let sign = if value.is_sign_negative() {
            self.sign_bit
        } else {
            0
        };
        if value.is_nan() {
            return match self.non_finite {
                NonFinite::AsInIeee | NonFinite::GreatestIsNan => sign | (self.sign_bit - 1),
                NonFinite::NegativeZeroIsNan | NonFinite::None => self.sign_bit,
            };
        }
        let magnitude = self.rounded_magnitude(value);
        let greatest = self.greatest_code();
        if magnitude > greatest.into() {
            return match self.non_finite {
                NonFinite::AsInIeee | NonFinite::GreatestIsNan => sign | (greatest + 1),
                NonFinite::NegativeZeroIsNan => self.sign_bit,
                NonFinite::None => sign | greatest,
            };
        }
        if magnitude == 0 && self.non_finite == NonFinite::NegativeZeroIsNan {
            return 0;
        }
        sign | magnitude as u8
    }

    /// The code for the value's magnitude, as if the exponent had no upper limit.
    fn rounded_magnitude(self, value: f32) -> u32 {
        let bits = value.abs().to_bits();
        let exponent = bits >> F32_MANTISSA_BITS;
        let least_normal_exponent = F32_BIAS + 1 - self.bias;
        let dropped = F32_MANTISSA_BITS - self.mantissa_bits;
        if exponent >= least_normal_exponent {
            return drop_bits(bits - self.exponent_offset(), dropped);
        }
        let leading_one = 1 << F32_MANTISSA_BITS;
        let significand = leading_one | (bits & (leading_one - 1));
        let shift = dropped + least_normal_exponent - exponent;
        drop_bits(significand, shift.min(31))
    }
}

/// Shifts right, rounding to nearest and ties to even.
fn drop_bits(bits: u32, count: u32) -> u32 {
    let is_odd = (bits >> count) & 1;
    (bits + (1 << (count - 1)) - 1 + is_odd) >> count
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each type with its least positive and its greatest finite value.
    const RANGES: [(DType, f32, f32); 7] = [
        (DType::F8E4M3FN, 1.0 / 512.0, 448.0),
        (DType::F8E4M3FNUZ, 1.0 / 1024.0, 240.0),
        (DType::F8E5M2, 1.0 / 65536.0, 57344.0),
        (DType::F8E5M2FNUZ, 1.0 / 131072.0, 57344.0),
        (DType::F6E2M3, 0.125, 7.5),
        (DType::F6E3M2, 0.0625, 28.0),
        (DType::F4E2M1, 0.5, 6.0),
    ];

    #[test]
    fn values_round_to_the_nearest_code_and_ties_to_the_even_one() {
        for (dtype, least, greatest_value) in RANGES {
            assert_eq!((decode(dtype, 1), greatest(dtype)), (least, greatest_value));
            for code in 0..encode(dtype, greatest_value) {
                let value = decode(dtype, code);
                let middle = value.midpoint(decode(dtype, code + 1));
                let values = [value, middle.next_down(), middle, middle.next_up()];
                let expected = [code, code, code.next_multiple_of(2), code + 1];
                assert_eq!(values.map(|value| encode(dtype, value)), expected);
                assert_eq!(decode(dtype, encode(dtype, -value)), -value);
            }
        }
    }

    #[test]
    fn overflow_gives_what_the_type_has() {
        let cases = [
            (DType::F8E4M3FN, 464.0, 448.0),
            (DType::F8E4M3FN, 465.0, f32::NAN),
            (DType::F8E4M3FNUZ, f32::NEG_INFINITY, f32::NAN),
            (DType::F8E5M2, -61440.0, f32::NEG_INFINITY),
            (DType::F8E5M2, f32::NAN, f32::NAN),
            (DType::F8E5M2FNUZ, -1e-30, 0.0),
            (DType::F4E2M1, f32::NEG_INFINITY, -6.0),
            (DType::F8E8M0, 3.0, 4.0),
            (DType::F8E8M0, 0.0, f32::NAN),
            (DType::F8E8M0, f32::MAX, f32::NAN),
        ];
        for (dtype, value, expected) in cases {
            let rounded = decode(dtype, encode(dtype, value));
            assert_eq!(rounded.to_string(), expected.to_string(), "{value} {dtype}");
        }
    }
}
