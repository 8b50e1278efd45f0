//! Composite ops in terms of simpler ones: the fallback where a backend has no kernel, and an oracle
//! for the kernels that exist.

use kernscope_tensor::{DType, HostTensor, Result, Scalar, TensorType};

use super::{Caller, Tensor};
use crate::{Arg, Expr, Function, Op, Reduction, Scoring, View};

impl Op {
    /// Whether [`Op::decompose`] knows this op. Any op with a function in its epilogue is composite.
    pub fn is_composite(&self) -> bool {
        self.is_fused()
            || matches!(
                self,
                Self::Softmax { .. } | Self::Norm { .. } | Self::Attention { .. }
            )
    }

    /// Applies the simpler ops that a composite op stands for, on behalf of `caller`.
    pub fn decompose(&self, inputs: &[&Tensor], caller: Caller) -> Result<Tensor> {
        self.infer(
            &inputs
                .iter()
                .map(|input| input.ty().clone())
                .collect::<Vec<_>>(),
        )?;
        let parts = Parts(caller);
        if let (true, Some(epilogue), Some(plain)) = (
            self.is_fused(),
            self.epilogue(),
            self.with_epilogue(Expr::IDENTITY),
        ) {
            let (own, extra) = self.split_inputs(inputs);
            return parts.op(
                Self::Map(epilogue.clone()),
                &[&[&parts.op(plain, own)?], extra].concat(),
            );
        }
        match *self {
            Self::Softmax { axis } => parts.softmax(inputs[0], axis),
            Self::Norm {
                axis,
                centered,
                epsilon,
                ref prologue,
                ..
            } => match prologue.terms() {
                [] => parts.norm(inputs[0], axis, centered, epsilon),
                _ => parts.norm(
                    &parts.op(Self::Map(prologue.clone()), inputs)?,
                    axis,
                    centered,
                    epsilon,
                ),
            },
            Self::Attention {
                ref scoring, heads, ..
            } => {
                let result = parts.attention(inputs, scoring)?;
                let queries = result.rank() - 2;
                parts.op(
                    Self::View(View::moving(queries, queries - heads, result.rank())),
                    &[&result],
                )
            }
            _ => kernscope_tensor::bail!(
                Unsupported,
                "{} has no decomposition",
                self.name().escape_debug()
            ),
        }
    }
}

/// Applies ops in the name of the composite op's caller, so that profiles point at the user's line.
struct Parts(Caller);

impl Parts {
    fn softmax(&self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let wide = self.cast(x, x.dtype().arithmetic())?;
        let shifted = self.binary(
            Function::Sub,
            &wide,
            &self.reduce(Reduction::Max, &wide, vec![axis])?,
        )?;
        let weights = self.op(Op::Map(Expr::unary(Function::Exp)), &[&shifted])?;
        let total = self.reduce(Reduction::Sum, &weights, vec![axis])?;
        self.cast(&self.binary(Function::Div, &weights, &total)?, x.dtype())
    }

    fn norm(&self, x: &Tensor, axis: usize, centered: bool, epsilon: Scalar) -> Result<Tensor> {
        let mean = |x: &Tensor| self.reduce(Reduction::Mean, x, (axis..x.rank()).collect());
        let mut wide = self.cast(x, x.dtype().arithmetic())?;
        if centered {
            wide = self.binary(Function::Sub, &wide, &mean(&wide)?)?;
        }
        let mut root = Expr::IDENTITY.then(Function::Add, Arg::Constant(epsilon, wide.dtype()));
        let padded = root.result();
        root.append(&Expr::unary(Function::Sqrt), |_| padded);
        let deviation = self.op(
            Op::Map(root),
            &[&mean(&self.binary(Function::Mul, &wide, &wide)?)?],
        )?;
        self.cast(&self.binary(Function::Div, &wide, &deviation)?, x.dtype())
    }

    fn attention(&self, inputs: &[&Tensor], scoring: &Scoring) -> Result<Tensor> {
        let q = inputs[0];
        let k = inputs[1];
        let v = inputs[2];
        // Scores stay wide until the softmax: they are the values that overflow a 16-bit float.
        let wide = q.dtype().arithmetic();
        let mut epilogue = scoring.expr(q.dtype());
        if wide != q.dtype() {
            epilogue = Expr::unary(Function::Cast(wide)).after(epilogue);
        }
        let mut scores = self.op(
            Op::MatMul { epilogue },
            &[&[q, &k.transpose(-1, -2)?], &inputs[3..]].concat(),
        )?;
        if scoring.causal {
            let hidden = Arg::Constant(f32::MIN.into(), wide);
            let hide = Op::Map(Expr::new(
                Function::Select,
                [Arg::Input(0), Arg::Input(1), hidden],
            ));
            let queries = q.shape()[q.rank() - 2];
            let keys = k.shape()[k.rank() - 2];
            let visible = (0..queries).flat_map(|query| (0..keys).map(move |key| key <= query));
            let visible =
                HostTensor::from_scalars(TensorType::new(DType::Bool, [queries, keys]), visible)?;
            scores = self.op(hide, &[&scores.beside(visible)?, &scores])?;
        }
        let mut weights = self.op(
            Op::Softmax {
                axis: scores.rank() - 1,
            },
            &[&scores],
        )?;
        if scoring.zero_nan {
            weights = weights.is_nan()?.select(0, &weights)?;
        }
        self.op(
            Op::MatMul {
                epilogue: Expr::IDENTITY,
            },
            &[&self.cast(&weights, v.dtype())?, v],
        )
    }

    fn cast(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if dtype == x.dtype() {
            return Ok(x.clone());
        }
        self.op(Op::Map(Expr::unary(Function::Cast(dtype))), &[x])
    }

    fn binary(&self, function: Function, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.op(
            Op::Map(Expr::IDENTITY.then(function, Arg::Input(1))),
            &[a, b],
        )
    }

    fn reduce(&self, reduction: Reduction, x: &Tensor, axes: Vec<usize>) -> Result<Tensor> {
        self.op(
            Op::Reduce {
                reduction,
                axes,
                keep_dims: true,
            },
            &[x],
        )
    }

    fn op(&self, op: Op, inputs: &[&Tensor]) -> Result<Tensor> {
        Ok(Tensor::apply_for(self.0, op, inputs)?.swap_remove(0))
    }
}
