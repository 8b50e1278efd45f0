//! Functions that are applied to each element.

use kernscope_tensor::{DType, Result, Scalar, bail, ensure};

use super::Tensor;
use crate::ops::{self, Arg, Expr, Function};

/// An argument of an elementwise function: a tensor, or a number that takes the tensors' element type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Operand {
    /// A tensor, which is broadcast against the other arguments.
    Tensor(Tensor),
    /// A number. It is an error if it does not fit the type, as 0.5 does not fit an integer.
    Scalar(Scalar),
}

impl From<Tensor> for Operand {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<&Tensor> for Operand {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(tensor.clone())
    }
}

impl<T: Into<Scalar>> From<T> for Operand {
    fn from(value: T) -> Self {
        Self::Scalar(value.into())
    }
}

macro_rules! unary {
    ($($method:ident $function:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&self) -> Result<Self> {
            Function::$function.apply(&[self.into()])
        }
    )*};
}

macro_rules! binary {
    ($($method:ident $function:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&self, other: impl Into<Operand>) -> Result<Self> {
            Function::$function.apply(&[self.into(), other.into()])
        }
    )*};
}

/// Elementwise functions. Tensors broadcast by NumPy's rules, and must have the same element type.
impl Tensor {
    unary! {
        abs Abs "The magnitude of each element.",
        neg Neg "The negation of each element; also written `-x`.",
        sign Sign "-1, 0 or 1 by the sign of each element.",
        relu Relu "Each element, or zero if that is greater.",
        floor Floor "Each element rounded down.",
        ceil Ceil "Each element rounded up.",
        round Round "Each element rounded to the nearest integer, with ties to even.",
        sqrt Sqrt "The square root of each element.",
        exp Exp "The exponential of each element.",
        log Log "The natural logarithm of each element.",
        expm1 Expm1 "`exp(x) - 1` of each element, accurate near zero.",
        log1p Log1p "`log(1 + x)` of each element, accurate near zero.",
        sin Sin "The sine of each element.",
        cos Cos "The cosine of each element.",
        asin Asin "The inverse sine of each element.",
        acos Acos "The inverse cosine of each element.",
        atan Atan "The inverse tangent of each element.",
        sinh Sinh "The hyperbolic sine of each element.",
        cosh Cosh "The hyperbolic cosine of each element.",
        tanh Tanh "The hyperbolic tangent of each element.",
        asinh Asinh "The inverse hyperbolic sine of each element.",
        acosh Acosh "The inverse hyperbolic cosine of each element.",
        atanh Atanh "The inverse hyperbolic tangent of each element.",
        sigmoid Sigmoid "The logistic function of each element.",
        erf Erf "The error function of each element.",
        gelu Gelu "The Gaussian error linear unit of each element, in its exact form.",
        is_nan IsNan "Where elements are NaN.",
        is_inf IsInf "Where elements are infinite.",
        not Not "The logical or bitwise negation of each element; also written `!x`.",
    }

    binary! {
        add Add "The sum; also written `a + b`.",
        sub Sub "The difference; also written `a - b`.",
        mul Mul "The elementwise product; also written `a * b`.",
        div Div "The quotient; also written `a / b`. For integers it is truncated, and 0 where `b` is 0.",
        rem Rem "The remainder, with the sign of `self`; also written `a % b`.",
        pow Pow "Each element to the power of `other`.",
        minimum Minimum "The lesser of each pair, or NaN if either is.",
        maximum Maximum "The greater of each pair, or NaN if either is.",
        eq Equal "Where `self` equals `other`.",
        ne NotEqual "Where `self` differs from `other`.",
        lt Less "Where `self` is less than `other`.",
        le LessEqual "Where `self` is at most `other`.",
        gt Greater "Where `self` is greater than `other`.",
        ge GreaterEqual "Where `self` is at least `other`.",
        and And "The logical or bitwise and; also written `a & b`.",
        or Or "The logical or bitwise or; also written `a | b`.",
        xor Xor "The logical or bitwise exclusive or; also written `a ^ b`.",
        shl ShiftLeft "The bits of each integer moved up by `other` places.",
        shr ShiftRight "The bits of each integer moved down by `other` places. The sign stays.",
    }

    /// Converts each element as [`Scalar::cast`] does.
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            Ok(self.clone())
        } else {
            Function::Cast(dtype).apply(&[self.into()])
        }
    }

    /// Reads the bits of each element as another type of the same size.
    #[track_caller]
    pub fn bitcast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            Ok(self.clone())
        } else {
            Self::single(ops::Bitcast { dtype }, &[self])
        }
    }

    /// The vector `start + i × delta` for each `i` below `count`, from two tensors of one element.
    #[track_caller]
    pub fn range(start: &Self, delta: &Self, count: usize) -> Result<Self> {
        Self::single(ops::Range { count }, &[start, delta])
    }

    /// Limits each element to `low..=high`. If `low` is the greater, all become `high`.
    #[track_caller]
    pub fn clamp(&self, low: impl Into<Operand>, high: impl Into<Operand>) -> Result<Self> {
        self.maximum(low)?.minimum(high)
    }

    /// Takes `chosen` where this boolean tensor is true and `otherwise` elsewhere. One must be a tensor.
    #[track_caller]
    pub fn select(
        &self,
        chosen: impl Into<Operand>,
        otherwise: impl Into<Operand>,
    ) -> Result<Self> {
        Function::Select.apply(&[self.into(), chosen.into(), otherwise.into()])
    }
}

impl Function {
    /// Applies the function to each element of the operands, which are broadcast together.
    #[track_caller]
    pub fn apply(self, operands: &[Operand]) -> Result<Tensor> {
        let name = self.name();
        // Numbers take the type of the first tensor, of which a selection's condition does not count.
        let conditions = if self == Self::Select { 1 } else { 0 };
        let mut values = operands.iter().skip(conditions);
        let Some(Operand::Tensor(typed)) = values.find(|value| matches!(value, Operand::Tensor(_)))
        else {
            bail!(
                Invalid,
                "{name}: no value is a tensor, so the result would have no type"
            );
        };
        let dtype = typed.dtype();
        let mut inputs = Vec::new();
        let mut args = Vec::with_capacity(operands.len());
        for operand in operands {
            args.push(match operand {
                Operand::Tensor(tensor) => {
                    inputs.push(tensor);
                    Arg::Input(inputs.len() - 1)
                }
                Operand::Scalar(value) => {
                    ensure!(
                        value.fits(dtype),
                        "{name}: {value} does not fit the tensor's type, {dtype}"
                    );
                    Arg::Constant(value.cast(dtype), dtype)
                }
            });
        }
        Tensor::single(Expr::new(self, args), &inputs)
    }
}
