//! The functions of scalars from which expressions are made.

use kernscope_tensor::{DType, Result, ensure};

/// Declares [`Function`]. Each row gives the number of arguments, their types, and whether the result is exact.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($arity:literal, $domain:ident, $accuracy:ident),)*) => {
        /// A function of scalars.
        ///
        /// The arguments have one type, which is also the result's unless the function is a test.
        /// Integer arithmetic wraps. NaN propagates through everything but tests and selection.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($(#[$doc])* $name,)*
            /// Converts as [`Scalar::cast`](kernscope_tensor::Scalar::cast) does.
            Cast(DType),
        }

        impl Function {
            pub(super) const NAMES: &[&str] = &[$(stringify!($name),)* "Cast"];

            /// The name that profiles show.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Cast(_) => "Cast",
                }
            }

            /// Whether every correct kernel gives the same bits.
            pub fn is_exact(self) -> bool {
                match self {
                    $(Self::$name => Accuracy::$accuracy == Accuracy::Exact,)*
                    Self::Cast(target) => !target.is_float(),
                }
            }

            fn signature(self) -> (usize, Domain) {
                match self {
                    $(Self::$name => ($arity, Domain::$domain),)*
                    Self::Cast(_) => (1, Domain::Any),
                }
            }
        }
    };
}

functions! {
    /// The magnitude.
    Abs(1, Numbers, Exact),
    /// The negation.
    Neg(1, Numbers, Exact),
    /// -1, 0 or 1.
    Sign(1, Numbers, Exact),
    /// The greater of the argument and zero.
    Relu(1, Numbers, Exact),
    /// Rounds down.
    Floor(1, Floats, Exact),
    /// Rounds up.
    Ceil(1, Floats, Exact),
    /// Rounds to the nearest integer, and ties to even.
    Round(1, Floats, Exact),
    /// The square root.
    Sqrt(1, Floats, Rounded),
    /// `e` to the power of the argument.
    Exp(1, Floats, Rounded),
    /// The natural logarithm.
    Log(1, Floats, Rounded),
    /// `exp(x) - 1`, accurate near zero.
    Expm1(1, Floats, Rounded),
    /// `log(1 + x)`, accurate near zero.
    Log1p(1, Floats, Rounded),
    /// The sine.
    Sin(1, Floats, Rounded),
    /// The cosine.
    Cos(1, Floats, Rounded),
    /// The inverse sine.
    Asin(1, Floats, Rounded),
    /// The inverse cosine.
    Acos(1, Floats, Rounded),
    /// The inverse tangent.
    Atan(1, Floats, Rounded),
    /// The hyperbolic sine.
    Sinh(1, Floats, Rounded),
    /// The hyperbolic cosine.
    Cosh(1, Floats, Rounded),
    /// The hyperbolic tangent.
    Tanh(1, Floats, Rounded),
    /// The inverse hyperbolic sine.
    Asinh(1, Floats, Rounded),
    /// The inverse hyperbolic cosine.
    Acosh(1, Floats, Rounded),
    /// The inverse hyperbolic tangent.
    Atanh(1, Floats, Rounded),
    /// `1 / (1 + exp(-x))`.
    Sigmoid(1, Floats, Rounded),
    /// The error function.
    Erf(1, Floats, Rounded),
    /// `x (1 + erf(x / √2)) / 2`.
    Gelu(1, Floats, Rounded),
    /// Tests for NaN.
    IsNan(1, Floats, Exact),
    /// Tests for either infinity.
    IsInf(1, Floats, Exact),
    /// Logical or bitwise negation.
    Not(1, Bits, Exact),
    /// The sum.
    Add(2, Numbers, Rounded),
    /// The difference.
    Sub(2, Numbers, Rounded),
    /// The product.
    Mul(2, Numbers, Rounded),
    /// The quotient. For integers it is truncated, and 0 if the divisor is 0.
    Div(2, Numbers, Rounded),
    /// The remainder, with the dividend's sign. For integers it is 0 if the divisor is 0.
    Rem(2, Numbers, Rounded),
    /// The first argument to the power of the second. For integers it is truncated.
    Pow(2, Numbers, Rounded),
    /// The lesser argument.
    Minimum(2, Any, Exact),
    /// The greater argument.
    Maximum(2, Any, Exact),
    /// Tests for equality.
    Equal(2, Any, Exact),
    /// Tests for inequality, which holds for NaN.
    NotEqual(2, Any, Exact),
    /// Tests whether the first argument is less.
    Less(2, Any, Exact),
    /// Tests whether the first argument is less or equal.
    LessEqual(2, Any, Exact),
    /// Tests whether the first argument is greater.
    Greater(2, Any, Exact),
    /// Tests whether the first argument is greater or equal.
    GreaterEqual(2, Any, Exact),
    /// Logical or bitwise and.
    And(2, Bits, Exact),
    /// Logical or bitwise or.
    Or(2, Bits, Exact),
    /// Logical or bitwise exclusive or.
    Xor(2, Bits, Exact),
    /// Moves the bits up. A count that is negative or past the type's width shifts them all out.
    ShiftLeft(2, Integers, Exact),
    /// Moves the bits down and keeps the sign. A count that is negative or past the width shifts all out.
    ShiftRight(2, Integers, Exact),
    /// The second argument where the first, a boolean, is true, and the third elsewhere.
    Select(3, Any, Exact),
}

#[derive(PartialEq)]
enum Accuracy {
    Exact,
    Rounded,
}

/// The types for which a function is defined.
enum Domain {
    Any,
    Numbers,
    Floats,
    Integers,
    Bits,
}

impl Function {
    /// The result's type for arguments of these types.
    pub fn result_type(self, args: &[DType]) -> Result<DType> {
        let name = self.name();
        let (arity, domain) = self.signature();
        ensure!(
            args.len() == arity,
            "{name} takes {arity} arguments, not {}",
            args.len()
        );
        let values = if self == Self::Select {
            ensure!(
                args[0] == DType::Bool,
                "the condition is {}, not bool",
                args[0]
            );
            &args[1..]
        } else {
            args
        };
        let dtype = values[0];
        let last = values[values.len() - 1];
        ensure!(
            dtype == last,
            "types differ: {dtype} and {last}; cast one of them"
        );
        let defined = match domain {
            Domain::Any => true,
            Domain::Numbers => dtype != DType::Bool,
            Domain::Floats => dtype.is_float(),
            Domain::Integers => dtype.is_integer(),
            Domain::Bits => !dtype.is_float(),
        };
        ensure!(defined, "{name} is not defined for {dtype}");
        Ok(match self {
            Self::Cast(target) => target,
            Self::IsNan | Self::IsInf | Self::Equal | Self::NotEqual => DType::Bool,
            Self::Less | Self::LessEqual | Self::Greater | Self::GreaterEqual => DType::Bool,
            _ => dtype,
        })
    }
}
