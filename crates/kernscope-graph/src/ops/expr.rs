//! Scalar expressions: the bodies of elementwise kernels and of epilogues.

use kernscope_tensor::{DType, Layout, Result, Scalar, TensorType, error};

use super::function::Function;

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
        let mut arity = 1;
        for arg in self.0.iter().flat_map(|term| &term.args) {
            if let Arg::Input(index) = *arg {
                arity = index.saturating_add(1).max(arity);
            }
        }
        arity
    }

    /// The terms, in the order of evaluation.
    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    /// The argument that stands for the result.
    pub fn result(&self) -> Arg {
        self.0.len().checked_sub(1).map_or(Arg::Input(0), Arg::Term)
    }

    /// The type of each term, and the type of the result.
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

    /// The result's type when the expression is applied to each element of `x`, with `others` broadcast to it.
    pub(super) fn infer_on(&self, x: TensorType, others: &[TensorType]) -> Result<TensorType> {
        let mut dtypes = vec![x.dtype];
        for other in others {
            Layout::contiguous(&other.shape).broadcast(&x.shape)?;
            dtypes.push(other.dtype);
        }
        let (_, dtype) = self.types(&dtypes)?;
        Ok(TensorType { dtype, ..x })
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
