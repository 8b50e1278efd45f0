//! Scalar expressions: the bodies of elementwise kernels and of epilogues.

use kernscope_tensor::{DType, Result, Scalar, ensure, error};

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($arity:literal, $domain:ident),)*) => {
        /// A function of scalars.
        ///
        /// The arguments have one type, which is also the result's unless the function is a test.
        /// Integer arithmetic wraps. NaN propagates through everything but tests and selection.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Function {
            $($(#[$doc])* $name,)*
            /// Converts as [`Scalar::cast`] does.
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
    Abs(1, Numbers),
    /// The negation.
    Neg(1, Numbers),
    /// -1, 0 or 1.
    Sign(1, Numbers),
    /// The greater of the argument and zero.
    Relu(1, Numbers),
    /// Rounds down.
    Floor(1, Floats),
    /// Rounds up.
    Ceil(1, Floats),
    /// Rounds to the nearest integer, and ties to even.
    Round(1, Floats),
    /// The square root.
    Sqrt(1, Floats),
    /// `e` to the power of the argument.
    Exp(1, Floats),
    /// The natural logarithm.
    Log(1, Floats),
    /// `exp(x) - 1`, accurate near zero.
    Expm1(1, Floats),
    /// `log(1 + x)`, accurate near zero.
    Log1p(1, Floats),
    /// The sine.
    Sin(1, Floats),
    /// The cosine.
    Cos(1, Floats),
    /// The inverse sine.
    Asin(1, Floats),
    /// The inverse cosine.
    Acos(1, Floats),
    /// The inverse tangent.
    Atan(1, Floats),
    /// The hyperbolic sine.
    Sinh(1, Floats),
    /// The hyperbolic cosine.
    Cosh(1, Floats),
    /// The hyperbolic tangent.
    Tanh(1, Floats),
    /// The inverse hyperbolic sine.
    Asinh(1, Floats),
    /// The inverse hyperbolic cosine.
    Acosh(1, Floats),
    /// The inverse hyperbolic tangent.
    Atanh(1, Floats),
    /// `1 / (1 + exp(-x))`.
    Sigmoid(1, Floats),
    /// The error function.
    Erf(1, Floats),
    /// `x (1 + erf(x / √2)) / 2`.
    Gelu(1, Floats),
    /// Tests for NaN.
    IsNan(1, Floats),
    /// Tests for either infinity.
    IsInf(1, Floats),
    /// Logical or bitwise negation.
    Not(1, Bits),
    /// The sum.
    Add(2, Numbers),
    /// The difference.
    Sub(2, Numbers),
    /// The product.
    Mul(2, Numbers),
    /// The quotient. For integers it is truncated, and 0 if the divisor is 0.
    Div(2, Numbers),
    /// The remainder, with the dividend's sign. For integers it is 0 if the divisor is 0.
    Rem(2, Numbers),
    /// The first argument to the power of the second. For integers it is truncated.
    Pow(2, Numbers),
    /// The lesser argument.
    Minimum(2, Any),
    /// The greater argument.
    Maximum(2, Any),
    /// Tests for equality.
    Equal(2, Any),
    /// Tests for inequality, which holds for NaN.
    NotEqual(2, Any),
    /// Tests whether the first argument is less.
    Less(2, Any),
    /// Tests whether the first argument is less or equal.
    LessEqual(2, Any),
    /// Tests whether the first argument is greater.
    Greater(2, Any),
    /// Tests whether the first argument is greater or equal.
    GreaterEqual(2, Any),
    /// Logical or bitwise and.
    And(2, Bits),
    /// Logical or bitwise or.
    Or(2, Bits),
    /// Logical or bitwise exclusive or.
    Xor(2, Bits),
    /// Moves the bits up. A count that is negative or past the type's width shifts them all out.
    ShiftLeft(2, Integers),
    /// Moves the bits down and keeps the sign. A count that is negative or past the width shifts all out.
    ShiftRight(2, Integers),
    /// The second argument where the first, a boolean, is true, and the third elsewhere.
    Select(3, Any),
}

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

/// An argument of a [`Term`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arg {
    /// The element of this input.
    Input(usize),
    /// The value of this earlier term.
    Term(usize),
    /// A value of this type. Kernels receive it at run time, so a new value compiles nothing.
    Constant(Scalar, DType),
}

/// One application of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// The function.
    pub function: Function,
    /// Its arguments.
    pub args: Vec<Arg>,
}

/// A list of terms, each of which may use earlier ones. The last is the result; with none, input 0 is.
///
/// Terms of a 16-bit float type are computed in `f32`. Only a cast and the final store round them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr(Vec<Term>);

impl Expr {
    /// The expression that returns input 0.
    pub const IDENTITY: Self = Self(Vec::new());

    /// The expression that applies one function.
    pub fn new(function: Function, args: impl Into<Vec<Arg>>) -> Self {
        Self(vec![Term {
            function,
            args: args.into(),
        }])
    }

    /// The expression that applies one function to input 0.
    pub fn unary(function: Function) -> Self {
        Self::new(function, [Arg::Input(0)])
    }

    /// Applies a function to this expression's result, as first argument, and one more argument.
    #[must_use]
    pub fn then(mut self, function: Function, other: Arg) -> Self {
        let args = vec![self.result(), other];
        self.0.push(Term { function, args });
        self
    }

    /// This expression with the result of `first` as its input 0. Their other inputs are the same ones.
    #[must_use]
    pub fn after(&self, mut first: Self) -> Self {
        let result = first.result();
        first.append(self, |input| {
            if input == 0 {
                result
            } else {
                Arg::Input(input)
            }
        });
        first
    }

    /// The number of inputs, up to the last one that it uses.
    pub fn arity(&self) -> usize {
        let count = |arg: &Arg| {
            if let Arg::Input(index) = *arg {
                index.saturating_add(1)
            } else {
                1
            }
        };
        self.0
            .iter()
            .flat_map(|term| &term.args)
            .map(count)
            .max()
            .unwrap_or(1)
    }

    /// The terms, in the order of evaluation.
    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    /// The argument that stands for the result.
    pub fn result(&self) -> Arg {
        self.0.len().checked_sub(1).map_or(Arg::Input(0), Arg::Term)
    }

    /// The type of each term, and last that of the result.
    pub fn types(&self, inputs: &[DType]) -> Result<(Vec<DType>, DType)> {
        let mut terms = Vec::with_capacity(self.0.len());
        for term in &self.0 {
            let args = term
                .args
                .iter()
                .map(|arg| arg.dtype(inputs, &terms))
                .collect::<Result<Vec<_>>>()?;
            terms.push(term.function.result_type(&args)?);
        }
        let result = self.result().dtype(inputs, &terms)?;
        Ok((terms, result))
    }

    /// This expression with each input replaced by what `replacement` gives for its index.
    #[must_use]
    pub fn rebind(&self, replacement: impl Fn(usize) -> Arg) -> Self {
        let mut rebound = Self::IDENTITY;
        rebound.append(self, replacement);
        rebound
    }

    /// This expression with another value for each of its constants.
    #[must_use]
    pub fn with_constants(&self, mut replacement: impl FnMut(Scalar, DType) -> Scalar) -> Self {
        let mut changed = self.clone();
        for arg in changed.0.iter_mut().flat_map(|term| &mut term.args) {
            if let Arg::Constant(value, dtype) = arg {
                *value = replacement(*value, *dtype);
            }
        }
        changed
    }

    /// Adds the terms of `other`, with its inputs replaced, and returns what stands for its result.
    pub fn append(&mut self, other: &Self, replacement: impl Fn(usize) -> Arg) -> Arg {
        let shift = self.0.len();
        let translate = |arg: &Arg| match *arg {
            Arg::Input(index) => replacement(index),
            Arg::Term(index) => Arg::Term(index + shift),
            constant => constant,
        };
        let moved = |term: &Term| Term {
            function: term.function,
            args: term.args.iter().map(translate).collect(),
        };
        self.0.extend(other.0.iter().map(moved));
        translate(&other.result())
    }
}

impl Arg {
    /// The argument's type, given those of the inputs and of the earlier terms.
    pub fn dtype(&self, inputs: &[DType], terms: &[DType]) -> Result<DType> {
        match *self {
            Self::Input(index) => inputs.get(index).copied(),
            Self::Term(index) => terms.get(index).copied(),
            Self::Constant(_, dtype) => Some(dtype),
        }
        .ok_or_else(|| {
            error!(
                Invalid,
                "the expression uses {self:?}, which does not exist"
            )
        })
    }
}
