//! What a conversion knows of each value of a graph.

use kernscope_tensor::DType;

use crate::port::Port;

/// The type of a value, as far as precision concerns it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ValueType {
    /// The type of its elements, if they are floats of 16 or 32 bits.
    pub(super) float: Option<DType>,
    pub(super) is_sequence: bool,
    pub(super) is_optional: bool,
}

impl ValueType {
    /// A tensor of integers, booleans or doubles.
    pub(super) const OTHER: Self = Self {
        float: None,
        is_sequence: false,
        is_optional: false,
    };

    pub(super) fn tensor(dtype: DType) -> Self {
        let is_converted = matches!(dtype, DType::F16 | DType::BF16 | DType::F32);
        Self {
            float: is_converted.then_some(dtype),
            ..Self::OTHER
        }
    }

    /// The type of a port whose elements are of `dtype`.
    pub(super) fn of_port(port: &Port, dtype: DType) -> Self {
        Self {
            is_sequence: port.is_sequence,
            is_optional: port.is_optional,
            ..Self::tensor(dtype)
        }
    }

    pub(super) fn in_sequence(self) -> Self {
        Self {
            is_sequence: true,
            ..self
        }
    }

    pub(super) fn element(self) -> Self {
        Self {
            is_sequence: false,
            ..self
        }
    }

    pub(super) fn is_container(self) -> bool {
        self.is_sequence || self.is_optional
    }

    /// Its float type, if it is a single tensor, which is all that a `Cast` takes.
    pub(super) fn castable(self) -> Option<DType> {
        self.float.filter(|_| !self.is_container())
    }
}

/// What a value's floats are computed from. That tells what `f16` would do to it on inputs that were never tried.
///
/// Where two meet, as the results of two branches do, the greater counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Provenance {
    /// Only integers, scalars and vectors, as positions, angles and sizes are. `f16` cannot count past 2048.
    Exact,
    /// A float input or a matrix of weights.
    Data,
    /// An epsilon that is zero in `f16`.
    Tiny,
    /// A constant that is infinite in `f16`, such as a mask of the lowest `f32`.
    Huge,
}

/// A value of the source file, and what stands for it in the converted one.
#[derive(Clone)]
pub(super) struct ConvertedValue {
    /// Its name in the converted file.
    pub(super) name: String,
    pub(super) declared: ValueType,
    /// Its type in the converted file.
    pub(super) held: ValueType,
    pub(super) provenance: Provenance,
    /// Its number among the file's constants, if it is one.
    pub(super) constant: Option<usize>,
}

impl ConvertedValue {
    /// A value that is no constant, and that keeps its type.
    pub(super) fn unchanged(name: &str, ty: ValueType) -> Self {
        Self {
            name: name.to_owned(),
            declared: ty,
            held: ty,
            provenance: Provenance::Data,
            constant: None,
        }
    }

    /// A result of a node.
    pub(super) fn computed(
        name: &str,
        declared: ValueType,
        held: ValueType,
        provenance: Provenance,
    ) -> Self {
        Self {
            held,
            provenance,
            ..Self::unchanged(name, declared)
        }
    }
}

/// The types in which a node computes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arithmetic {
    /// `f16` in place of `f32`.
    Narrowed,
    Declared,
    /// `f32` in place of a 16-bit float.
    Widened,
}

impl Arithmetic {
    /// The type that takes the place of a declared one.
    pub(super) fn of(self, declared: ValueType) -> ValueType {
        match (self, declared.castable()) {
            (Self::Narrowed, Some(DType::F32)) => ValueType::tensor(DType::F16),
            (Self::Widened, Some(_)) => ValueType::tensor(DType::F32),
            _ => declared,
        }
    }
}
