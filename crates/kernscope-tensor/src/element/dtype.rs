//! Element types, and the Rust types that stand for them.

use std::fmt;

use half::{bf16, f16};

use super::narrow_float;
use crate::Scalar;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// A signed byte.
    I8,
    /// A signed 16-bit integer.
    I16,
    /// A signed 32-bit integer.
    I32,
    /// A signed 64-bit integer.
    I64,
    /// An unsigned byte.
    U8,
    /// An unsigned 16-bit integer.
    U16,
    /// An unsigned 32-bit integer.
    U32,
    /// An unsigned 64-bit integer.
    U64,
    /// One byte that is 0 or 1.
    Bool,
    /// An 8-bit float with 4 bits of exponent. It reaches 448, and has NaN but no infinity.
    F8E4M3FN,
    /// An 8-bit float with 4 bits of exponent. It reaches 240, and has NaN in place of a negative zero.
    F8E4M3FNUZ,
    /// An 8-bit float with 5 bits of exponent: the upper half of an `f16`.
    F8E5M2,
    /// An 8-bit float with 5 bits of exponent. It reaches 57,344, and has NaN in place of a negative zero.
    F8E5M2FNUZ,
    /// A power of two from 2^-127 to 2^127, or NaN.
    F8E8M0,
    /// A 6-bit float that reaches 7.5. It has only finite values.
    F6E2M3,
    /// A 6-bit float that reaches 28. It has only finite values.
    F6E3M2,
    /// A 4-bit float that reaches 6. It has only finite values.
    F4E2M1,
    /// A signed 4-bit integer.
    I4,
    /// An unsigned 4-bit integer.
    U4,
    /// A signed 2-bit integer.
    I2,
    /// An unsigned 2-bit integer.
    U2,
}

impl DType {
    /// The size of one element in bytes. An element of fewer than eight bits lies in the low bits of a byte.
    #[inline]
    pub fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// The size of one element in bits.
    #[inline]
    pub fn bits(self) -> usize {
        match self {
            Self::I2 | Self::U2 => 2,
            Self::I4 | Self::U4 | Self::F4E2M1 => 4,
            Self::F6E2M3 | Self::F6E3M2 => 6,
            Self::I8 | Self::U8 | Self::Bool | Self::F8E8M0 => 8,
            Self::F8E4M3FN | Self::F8E4M3FNUZ | Self::F8E5M2 | Self::F8E5M2FNUZ => 8,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 16,
            Self::F32 | Self::I32 | Self::U32 => 32,
            Self::F64 | Self::I64 | Self::U64 => 64,
        }
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub fn is_float(self) -> bool {
        !self.is_integer() && self != Self::Bool
    }

    /// Whether this is an integer type. `Bool` is not.
    #[inline]
    pub fn is_integer(self) -> bool {
        let is_unsigned = matches!(
            self,
            Self::U2 | Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64
        );
        is_unsigned || self.is_signed_integer()
    }

    /// Whether the type has negative values.
    #[inline]
    pub fn is_signed(self) -> bool {
        self.is_signed_integer() || (self.is_float() && self != Self::F8E8M0)
    }

    #[inline]
    fn is_signed_integer(self) -> bool {
        matches!(
            self,
            Self::I2 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64
        )
    }

    /// Whether this is a float of at most 8 bits or an integer of fewer. Rust has no such types, so a tensor of them
    /// is made and read through a cast, or as [`Scalar`]s.
    #[inline]
    pub fn is_narrow(self) -> bool {
        self.bits() < 8 || (self.bits() == 8 && self.is_float())
    }

    /// The type in which kernels compute on this one: smaller floats are only a way to store `f32`.
    #[inline]
    pub fn arithmetic(self) -> Self {
        if self.is_float() && self.bits() < 32 {
            Self::F32
        } else {
            self
        }
    }

    /// The type itself if NumPy has it, and otherwise the one of `f32`, `i8` and `u8` that holds all its values.
    pub fn for_numpy(self) -> Self {
        match self {
            Self::I2 | Self::I4 => Self::I8,
            Self::U2 | Self::U4 => Self::U8,
            Self::F16 => self,
            _ => self.arithmetic(),
        }
    }

    /// The greatest finite value, as the nearest `f64`.
    pub fn greatest_finite(self) -> f64 {
        match self {
            Self::F16 => f16::MAX.to_f64(),
            Self::BF16 => bf16::MAX.to_f64(),
            Self::F32 => f32::MAX.into(),
            Self::F64 => f64::MAX,
            _ if self.is_float() => narrow_float::greatest(self).into(),
            _ => self.range().1.to_f64(),
        }
    }

    /// The distance from 1 to the next float. It is 0 for any other type.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::F16 => f16::EPSILON.to_f64(),
            Self::BF16 => bf16::EPSILON.to_f64(),
            Self::F32 => f32::EPSILON.into(),
            Self::F64 => f64::EPSILON,
            _ if self.is_float() => 1.0 / f64::from(1 << narrow_float::mantissa_bits(self)),
            _ => 0.0,
        }
    }

    /// The least and the greatest value. For floats these are the infinities.
    pub fn range(self) -> (Scalar, Scalar) {
        let bits = self.bits();
        match self {
            Self::Bool => (Scalar::Int(0), Scalar::Int(1)),
            _ if self.is_float() => (
                Scalar::Float(f64::NEG_INFINITY),
                Scalar::Float(f64::INFINITY),
            ),
            _ if self.is_signed() => (
                Scalar::Int(-1 << (bits - 1)),
                Scalar::Int((1 << (bits - 1)) - 1),
            ),
            _ => (Scalar::Int(0), Scalar::Int((1 << bits) - 1)),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A Rust type that a tensor can hold. There is one for each [`DType`] that is not
/// [narrow](DType::is_narrow).
pub trait Element: bytemuck::NoUninit + Into<Scalar> + Send + Sync + sealed::Decode {
    /// The element type that this Rust type stands for.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    pub trait Decode {
        /// Reads one element from exactly its bytes, which need not be aligned.
        fn decode(bytes: &[u8]) -> Self;
    }
}

macro_rules! numeric_elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Decode for $rust {
            #[inline]
            fn decode(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(bytes)
            }
        }
    )*};
}

numeric_elements!(
    f16 => F16, bf16 => BF16, f32 => F32, f64 => F64, i8 => I8, i16 => I16, i32 => I32, i64 => I64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64
);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Decode for bool {
    fn decode(bytes: &[u8]) -> Self {
        bytes != [0]
    }
}

/// Evaluates `$body` with `$T` standing for the Rust type of `$dtype`, or `$narrow` if it has none.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr, narrow => $narrow:expr) => {
        with_element!($dtype, $T, $body, $narrow,
            F16 half::f16, BF16 half::bf16, F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64,
            U8 u8, U16 u16, U32 u32, U64 u64, Bool bool)
    };
    ($dtype:expr, $T:ident, $body:expr, $narrow:expr, $($variant:ident $rust:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $rust;
                $body
            })*
            _ => $narrow,
        }
    };
}
pub(crate) use with_element;
