//! Element types, and the Rust types that stand for them.

use std::fmt;

use half::{bf16, f16};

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
}

impl DType {
    /// The size of one element in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is an integer type. `Bool` is not.
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// Whether the type has negative values.
    pub fn is_signed(self) -> bool {
        self.is_float() || matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The type in which kernels compute on this one: 16-bit floats are only a way to store `f32`.
    pub fn arithmetic(self) -> Self {
        if matches!(self, Self::F16 | Self::BF16) {
            Self::F32
        } else {
            self
        }
    }

    /// The least and the greatest value. For floats these are the infinities.
    pub fn range(self) -> (Scalar, Scalar) {
        let bits = 8 * self.size();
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

/// A Rust type that a tensor can hold. It is implemented for one type of each [`DType`].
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

/// Evaluates `$body` with `$T` standing for the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T, $body,
            F16 half::f16, BF16 half::bf16, F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64,
            U8 u8, U16 u16, U32 u32, U64 u64, Bool bool)
    };
    ($dtype:expr, $T:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $rust;
                $body
            })*
        }
    };
}
pub(crate) use with_element;
