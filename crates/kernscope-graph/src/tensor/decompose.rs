//! Composite ops in terms of simpler ones: the fallback where a backend has no kernel, and an oracle
//! for the kernels that exist.

use kernscope_tensor::{DType, HostTensor, Result, Scalar, TensorType, bail};

use super::{Caller, Tensor};
use crate::ops::{self, Arg, Expr, Function, Op, Reduction, View};

impl Op {
    /// Whether [`Op::decompose`] knows this op.
    pub fn is_composite(&self) -> bool {
        matches!(
            self,
            Self::Fused(_)
                | Self::Softmax(_)
                | Self::Norm(_)
                | Self::GroupNorm(_)
                | Self::Attention(_)
        )
    }

    /// Applies the simpler ops that a composite op stands for, on behalf of `caller`.
    pub fn decompose(&self, inputs: &[&Tensor], caller: Caller) -> Result<Tensor> {
        let types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
        self.infer(&types)?;
        let parts = Parts { caller };
        match self {
            Self::Fused(_) => parts.fused(self, inputs),
            Self::Softmax(softmax) => parts.softmax(softmax, inputs[0]),
            Self::Norm(norm) => {
                let axes: Vec<_> = (norm.axis..inputs[0].rank()).collect();
                parts.norm(inputs[0], &axes, norm.centered, norm.epsilon)
            }
            Self::GroupNorm(norm) => {
                parts.norm(inputs[0], &ops::GroupNorm::AXES, true, norm.epsilon)
            }
            Self::Attention(attention) if attention.scoring.has_ranges => {
                parts.attention_with_ranges(attention, inputs)
            }
            Self::Attention(attention) => parts.attention(attention, inputs),
            _ => bail!(
                Unsupported,
                "{} has no decomposition",
                self.name().escape_debug()
            ),
        }
    }
}

/// Applies ops in the name of the composite op's caller, so that profiles point at the user's line.
struct Parts {
    caller: Caller,
}

impl Parts {
    fn fused(&self, op: &Op, inputs: &[&Tensor]) -> Result<Tensor> {
        let groups = op.group_inputs(inputs);
        let first = match op.prologue() {
            Some(prologue) => Some(self.apply(prologue.op.clone(), groups.prologue)?),
            None => None,
        };
        let core_inputs: Vec<_> = first.iter().chain(groups.core.iter().copied()).collect();
        let result = self.apply(op.core().clone(), &core_inputs)?;
        if op.epilogue().terms().is_empty() {
            return Ok(result);
        }
        self.apply(
            op.epilogue().clone(),
            &[&[&result], groups.epilogue].concat(),
        )
    }

    fn softmax(&self, softmax: &ops::Softmax, x: &Tensor) -> Result<Tensor> {
        let wide = self.cast(x, x.dtype().arithmetic())?;
        let greatest = self.reduce(Reduction::Max, &wide, vec![softmax.axis])?;
        let shifted = self.binary(Function::Sub, &wide, &greatest)?;
        let weights = self.apply(Expr::unary(Function::Exp), &[&shifted])?;
        let total = self.reduce(Reduction::Sum, &weights, vec![softmax.axis])?;
        self.cast(&self.binary(Function::Div, &weights, &total)?, x.dtype())
    }

    fn norm(&self, x: &Tensor, axes: &[usize], centered: bool, epsilon: Scalar) -> Result<Tensor> {
        let mean = |x: &Tensor| self.reduce(Reduction::Mean, x, axes.to_vec());
        let mut wide = self.cast(x, x.dtype().arithmetic())?;
        if centered {
            wide = self.binary(Function::Sub, &wide, &mean(&wide)?)?;
        }
        let variance = mean(&self.binary(Function::Mul, &wide, &wide)?)?;
        let add_epsilon = Expr::IDENTITY.then(Function::Add, Arg::Constant(epsilon, wide.dtype()));
        let deviation = self.apply(Expr::unary(Function::Sqrt).after(add_epsilon), &[&variance])?;
        self.cast(&self.binary(Function::Div, &wide, &deviation)?, x.dtype())
    }

    /// Turns the ranges into a boolean mask, which is a form that a user's kernel for attention knows.
    fn attention_with_ranges(
        &self,
        attention: &ops::Attention,
        inputs: &[&Tensor],
    ) -> Result<Tensor> {
        let (operands, ranges) = inputs.split_at(inputs.len() - 1);
        let [q, k, ranges] = [operands[0], operands[1], ranges[0]];
        let keys = k.shape()[k.rank() - 2];
        let positions =
            HostTensor::from_scalars(TensorType::new(DType::I32, [keys]), 0..keys as i64)?;
        let positions = ranges.beside(positions)?;
        let first = ranges.slice(-1, ..1)?.maximum(0)?;
        let end = ranges.slice(-1, 1..)?.minimum(keys as i64)?;
        let visible = positions.ge(&first)?.and(positions.lt(&end)?)?;

        let mut scoring = attention.scoring.clone();
        let hidden = Arg::Constant(f32::MIN.into(), q.dtype());
        let is_visible = Arg::Input(scoring.adjustment.arity());
        let hide = Expr::new(Function::Select, [is_visible, Arg::Input(0), hidden]);
        scoring.adjustment = hide.after(scoring.adjustment);
        scoring.has_ranges = false;
        let masked = [operands, &[&visible]].concat();
        let result = self.apply(ops::Attention { scoring, heads: 0 }, &masked)?;
        self.move_queries(attention, &first.lt(&end)?.select(&result, 0)?)
    }

    fn attention(&self, attention: &ops::Attention, inputs: &[&Tensor]) -> Result<Tensor> {
        let scoring = &attention.scoring;
        let q = self.scale(inputs[0], scoring.query_scale)?;
        let k = self.scale(inputs[1], scoring.key_scale)?;
        let v = inputs[2];
        let masks = &inputs[3..];

        // Scores stay wide until the softmax: they are the values that overflow a 16-bit float.
        let wide = q.dtype().arithmetic();
        let mut epilogue = scoring.expr(q.dtype());
        if wide != q.dtype() {
            epilogue = Expr::unary(Function::Cast(wide)).after(epilogue);
        }
        let matmul = Op::from(ops::MatMul);
        let scored = matmul.with_epilogue(epilogue).unwrap_or(matmul);
        let mut scores = self.apply(scored, &[&[&q, &k.transpose(-1, -2)?], masks].concat())?;
        if scoring.causal {
            scores = self.hide_later_keys(&scores)?;
        }

        let mut weights = self.apply(
            ops::Softmax {
                axis: scores.rank() - 1,
            },
            &[&scores],
        )?;
        if scoring.zero_nan {
            weights = weights.is_nan()?.select(0, &weights)?;
        }
        let result = self.apply(ops::MatMul, &[&self.cast(&weights, v.dtype())?, v])?;
        self.move_queries(attention, &result)
    }

    fn move_queries(&self, attention: &ops::Attention, result: &Tensor) -> Result<Tensor> {
        let query_axis = result.rank() - 2;
        let queries_before_heads =
            View::moving(query_axis, query_axis - attention.heads, result.rank());
        self.apply(queries_before_heads, &[result])
    }

    fn hide_later_keys(&self, scores: &Tensor) -> Result<Tensor> {
        let queries = scores.shape()[scores.rank() - 2];
        let keys = scores.shape()[scores.rank() - 1];
        let visible = (0..queries).flat_map(|query| (0..keys).map(move |key| key <= query));
        let visible =
            HostTensor::from_scalars(TensorType::new(DType::Bool, [queries, keys]), visible)?;
        let hidden = Arg::Constant(f32::MIN.into(), scores.dtype());
        let hide = Expr::new(Function::Select, [Arg::Input(0), Arg::Input(1), hidden]);
        self.apply(hide, &[&scores.beside(visible)?, scores])
    }

    fn scale(&self, x: &Tensor, factor: Scalar) -> Result<Tensor> {
        if factor.to_f64() == 1.0 {
            return Ok(x.clone());
        }
        self.apply(
            Expr::IDENTITY.then(Function::Mul, Arg::Constant(factor, x.dtype())),
            &[x],
        )
    }

    fn cast(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if dtype == x.dtype() {
            return Ok(x.clone());
        }
        self.apply(Expr::unary(Function::Cast(dtype)), &[x])
    }

    fn binary(&self, function: Function, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.apply(Expr::IDENTITY.then(function, Arg::Input(1)), &[a, b])
    }

    fn reduce(&self, reduction: Reduction, x: &Tensor, axes: Vec<usize>) -> Result<Tensor> {
        self.apply(
            ops::Reduce {
                reduction,
                axes,
                keep_dims: true,
            },
            &[x],
        )
    }

    fn apply(&self, op: impl Into<Op>, inputs: &[&Tensor]) -> Result<Tensor> {
        Ok(op.into().apply_for(self.caller, inputs)?.swap_remove(0))
    }
}
