//! Rust's operators on tensors. Each returns a `Result`, so `(&a + &b)?` is the usual form.
//!
//! `<` and `==` must return `bool` in Rust, so comparisons are the methods `lt`, `eq` and their kin.

use std::ops;

use kernscope_tensor::Result;

use super::{Operand, Tensor};
use crate::ops::Function;

macro_rules! binary {
    ($($operator:ident $method:ident $function:ident,)*) => {$(
        binary!(@impl $operator $method $function, [R: Into<Operand>] Tensor, R);
        binary!(@impl $operator $method $function, [R: Into<Operand>] &Tensor, R);
        // One float type and one integer type, so that the type of a literal on the left is inferred.
        binary!(@impl $operator $method $function, [] f64, Tensor);
        binary!(@impl $operator $method $function, [] f64, &Tensor);
        binary!(@impl $operator $method $function, [] i64, Tensor);
        binary!(@impl $operator $method $function, [] i64, &Tensor);
    )*};
    (@impl $operator:ident $method:ident $function:ident, [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> ops::$operator<$right> for $left {
            type Output = Result<Tensor>;

            #[track_caller]
            fn $method(self, other: $right) -> Result<Tensor> {
                Function::$function.apply(&[self.into(), other.into()])
            }
        }
    };
}

binary! {
    Add add Add,
    Sub sub Sub,
    Mul mul Mul,
    Div div Div,
    Rem rem Rem,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
}

macro_rules! unary {
    ($($operator:ident $method:ident $operand:ty,)*) => {$(
        impl ops::$operator for $operand {
            type Output = Result<Tensor>;

            #[track_caller]
            fn $method(self) -> Result<Tensor> {
                Function::$operator.apply(&[self.into()])
            }
        }
    )*};
}

unary! {
    Neg neg Tensor,
    Neg neg &Tensor,
    Not not Tensor,
    Not not &Tensor,
}
