//! How attention turns the products of queries and keys into weights.

use kernscope_tensor::{DType, Scalar};

use super::{Arg, Expr, Function};

/// The steps from the product of a query and a key to the weight of a value, in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Scoring {
    /// The factor on each product.
    pub scale: Scalar,
    /// Applied to each scaled product, as an epilogue would be. Masks and biases go here. Its other inputs
    /// follow the values, and are broadcast to `[..., queries, keys]`.
    pub adjustment: Expr,
    /// Whether query `i` gives the keys after `i` the least finite `f32` as their score.
    pub causal: bool,
    /// Whether a row whose softmax is NaN has weights of zero instead.
    pub zero_nan: bool,
}

impl Scoring {
    /// Scales the products, and hides no key.
    pub fn scaled(scale: f64) -> Self {
        Self {
            scale: scale.into(),
            adjustment: Expr::IDENTITY,
            causal: false,
            zero_nan: false,
        }
    }

    /// The scale and the adjustment as one expression, for products of `dtype`.
    pub fn expr(&self, dtype: DType) -> Expr {
        self.adjustment
            .after(Expr::IDENTITY.then(Function::Mul, Arg::Constant(self.scale, dtype)))
    }
}
