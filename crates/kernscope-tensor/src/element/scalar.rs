//! One value of any element type, and the rules for converting it.

use std::hash::{Hash, Hasher};
use std::{cmp::Ordering, fmt};

use half::{bf16, f16};

use super::narrow_float;
use crate::DType;

/// One value, wide enough to hold an element of any [`DType`] exactly. Booleans are 0 and 1.
///
/// Equality and hashing go by bit pattern, so that a scalar can be part of a cache key. Use
/// [`Scalar::compare`] for the numeric order.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    /// A floating-point value.
    Float(f64),
    /// An integer or a boolean.
    Int(i128),
}

impl Scalar {
    /// The nearest `f64`.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            Self::Int(value) => value as f64,
        }
    }

    /// The value truncated towards zero. NaN gives 0.
    #[inline]
    pub fn to_i128(self) -> i128 {
        match self {
            Self::Float(value) => value as i128,
            Self::Int(value) => value,
        }
    }

    /// Whether the value is anything but zero.
    #[inline]
    pub fn is_true(self) -> bool {
        self.to_f64() != 0.0
    }

    /// The numeric order, or `None` if either value is NaN.
    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(&b)),
            _ => self.to_f64().partial_cmp(&other.to_f64()),
        }
    }

    /// Converts to a value of `dtype`.
    ///
    /// Floats round to nearest. An integer wraps into a narrower integer type. A float is truncated
    /// and saturates at the ends of an integer type, where NaN becomes 0.
    ///
    /// Where a float type has no infinity, what is too large becomes NaN. Where it has no NaN either, that becomes
    /// the greatest magnitude, and NaN becomes the negative zero. In `f8e8m0`, ties round up, and what is not
    /// positive becomes NaN.
    #[inline]
    #[must_use]
    pub fn cast(self, dtype: DType) -> Self {
        match (dtype, self) {
            (DType::F64, _) => Self::Float(self.to_f64()),
            (DType::F32, Self::Float(value)) => (value as f32).into(),
            (DType::F32, Self::Int(value)) => (value as f32).into(),
            (DType::F16, _) => f16::from_f64(self.to_f64()).into(),
            (DType::BF16, _) => bf16::from_f64(self.to_f64()).into(),
            (DType::Bool, _) => self.is_true().into(),
            _ if dtype.is_float() => {
                let code = narrow_float::encode(dtype, self.to_f64() as f32);
                narrow_float::decode(dtype, code).into()
            }
            (_, Self::Float(_)) => {
                let (least, greatest) = dtype.range();
                Self::Int(self.to_i128().clamp(least.to_i128(), greatest.to_i128()))
            }
            (_, Self::Int(value)) => {
                let unused = 128 - dtype.bits();
                let high = value << unused;
                Self::Int(if dtype.is_signed() {
                    high >> unused
                } else {
                    (high as u128 >> unused) as i128
                })
            }
        }
    }

    /// Whether [`Scalar::cast`] keeps the value: exactly for integers, and short of overflow for floats.
    pub fn fits(self, dtype: DType) -> bool {
        let cast = self.cast(dtype);
        if dtype.is_float() {
            // A type that has only finite values hides an overflow.
            let overflows_from = dtype.greatest_finite() * (1.0 + dtype.epsilon());
            let is_finite = cast.to_f64().is_finite();
            is_finite == self.to_f64().is_finite()
                && (!is_finite || self.to_f64().abs() < overflows_from)
        } else {
            cast.compare(self) == Some(Ordering::Equal)
        }
    }

    /// The bit pattern of the value as an element of `dtype`, in the low bytes of the result.
    #[inline]
    pub fn to_bits(self, dtype: DType) -> u64 {
        match (dtype, self.cast(dtype)) {
            (_, Self::Int(value)) if dtype.is_narrow() => value as u64 & ((1 << dtype.bits()) - 1),
            (_, Self::Float(value)) if dtype.is_narrow() => {
                narrow_float::encode(dtype, value as f32).into()
            }
            (_, Self::Int(value)) => value as u64,
            (DType::F16, Self::Float(value)) => f16::from_f64(value).to_bits().into(),
            (DType::BF16, Self::Float(value)) => bf16::from_f64(value).to_bits().into(),
            (DType::F32, Self::Float(value)) => (value as f32).to_bits().into(),
            (_, Self::Float(value)) => value.to_bits(),
        }
    }

    fn identity(self) -> (bool, i128) {
        match self {
            Self::Float(value) => (true, value.to_bits().into()),
            Self::Int(value) => (false, value),
        }
    }
}

/// The value of an element of a narrow type.
pub(crate) fn decode_narrow(dtype: DType, code: u8) -> Scalar {
    if dtype.is_float() {
        narrow_float::decode(dtype, code).into()
    } else {
        Scalar::from(code).cast(dtype)
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            // A value that came from an f32 prints with the digits of an f32.
            Self::Float(value) if f64::from(value as f32) == value => {
                fmt::Debug::fmt(&(value as f32), f)
            }
            Self::Float(value) => fmt::Debug::fmt(&value, f),
            Self::Int(value) => fmt::Display::fmt(&value, f),
        }
    }
}

macro_rules! scalar_from {
    ($variant:ident: $($rust:ty),*) => {$(
        impl From<$rust> for Scalar {
            #[inline]
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

scalar_from!(Float: f16, bf16, f32, f64);
scalar_from!(Int: i8, i16, i32, i64, u8, u16, u32, u64, bool);

#[cfg(test)]
mod tests {
    use super::Scalar::{Float, Int};
    use super::*;

    #[test]
    fn casts_wrap_saturate_and_round() {
        let cases = [
            (Int(200), DType::I8, Int(-56)),
            (Int(-1), DType::U64, Int(u64::MAX.into())),
            (Int((1 << 53) + 1), DType::I64, Int((1 << 53) + 1)),
            (Float(-1.9), DType::I32, Int(-1)),
            (Float(300.0), DType::U8, Int(255)),
            (Float(f64::NAN), DType::I64, Int(0)),
            (Float(f64::NAN), DType::Bool, Int(1)),
            (Float(70000.0), DType::F16, Float(f64::INFINITY)),
            (Int(2049), DType::F16, Float(2048.0)),
            (Int(9), DType::I4, Int(-7)),
            (Float(9.0), DType::U2, Int(3)),
            (Int(5), DType::F4E2M1, Float(4.0)),
        ];
        for (value, dtype, expected) in cases {
            assert_eq!(value.cast(dtype), expected, "{value} as {dtype}");
        }
    }

    #[test]
    fn a_value_fits_when_only_precision_is_lost() {
        assert!(
            Float(0.1).fits(DType::F16)
                && Float(f64::NAN).fits(DType::F32)
                && Float(3.0).fits(DType::U8)
        );
        assert!(
            !Float(1e39).fits(DType::F32)
                && !Float(0.5).fits(DType::I32)
                && !Int(2).fits(DType::Bool)
                && !Float(100.0).fits(DType::F4E2M1)
        );
    }
}
